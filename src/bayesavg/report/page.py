"""A whole HTML page that needs no network and runs no script."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from typing import Protocol

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Part(Protocol):
    def html(self) -> str: ...


@dataclass(frozen=True)
class Paragraph:
    text: str

    def html(self) -> str:
        return f"<p>{escape(self.text)}</p>" if self.text else ""


@dataclass(frozen=True)
class Code:
    text: str

    def html(self) -> str:
        return f"<pre><code>{escape(self.text)}</code></pre>"


@dataclass(frozen=True)
class Picture:
    svg: bytes
    caption: str

    def html(self) -> str:
        # As an image, it can be saved on its own, and nothing in it can touch the page.
        source = f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"
        caption = escape(self.caption)
        image = f'<img src="{source}" alt="{caption.partition(". ")[0]}">'
        return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def page(title: str, chapters: Mapping[str, Sequence[Part]]) -> str:
    bodies = {name: "\n".join(part.html() for part in parts) for name, parts in chapters.items()}
    anchors = {name: re.sub(r"\W+", "-", name.lower()) for name in bodies if bodies[name].strip()}
    links = " ".join(f'<a href="#{anchor}">{escape(name)}</a>' for name, anchor in anchors.items())
    sections = "\n".join(
        f'<section id="{anchor}"><h2>{escape(name)}</h2>\n{bodies[name]}</section>'
        for name, anchor in anchors.items()
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>{files("bayesavg.report").joinpath("page.css").read_text()}</style>
</head>
<body><main>
<h1>{escape(title)}</h1>
<nav>{links}</nav>
{sections}
</main></body>
</html>
"""
