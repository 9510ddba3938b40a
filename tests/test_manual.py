"""The manual, followed as it is printed, each page in an empty folder.

A page's Python runs from top to bottom. So do the commands of a tutorial, whose TOML is first saved
under the name in its opening comment. `--redraw` puts the pictures that it made into the manual.
"""

import json
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest

from calderon.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    path.relative_to(ROOT).as_posix() for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))
)


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page):
    return re.findall(r"^ *```(\w+)\n(.*?)```", text_of(page), re.S | re.M)


def run_commands(text, monkeypatch):
    for line in text.splitlines():
        command, _, source = line.partition(" < ")
        with Path(source or __file__).open() as stdin:
            monkeypatch.setattr("sys.stdin", stdin)
            main(shlex.split(command)[1:])


def follow(page, monkeypatch):
    """The names that the page's Python leaves behind."""
    names, whole = {}, "tutorials/" in page or page == "docs/training.md"
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, page, "exec"), names)
        elif language == "toml" and whole:
            Path(text.split()[1]).write_text(text)
        elif language == "sh" and whole:
            run_commands(text, monkeypatch)
    return SimpleNamespace(**names)


def tank(page, printed):
    places = np.array(re.findall(r"x = (\S+) cm, y = (\S+) cm", printed), float)
    np.testing.assert_allclose(
        places @ [1, 1j], 6 * np.exp(1j * np.linspace(0, np.pi, 8)), atol=0.5
    )
    assert page.image.baseline == pytest.approx(0.1, rel=0.05) and page.image.misfit.max() < 3
    assert "dead: 5" in printed and "electrode 5" in printed and Path("report.html").exists()
    *_, last = (line for line in printed.splitlines() if line.startswith("{"))
    change = np.array(json.loads(last)["change"])
    assert change[32, 13] < -0.6 and abs(change[32, 50]) < 0.1


def chest(page, printed):
    assert page.found.rate == pytest.approx(15, abs=0.1) and "the model chest" in printed
    assert page.found.right == pytest.approx([50, 66.7], abs=5)
    assert page.found.quadrants[1, 3] < page.found.quadrants[0, 3] / 2


def network(page, printed):
    errors = {name: score["relative_l1"] for name, score in page.scores.items()}
    assert errors["mine"] < errors["gauss-newton"] and errors["default"] < errors["mine"]
    assert page.by_hand["relative_l1"] == pytest.approx(errors["mine"], rel=0.01)
    assert page.mine.misfit[0] < 3 < page.mine.misfit[1]


def operators(page, printed):
    assert page.error < 0.08 and page.solution.error_bound.max() < 1e-5
    assert 0.2 < page.bounds.lower < page.ratios.min() < page.ratios.max() < page.bounds.upper


def training(page, printed):
    error = float(re.search(r"'relative_l1': ([\d.]+)", printed)[1])
    assert error < 0.02 and Path("pipes.png").exists()  # A uniform image would have 0.035.


def extending(page, printed):
    assert "relative_l1'" in printed


def solver(page, printed):
    assert page.torch.allclose(page.change, -page.values, rtol=0.05, atol=1e-3)


def theory(page, printed):
    assert abs(page.equation.at(0j) - page.image[32, 32]) < 0.1


def certified(page, printed):
    assert "certified" in printed


def three_dimensions(page, printed):
    assert page.values.shape == (1, 5, 1)


def pictures(page, printed):
    assert page.drawn.get_cmap().name == "viridis"


# What a page's text promises of its code. A page without an entry need only run.
PROMISES = {
    "docs/tutorials/tank.md": tank,
    "docs/tutorials/chest.md": chest,
    "docs/tutorials/network.md": network,
    "docs/tutorials/operators.md": operators,
    "docs/training.md": training,
    "docs/extending.md": extending,
    "docs/solver.md": solver,
    "docs/theory.md": theory,
    "docs/operators.md": certified,
    "docs/three-dimensions.md": three_dimensions,
    "docs/pictures.md": pictures,
}


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if "python" in dict(blocks(page))])
def test_a_page_does_what_it_says(page, tmp_path, monkeypatch, capsys, pytestconfig):
    monkeypatch.chdir(tmp_path)
    names, printed = follow(page, monkeypatch), capsys.readouterr().out
    print(printed)
    for name in re.findall(r"!\[.*?\]\((.*?)\)", text_of(page)) if "tutorials/" in page else ():
        with PIL.Image.open(name) as made:
            if pytestconfig.getoption("redraw"):
                small = made.convert("RGB").quantize(256, PIL.Image.Quantize.MAXCOVERAGE, kmeans=2)
                small.save((ROOT / page).with_name(name), optimize=True)
    if page in PROMISES:
        PROMISES[page](names, printed)


def test_every_promise_has_its_page():
    assert all("python" in dict(blocks(page)) for page in PROMISES)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, (target, anchor)
