"""How large the paper's experiments are run."""

from dataclasses import dataclass, field

from calderon.learning.fno_fitting import PAPER_BODIES, PAPER_EPOCHS, PAPER_HELD_OUT
from calderon.operators.fno import FnoShape


@dataclass(frozen=True, kw_only=True)
class Effort:
    """What one training run and its test may cost.

    Attributes:
        counts: Sizes of the training set; a study that needs one takes the last.
        steps: Of a run on the most bodies; None for the paper's recipe, with its 250 epochs.
        growth: The power of the count of bodies that the steps grow with.
        polar: Width, depth and radii of the polar operator.
        pixels: The resolution that the FNO trains at. Tests have twice as many.
        held_out: Bodies that choose the FNO's best epoch.
        tests: Test bodies.
        cells: Along a side of the solver of the test data. Training data has 128.
    """

    counts: tuple[int, ...]
    steps: int | None
    growth: float = field(default=0, repr=False)
    batch: int
    polar: tuple[int, int, int]
    fno: FnoShape
    pixels: int
    held_out: int
    tests: int
    cells: int

    def steps_on(self, count: int) -> int:
        if self.steps:
            return round(self.steps * (count / self.counts[-1]) ** self.growth)
        return PAPER_EPOCHS * -(-count // self.batch)


@dataclass(frozen=True, kw_only=True)
class Size:
    """Sweeps train hundreds of models and pictures a few, so each has an effort of its own."""

    sweeps: Effort
    pictures: Effort
    seeds: int = 5
    levels: tuple[float, ...] = (0.0, 0.01, 0.03, 0.1, 0.3)


_PAPER = Effort(
    counts=(10, 40, 150, 600, 2400, PAPER_BODIES),
    steps=None,
    batch=32,
    polar=(64, 5, 40),
    fno=FnoShape(),
    pixels=128,
    held_out=PAPER_HELD_OUT,
    tests=400,
    cells=384,
)
SIZES = {
    "quick": Size(
        sweeps=Effort(
            counts=(8, 32, 128, 512),
            steps=1200,
            growth=0.5,
            batch=16,
            polar=(24, 2, 12),
            fno=FnoShape(hidden_channels=16, n_modes=8, head_channels=48),
            pixels=64,
            held_out=32,
            tests=64,
            cells=192,
        ),
        pictures=Effort(
            counts=(30, 300, 3000),
            steps=700,
            batch=32,
            polar=(48, 4, 32),
            fno=FnoShape(hidden_channels=24, head_channels=64),
            pixels=48,
            held_out=32,
            tests=100,
            cells=192,
        ),
        seeds=2,
    ),
    "paper": Size(sweeps=_PAPER, pictures=_PAPER),
}
