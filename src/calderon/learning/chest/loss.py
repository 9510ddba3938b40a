"""What the chest model minimises, on recordings that are drawn and encoded as it goes."""

import numpy as np
import torch
from torch import Tensor

from calderon.geometry.section import SIDE
from calderon.inverse.learned.chest.encoder import ChangeEncoder, Reference
from calderon.inverse.learned.chest.network import DRAWN, Anatomy, ChestNetwork
from calderon.learning.chest.bodies import CHANGES, stacked
from calderon.learning.chest.recordings import Recorder
from calderon.runtime.chance import generator

BATCH = 768
_RUN = 8  # Changes of a recording that stay together, and share the work on its reference.
_BEFORE = np.hstack([place[:, None] <= np.arange(SIDE) for place in np.divmod(DRAWN, SIDE)])
_WEIGHTS = {"pattern": 0.7, "error": 0.3, "rows": 4, "columns": 1.5, "interval": 1.0}
_WEIGHTS |= {"skin": 5, "height": 0.03, "tissues": 0.1}


def _encoded(recorder: Recorder, rng: np.random.Generator) -> dict[str, np.ndarray]:
    recording = recorder(rng)
    reference = Reference(recording.belt, recording.reference)
    encoder = ChangeEncoder(reference, np.isfinite(recording.reference))
    features, sizes, _ = encoder(encoder.changes(recording.frames))
    return {
        "reference": reference.features,
        "context": encoder.context,
        "skin": recording.anatomy.skin,
        "height": recording.anatomy.height,
        "tissues": recording.anatomy.tissues[DRAWN],
        "features": features,
        "images": recording.images.take(DRAWN, axis=1),
        "steps": recording.steps / sizes,
    }


def _profiles(images: Tensor) -> Tensor:
    """The shares before each row and each column, of pixels over a fifth of the peak, as usual."""
    images = images / images.amax(1, keepdim=True).clamp(1e-6).detach()
    before = (images.relu() * ((images - 0.2) * 25).sigmoid()) @ images.new_tensor(_BEFORE)
    return before / (before[:, -1:] + 1e-6)


def _image_errors(image: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """Distances with and without regard to size, and how far the change is moved along y and x."""
    length, own = truth.norm(dim=1), image.norm(dim=1) + 1e-9
    product = (image * truth).sum(1)
    signs = (truth.amax(1, keepdim=True) + truth.amin(1, keepdim=True) > 0) * 2 - 1
    moved = (_profiles(image * signs) - _profiles(truth * signs)).abs()
    return {
        "pattern": (2.001 - 2 * product / (length * own)).sqrt(),
        "error": ((own**2 - 2 * product + 1.001 * length**2).sqrt() / length).clamp(max=2),
        "rows": moved[:, :SIDE],
        "columns": moved[:, SIDE:],
    }


def _interval_error(lower: Tensor, upper: Tensor, truth: Tensor) -> Tensor:
    """The pinball loss of the 5% and 95% quantiles, for bounds of any size alike."""
    scale = (upper - lower).detach().mean(1, keepdim=True) + 1e-9
    under, over = (lower - truth) / scale, (truth - upper) / scale
    return (under.relu() - 0.05 * under + over.relu() - 0.05 * over).mean(1).log1p()


class Loss:
    """Of the batch of a step, which depends on the seed and the step alone.

    Args:
        recordings: In a block, which is shuffled and seen once. The network learns by heart
            a block that is small or repeated.
    """

    def __init__(
        self, network: ChestNetwork, recorder: Recorder, recordings: int, seed: int, bfloat16: bool
    ) -> None:
        self._network, self._recorder, self._recordings = network, recorder, recordings
        self._seed, self._bfloat16 = seed, bfloat16
        self._number, self._block = -1, dict[str, Tensor]()

    def _make_block(self, number: int) -> None:
        self._block.clear()
        rng, count = generator(self._seed, "chest recordings", number), self._recordings
        arrays = stacked((_encoded(self._recorder, rng) for _ in range(count)), count)
        runs = np.arange(count * CHANGES).reshape(-1, _RUN)
        arrays["order"] = rng.permutation(runs).ravel()
        self._block.update({name: torch.from_numpy(array) for name, array in arrays.items()})
        self._number = number

    def parts(self, step: int) -> dict[str, Tensor]:
        number, place = divmod(step, self._recordings * CHANGES // BATCH)
        if number != self._number:
            self._make_block(number)
        block, network = self._block, self._network
        chosen = block["order"][place * BATCH :][:BATCH]
        owners = chosen[::_RUN] // CHANGES
        images, steps, features = (
            block[name].flatten(0, 1).index_select(0, chosen)
            for name in ("images", "steps", "features")
        )
        truth, few = images * steps[:, None], slice(None, None, 4)
        with torch.autocast("cpu", torch.bfloat16, enabled=self._bfloat16):
            chest = network.chest(block["reference"][owners])
            context = network.context(chest, block["context"][owners])
            state = network(context.repeat_interleave(_RUN, 0), features)
            image = network.image(state)
            lower, upper = network.bounds(state[few], image[few].detach())
            anatomy = network.anatomy(chest)
        errors = _image_errors(image, truth)
        errors["interval"] = _interval_error(lower, upper, truth[few])
        for name, found in zip(Anatomy._fields, anatomy, strict=True):
            errors[name] = (found - block[name][owners]).abs()
        return {name: error.mean() for name, error in errors.items()}

    def __call__(self, step: int) -> Tensor:
        return torch.stack([_WEIGHTS[name] * part for name, part in self.parts(step).items()]).sum()
