"""The manual's pages, parsed."""

import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ALL = [*MANUAL, ROOT / "SPEC.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("samples/*/README.md"))]


class Block(NamedTuple):
    """`file` and `not_run` come from `<!-- file: NAME -->` or `<!-- not run: WHY -->` just above the block."""

    language: str
    text: str
    file: str | None
    not_run: str | None


def name(page):
    return str(page.relative_to(ROOT))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    above = ""
    for token in tokens(page):
        if token.type == "fence":
            marks = dict(re.findall(r"<!-- (file|not run): (.+?) -->", above, re.DOTALL))
            yield Block(token.info, token.content, marks.get("file"), marks.get("not run"))
        above = token.content if token.type == "html_block" else ""


def inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[at + 1].content for at, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def commands(block):
    """The lines of a shell block, with continued ones joined."""
    return [line for line in block.text.replace("\\\n", " ").splitlines() if line.strip() and line[0] != "#"]
