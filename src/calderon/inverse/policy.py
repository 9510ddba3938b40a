"""What calderon does when no model, or no method, is named; and why.

1. A shipped model images the data, since on bodies like its prior's it errs least.
   For NtD matrices four models compete for each frame. For electrodes the reference tells a chest
   from a tank, and the model made for the very instrument goes before a general one.
   A solid with two to four rings goes to `cylinder`.
   Matrices of a part of the boundary go to `ring32`, which knows rings with gaps.
2. Each image is checked by simulating its data. One of a tank that fails, or that the network
   doubts, is moved to fit; that keeps its edges. A chest's is left, since no flat mesh fits it.
3. A frame that is still not explained, or is unlike all that its model knows, gets a second opinion
   that assumes less: the general model after an instrument's own, total variation after that, and
   Gauss-Newton for NtD matrices. Its intervals then span both images. A change that fills much
   of a solid tank gets one too.
4. Where no model serves the instrument, total variation images it.

Each frame is judged by itself, so it has the same image alone, in a recording and live.
"""

import numpy as np

from calderon.data.image import Image
from calderon.data.measurement import BallData, ElectrodeData
from calderon.geometry.instrument import Instrument
from calderon.inverse.calibration import Calibrated
from calderon.inverse.grid import Grid
from calderon.inverse.learned.chest.belt import is_belt
from calderon.inverse.learned.shipped import NTD_MODELS, load_model, model_for, no_model
from calderon.inverse.methods import GaussNewton, Learned, TotalVariation
from calderon.inverse.reconstructor import Reconstructor, prepared
from calderon.runtime.errors import InputError, NoModelError

_POOR, _VERY_POOR = 2.0, 3.0  # Misfits. The KTC2023 training targets stay below 1.5.
_POOR_WITHOUT_REFERENCE = 5.0  # For a model whose check does not allow for a tank's own errors.
_MOST_FILLED = 1 / 3  # Of a solid tank. Total variation errs less on its prior's fuller bodies.


def default(method: Learned, calibrated: Calibrated, grid: Grid) -> Reconstructor:
    """`learned`, or a classical method where no model serves."""
    try:
        return learned(method, calibrated, grid)
    except NoModelError as error:
        if method.samples:
            raise
        made = prepared(TotalVariation(check=method.check), calibrated, grid)
        made.notes = (f"The method is {TotalVariation.name}. {error}", *made.notes)
        return made


def learned(method: Learned, calibrated: Calibrated, grid: Grid) -> Reconstructor:
    """The model that is named; or else the shipped one that suits, refined where it fails."""
    if method.model is not None or isinstance(calibrated.data, BallData):
        model = load_model("ball" if method.model is None else method.model)
        return model.prepare(method, calibrated, grid)
    instrument = calibrated.instrument
    if instrument and instrument.body and instrument.body.outline is None:
        return _for_other_bodies(method, calibrated, grid)
    if instrument and is_belt(instrument) and calibrated.is_chest:
        return load_model("chest").prepare(method, calibrated, grid)
    if not method.check:
        raise InputError("The check against physics chooses the model. Keep it, or name a model.")
    return (_for_electrodes if instrument else _for_matrices)(method, calibrated, grid)


def is_flat_tank(instrument: Instrument, frame: np.ndarray) -> bool:
    """Whether some body in a flat round tank is known to explain a frame without a reference."""
    from calderon.inverse.learned.tank.model import TankModel
    from calderon.inverse.learned.tank.reconstructor import TankReconstructor

    if not TankModel.rings.include(instrument):
        return False
    calibrated = Calibrated(ElectrodeData(instrument=instrument, voltages=frame[None]))
    made = TankReconstructor(load_model("tank"), Learned(), calibrated, Grid(8))
    return made.explains_as_flat(frame)


def _for_matrices(method: Learned, calibrated: Calibrated, grid: Grid) -> Reconstructor:
    from calderon.inverse.learned.reconstructor import PolarReconstructor
    from calderon.inverse.learned.refinement import ClassicalOpinion, Refinement

    return Refinement(
        load_model("ring32").prepare(method, calibrated, grid)
        if calibrated.arcs
        else PolarReconstructor(list(map(load_model, NTD_MODELS)), method, calibrated, grid),
        lambda: ClassicalOpinion(GaussNewton(), calibrated, grid, continues=True, seed=method.seed),
        doubted=_unexplained,
        preferred=lambda first, second: second < first / 2,
    )


def _for_electrodes(method: Learned, calibrated: Calibrated, grid: Grid) -> Reconstructor:
    assert calibrated.instrument
    own = model_for(calibrated.instrument)
    from calderon.inverse.learned.refinement import Opinion, Refinement

    if own.name == "tank":
        return _for_any_tank(method, calibrated, grid)

    def general() -> Opinion:
        made = _for_any_tank(method, calibrated, grid)
        return lambda frames, first: made(frames)

    least = _POOR_WITHOUT_REFERENCE * calibrated.absolute
    return Refinement(
        own.prepare(method, calibrated, grid),
        general,
        doubted=lambda images: _unexplained(images) & (images.misfit > least),
        preferred=lambda first, second: second < first / 2,
    )


def _for_any_tank(method: Learned, calibrated: Calibrated, grid: Grid) -> Reconstructor:
    from calderon.inverse.learned.tank.reconstructor import TankReconstructor

    first = TankReconstructor(load_model("tank"), method, calibrated, grid, corrects_above=_POOR)
    if calibrated.absolute and first.tank.tallness:  # Total variation would take it for flat.
        return first
    return _or_total_variation(first, method, calibrated, grid)


def _or_total_variation(
    first: Reconstructor,
    method: Learned,
    calibrated: Calibrated,
    grid: Grid,
    *,
    most_filled: float = 1,
) -> Reconstructor:
    from calderon.inverse.learned.refinement import ClassicalOpinion, Refinement

    def doubted(images: Image) -> np.ndarray:
        filled = most_filled < 1 and (images.labels[:, grid.inside] > 0).mean(1) > most_filled
        return _outside(images) | filled

    edged = TotalVariation()
    return Refinement(
        first,
        lambda: ClassicalOpinion(edged, calibrated, grid, continues=False, seed=method.seed),
        doubted=doubted,
        preferred=lambda first, second: second < np.maximum(first, _POOR),
    )


def _for_other_bodies(method: Learned, calibrated: Calibrated, grid: Grid) -> Reconstructor:
    from calderon.inverse.learned.lattice.served import is_usual_cylinder

    assert calibrated.instrument
    if not is_usual_cylinder(calibrated.instrument):
        raise no_model(calibrated.instrument)
    first = load_model("cylinder").prepare(method, calibrated, grid)
    if not method.check:
        return first
    most = 1 if calibrated.is_chest else _MOST_FILLED
    return _or_total_variation(first, method, calibrated, grid, most_filled=most)


def _unexplained(images: Image) -> np.ndarray:
    return images.misfit > np.where(_outside(images), _POOR, _VERY_POOR)


def _outside(images: Image) -> np.ndarray:
    assert images.outside is not None
    return images.outside
