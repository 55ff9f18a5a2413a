"""The page as one HTML file, whose policy lets it run only its own script and style sheet."""

import base64
import hashlib
import html
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path

from ledger.evidence.verify import Verdict
from ledger.text import storable
from ledger.views.report import saved, saving
from ledger.views.report.site import BlindReader, Options, Site

_STYLES = ("base", "results", "reading", "print")
_SCRIPTS = (
    *("dom", "numbers", "data", "address", "text", "differences", "table", "charts"),
    *("verdict", "results", "steps", "reading", "search", "files", "compare", "evidence", "app"),
)
"""In order. They share one scope."""


def write_report(ledger: Path, revision: str | None, output: Path, options: Options) -> tuple[Verdict, bool]:
    """Returns the verdict, and whether the page holds anything that a public copy would withhold."""
    with BlindReader(ledger, trust=options.trust) as reader:
        name = reader.resolve(revision)
        site = Site(reader, name, options, saved.MAX_PAIRS)
        verdict = site.verdict
        saving.check_target(output)
        site.require_labels(name)
        answers = saved.Saved(site)
        answers.add_ledger(None if verdict.broken else name)
        private = not verdict.broken and bool(verdict.whole)  # a replayable export has some revisions whole
    saving.save(output, render(ledger.name, answers.to_json()), private=private)
    return verdict, private


def render(title: str, answers: Iterable[bytes] | None) -> Iterator[bytes]:
    """The page in pieces, less its doctype. With no answers it fetches them, and nothing else, from its server."""
    style = "\n".join(_static(f"{name}.css") for name in _STYLES)
    script = '"use strict";\n' + "\n".join(_static(f"{name}.js") for name in _SCRIPTS)
    policy = f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; img-src data:"
    if answers is None:
        policy += "; connect-src 'self'"
    before, after = _static("page.html").split("{answers}")
    opening = before.format(
        title=html.escape(storable(title)),
        policy=f"{policy}; base-uri 'none'; form-action 'none'",
        style=style,
    )
    yield opening.encode()
    for piece in answers or [b"null"]:
        yield piece.replace(b"<", b"\\u003c")  # so that no text can end its element
    yield after.format(script=script).encode()


def _static(name: str) -> str:
    return resources.files("ledger.views.report").joinpath("static", name).read_text(encoding="utf-8")


def _source(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"
