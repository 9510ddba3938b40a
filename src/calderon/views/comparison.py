"""The plot of the study `comparison`."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure, SubFigure

_MERITS = {
    "amplitude": "amplitude response",
    "position_error": "position error, radii",
    "resolution": "resolution, radii",
    "deformation": "shape deformation",
    "ringing": "ringing",
}


def _captions(results: dict[str, Any]) -> dict[tuple[str, str], str]:
    captions = {
        (f"thorax, {row['images']}, tuned", row["method"]): f"error {row['relative_l1']:.3f}"
        for row in results["thorax"]
    }
    for row in results["simulated"] + results["real"]:
        scores = (
            ("error", row["relative_l1"]),
            ("score", row["ktc_score"]),
            ("misfit", row["misfit"]),
        )
        best = next((f"{name} {value:.3f}, " for name, value in scores if np.isfinite(value)), "")
        captions[row["data"], row["method"]] = f"{best}{1e3 * row['seconds']:.0f} ms"
    return captions


def _gallery(figure: SubFigure, results: dict[str, Any], methods: list[str]) -> None:
    pictures, captions = results["pictures"], _captions(results)
    grid = figure.subplots(len(pictures), 1 + len(methods), squeeze=False)
    for line, (name, images) in zip(grid, pictures.items(), strict=True):
        peaks = [np.nanmax(np.abs(image), initial=0) for image in images.values()]
        limit = max(peaks[0] if "truth" in images else float(np.median(peaks or [0])), 1e-3)
        for axes, method in zip(line, ["truth", *methods], strict=True):
            axes.set(xticks=[], yticks=[], frame_on=False)
            if method in images:
                axes.imshow(images[method], "RdBu_r", vmin=-limit, vmax=limit, origin="lower")
                axes.set_xlabel(captions.get((name, method), ""), fontsize=8)
        line[0].set_xlabel(f"log contrast ±{limit:.2g}", fontsize=8)
        line[0].set_ylabel(fill(name[-60:], 20), fontsize=8, parse_math=False)
    for axes, method in zip(grid[0], ["truth", *methods], strict=True):
        axes.set_title(method)


def plot_comparison(results: dict[str, Any]) -> Figure:
    """Each method's image of each kind of data, above GREIT's figures of merit."""
    methods = list(dict.fromkeys(row["method"] for row in results["simulated"]))
    height = 1.7 * len(results["pictures"])
    figure = Figure(figsize=(13, height + 3.2), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(height, 3)).flat
    lacking = "" if results["real"] else ". No real data was named: give a file or a folder as data"
    figure.suptitle(f"Every method on the same data; errors are mean relative L1{lacking}")
    _gallery(top, results, methods)
    panels = bottom.subplots(1, len(_MERITS))
    for axes, (column, title) in zip(panels, _MERITS.items(), strict=True):
        for method in methods:
            rows = [row for row in results["merit"] if row["method"] == method]
            axes.plot([r["distance"] for r in rows], [r[column] for r in rows], ".-", label=method)
        axes.set(title=title, xlabel="target's place, radii")
    bottom.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure
