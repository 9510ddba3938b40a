"""How well images explain a tank's frames, by the complete electrode model on a mesh."""

from typing import NamedTuple

import numpy as np

from calderon.forward.body import BodyModel
from calderon.geometry.cells import mesh_of
from calderon.geometry.instrument import Instrument
from calderon.inverse.cells import cell_conductivities, cell_sampler
from calderon.inverse.learned.tank.calibration import TankCalibration
from calderon.inverse.learned.tank.decoder import TankDecoder
from calderon.inverse.learned.tank.encoder import TankEncoder, TankEncoding
from calderon.inverse.learned.tank.model import Belief

CHECK_PIXELS = 80
_CELLS = 1200, 60  # So many, and so many more an electrode.
_EDGE_SLIP = 0.02  # Radii: about what the network's edges are off by, on bodies that it knows.


class FlatTank:
    """A calibrated ring on a mesh. Its bodies are images of 1/(1 + γ), with `CHECK_PIXELS` a side.

    Args:
        cells: So many, and so many more for each electrode.
    """

    def __init__(self, tank: TankCalibration, cells: tuple[int, int]) -> None:
        ring, self._transfers = tank.ring, tank.transfers
        flat = Instrument(name="flat", electrodes=ring.electrodes, protocol=ring.protocol)
        self.mesh = mesh_of(flat, cells[0] + cells[1] * ring.electrodes.count)
        self._model, self._contact = BodyModel(self.mesh), ring.contact
        self._on_cells = cell_sampler(self.mesh, (CHECK_PIXELS, CHECK_PIXELS))
        self._empty = self._solve(np.ones((1, len(self.mesh.cells))))

    def _solve(self, cells: np.ndarray) -> np.ndarray:
        return self._transfers.of(self._model.impedance(cells, self._contact, threads=1))

    def ratios(self, shares: np.ndarray) -> np.ndarray:
        """Each transfer over the empty tank's."""
        return self._solve(cell_conductivities(self._on_cells(shares))) / self._empty

    def slopes(self, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of `weights` (frames, sums, transfers) times the `ratios`, by each cell's 1/(1 + γ)."""
        cells = cell_conductivities(self._on_cells(shares))
        found = self._model.linearize(cells, self._contact, self._transfers.protocol, threads=1)
        slopes = (weights / self._empty.astype(np.float32)) @ found.jacobian().astype(np.float32)
        slopes *= -np.square(1 + cells, dtype=np.float32)[:, None]
        return slopes


class Checked(NamedTuple):
    """The images of some frames as `FlatTank` takes them, and how they compare with the data."""

    shares: np.ndarray
    ratios: np.ndarray
    residual: np.ndarray
    excess: np.ndarray
    misfit: np.ndarray

    @property
    def squares(self) -> np.ndarray:
        """Of all that is left unexplained, the level of the water included."""
        return np.square(self.residual).sum(1) + np.square(self.excess)

    def take(self, frames: np.ndarray) -> "Checked":
        return Checked(*(field[frames] for field in self))


def _edge_allowance(contrasts: np.ndarray) -> np.ndarray:
    """The share by which images' signals would change if all their edges moved by `_EDGE_SLIP`.

    That is a fifth for a disk of radius 0.2, and next to nothing for a smooth body.
    """
    steps = sum(np.abs(np.diff(contrasts, axis=axis)).sum((1, 2)) for axis in (1, 2))
    slopes = np.pi / 4 * steps * (CHECK_PIXELS - 1) / 2  # An edge's steps are longer than it is.
    return _EDGE_SLIP * slopes / (np.abs(contrasts).sum((1, 2)) + 1e-3)


class TankCheck:
    """Simulates the images of beliefs."""

    def __init__(self, tank: TankCalibration, decoder: TankDecoder) -> None:
        self._flat, self._decoder = FlatTank(tank, _CELLS), decoder

    def __call__(self, encoding: TankEncoding, belief: Belief) -> Checked:
        encoder = encoding.encoder
        assert isinstance(encoder, TankEncoder)
        images = self._decoder.median(belief, CHECK_PIXELS)[0]
        water = images[:, :1, :1]
        ratios = self._flat.ratios(shares := water / (water + images))
        simulated, rise = encoder.simulated(ratios)
        residual = encoder.residual(encoding.signal, simulated)
        excess = encoder.excess(encoding.rise + np.log(water.ravel()) - rise)
        misfit = encoding.weigh(residual, _edge_allowance(shares - 0.5))
        return Checked(shares, ratios, residual, excess, misfit)
