"""The findings on a measurement, as values and in words."""

import io
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from calderon.data.hertz import span_of
from calderon.data.measurement import ElectrodeData, Measurement
from calderon.geometry.body import Meshed, Prism
from calderon.geometry.instrument import Instrument, Protocol
from calderon.geometry.protocols import span_name
from calderon.quality.diagnosis import NtdDiagnosis, RingDiagnosis, diagnose_ntd, diagnose_ring
from calderon.runtime.files import PathLike, atomic, check_output, inputs_so_far, spares_inputs
from calderon.runtime.words import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _spans(rows: np.ndarray) -> str:
    """How far apart the two electrodes of each pattern are, in words."""
    count = rows.shape[1]
    if (np.count_nonzero(rows, axis=1) != 2).any():
        return "distributed"
    steps = np.abs(rows.argmax(1) - rows.argmin(1))
    spans = np.unique(np.minimum(steps, count - steps))
    return span_name(int(spans[0]) - 1, count) if len(spans) == 1 else "paired"


def _pattern(protocol: Protocol) -> str:
    meters = "single-ended" if protocol.single_ended else _spans(protocol.meters)
    return f"{protocol.drives.max() + 1} {_spans(protocol.currents)} drives, {meters} measurement"


def _body(instrument: Instrument) -> str:
    if (body := instrument.body) is None:
        return "disk"
    if isinstance(body, Meshed):
        kind = "triangles" if body.dimension == 2 else "tetrahedra"
        kind, sizes = f"mesh of {len(body.mesh.cells):,} {kind}", np.ptp(body.mesh.nodes, axis=0)
    else:
        flat = body.section if isinstance(body, Prism) else body
        kind, sizes = "outline", np.ptp([flat.points.real, flat.points.imag], axis=1)
        if isinstance(body, Prism):
            kind, sizes = "cylinder" if flat.is_round else "prism", np.r_[sizes, body.height]
    return f"{kind}, {' × '.join(f'{size:.3g}' for size in sizes)} {body.unit}".strip()


def _ring_facts(found: RingDiagnosis) -> dict[str, Any]:
    data, instrument = found.data, found.instrument
    sound = found.frame[np.isfinite(found.frame) & ~found.left_out]
    size = np.sqrt(np.mean(sound**2)) if sound.any() else np.inf
    noise, source = found.noise or (None, None)
    return {
        "kind": "electrodes",
        "frames": len(data),
        "values": len(found.frame),
        "frame_rate": data.frame_rate,
        "frequencies": data.frequencies.tolist(),
        "has_reference": data.reference is not None,
        "instrument": instrument.name,
        "electrodes": instrument.electrodes.count,
        "body": _body(instrument),
        "dimension": instrument.dimension,
        "has_phase": data.quadrature is not None,
        "calibrated": instrument.calibrated,
        "protocol": _pattern(found.template.protocol),
        "conventions": [
            {"name": fit.convention.name, "likeness": fit.likeness} for fit in found.fits
        ],
        "reciprocity_error": found.reciprocity and found.reciprocity.error,
        "noise": noise,
        "relative_noise": None if noise is None else float(noise / size),
        "noise_from": source,
        "dead_electrodes": [index + 1 for index in found.dead],
        "weak_electrodes": [index + 1 for index in found.weak],
        "absent_electrodes": [index + 1 for index in found.absent],
        "missing_values": int(np.isnan(found.frame).sum()),
        "values_left_out": int(found.left_out.sum()),
        "clip_level": found.clip,
        "notes": list(data.notes),
        "problem": found.problem,
    }


def _ring_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    rate = f" at {facts['frame_rate']:g} a second" if facts["frame_rate"] else ""
    frames, reference = counted(facts["frames"], "frame"), "a" if facts["has_reference"] else "no"
    best, *others = (f"{c['name']} (likeness {c['likeness']:.2f})" for c in facts["conventions"])
    frequencies = facts["frequencies"]
    error, noise = facts["reciprocity_error"], "unknown"
    if facts["noise"] is not None:
        amount = f"{facts['noise']:.2g}{' V' * facts['calibrated']}"
        noise = f"at most {amount} ({facts['relative_noise']:.2%}), by {facts['noise_from']}"
    bad = [
        f"{state}: {', '.join(map(str, numbers))}"
        for state in ("dead", "weak", "absent")
        if (numbers := facts[f"{state}_electrodes"])
    ]
    clip = f"; clips at {facts['clip_level']:.4g}" if facts["clip_level"] else ""
    return [
        ("Holds", f"{frames} of {facts['values']} values{rate}, {reference} reference"),
        *[("Frequencies", span_of(frequencies))] * (len(frequencies) > 1),
        ("Instrument", f"{facts['instrument']}, {facts['electrodes']} electrodes"),
        *[("Body", facts["body"])] * (facts["body"] != "disk"),
        ("Protocol", facts["protocol"]),
        ("Order", best),
        *(("Less likely", other) for other in others[:1]),
        ("Reciprocity", "no reciprocal pairs" if error is None else f"{error:.1%} error"),
        ("Noise", noise),
        ("Electrodes", "; ".join(bad) or "no fault found"),
        ("Values", f"{facts['missing_values']} missing, {facts['values_left_out']} left out{clip}"),
        *(("Note", note) for note in facts["notes"]),
        *[("Refused", facts["problem"])] * bool(facts["problem"]),
    ]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Inspection:
    """What `inspect` found. Electrodes are numbered from 1 in the text and the dictionary."""

    source: str
    diagnosis: NtdDiagnosis | RingDiagnosis
    files: frozenset[Path] = frozenset()

    def to_dict(self) -> dict[str, Any]:
        """The findings as JSON values; None where one cannot be had."""
        found = self.diagnosis
        if isinstance(found, RingDiagnosis):
            return {"source": self.source} | _ring_facts(found)
        return {
            "source": self.source,
            "kind": "ntd",
            "frames": found.frames,
            "dimension": found.dimension,
            "modes": found.modes,
            "asymmetry": found.asymmetry,
            "rim_conductivity": found.rim_conductivity,
        }

    def lines(self) -> list[tuple[str, str]]:
        """The findings in words, each with its label."""
        facts = self.to_dict()
        if facts["kind"] == "ntd":
            rim, size = facts["rim_conductivity"], f"{facts['modes']} modes"
            if facts["dimension"] == 3:
                size = f"the ball, degrees 1 to {facts['modes']}"
            return [
                ("Holds", f"{counted(facts['frames'], 'NtD matrix', 'NtD matrices')} of {size}"),
                ("Asymmetry", f"{facts['asymmetry']:.2%}"),
                ("Rim", f"conductivity about {rim:.3g}" if rim else "the diagonal is not positive"),
            ]
        return _ring_lines(facts)

    def summary(self) -> str:
        """The findings, one a line."""
        return "\n".join([self.source, *(f"  {label:<12}{text}" for label, text in self.lines())])

    def __repr__(self) -> str:
        return self.summary()

    def _repr_png_(self) -> bytes:
        self.plot().savefig(file := io.BytesIO(), format="png", dpi=100)
        return file.getvalue()

    def _repr_html_(self) -> str:
        return resolve_name("calderon.views.inspection:as_html")(self)

    def plot(self) -> "Figure":
        """The findings as a figure."""
        return resolve_name("calderon.views.inspection:plot")(self)

    @spares_inputs
    def save(self, path: PathLike) -> None:
        """Write the figure to a .png file."""
        with atomic(check_output(path, [".png"])) as scratch:
            scratch.write_bytes(self._repr_png_())


def inspection_of(data: Measurement, source: str = "measurement") -> Inspection:
    found = diagnose_ring(data) if isinstance(data, ElectrodeData) else diagnose_ntd(data)
    return Inspection(source=source, diagnosis=found, files=inputs_so_far())
