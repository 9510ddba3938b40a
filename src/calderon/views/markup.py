"""Small pieces of HTML, for the report and for notebooks. All text goes through `escape`."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape


def picture_address(png: bytes) -> str:
    return f"data:image/png;base64,{b64encode(png).decode()}"


def picture(png: bytes, description: str) -> str:
    return f'<img alt="{escape(description)}" src="{picture_address(png)}">'


def items(texts: Iterable[str]) -> str:
    listed = "".join(f"<li>{escape(text)}</li>" for text in texts)
    return listed and f"<ul>{listed}</ul>"


def table(rows: Iterable[tuple[str, str]]) -> str:
    cells = (f"<tr><th>{escape(label)}</th><td>{escape(text)}</td></tr>" for label, text in rows)
    return f"<table>{''.join(cells)}</table>"
