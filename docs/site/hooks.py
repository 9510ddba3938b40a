"""Brings the changelog and the examples, which lie outside `docs`, into the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]


def on_files(files, config):
    for path in ROOT / "CHANGELOG.md", *ROOT.glob("examples/*.py"):
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=path))
    return files


def on_page_markdown(markdown, **_):
    """Links are written for the repository, where `docs` is one folder further down."""
    return re.sub(r"\.\./(?=examples/|CHANGELOG)|(?<=\]\()docs/", "", markdown)
