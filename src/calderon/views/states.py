"""What the picture of a measurement and the report both say of its electrodes."""

import numpy as np

from calderon.quality.diagnosis import RingDiagnosis

STATE_COLOURS = {
    "sound": "#0072b2",
    "not tested": "#9ecae1",
    "weak": "#e69f00",
    "dead": "#d55e00",
    "absent": "#999999",
}


def electrode_states(found: RingDiagnosis) -> list[str]:
    """Sound, not tested, weak, dead or absent, for each electrode.

    Only reciprocity shows a noisy electrode, so one without pairs of its own is not tested.
    """
    count = found.instrument.electrodes.count
    errors = np.full(count, np.nan) if found.errors is None else found.errors
    states = ["sound" if np.isfinite(error) else "not tested" for error in errors]
    for state in "weak", "dead", "absent":
        for index in getattr(found, state):
            states[index] = state
    return states
