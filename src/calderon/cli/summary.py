"""What the commands say of the images that they wrote."""

from collections import Counter

import numpy as np

from calderon.data.image import Image
from calderon.runtime.words import counted
from calderon.views.verdicts import POOR_MISFIT, blank_verdict, fit_verdict, maker

_BLURRING = {"dbar", "greit", "one-step", "extension"}
_BY_CHANCE = 0.05  # Up to this share of a prior's own frames is flagged as outside it.


def aligned(rows: list[list[str]]) -> str:
    """A table whose first column holds names, and the others numbers."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )


class Summary:
    """Watches images go by, and then describes them."""

    def __init__(self) -> None:
        self._models: Counter[str] = Counter()
        self._figures: list[np.ndarray] = []

    def watch(self, image: Image) -> Image:
        self._models.update(image.model.tolist())
        outside = np.zeros(len(image)) if image.outside is None else image.outside
        blank = np.isnan(image.conductivity.reshape(len(image), -1)[:, image.inside.argmax()])
        self._figures.append(np.c_[image.misfit, image.noise, outside, blank])
        return image

    def __str__(self) -> str:
        misfits, noises, outside, blanks = np.concatenate(self._figures).T
        frames = counted(len(misfits), "frame")
        makers = " and ".join(maker(name) for name, _ in self._models.most_common())
        facts = [frames, f"drawn by {makers}"]
        for figures, form in (noises, "noise {:.2%}"), (misfits, "misfit {:.2f}"):
            if np.isfinite(figures).any():
                facts.append(form.format(np.nanmedian(figures)))
        fit = fit_verdict(misfits)
        if (misfits > POOR_MISFIT).any() and self._models.keys() & _BLURRING:
            fit += " That is usual for this method."
        lines = [f"{', '.join(facts)}.", fit, blank_verdict(blanks)]
        if outside.mean() > _BY_CHANCE:
            among = f" in {int(outside.sum()):,} of {frames}" if len(outside) > 1 else ""
            lines.append(f"The data is unlike what the model was trained on{among}.")
        return "\n".join(filter(None, lines))
