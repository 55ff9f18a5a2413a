"""The report: one HTML file whose policy lets it load nothing, and run only its own script and style sheet."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from ledger.chain.event import now
from ledger.evidence.reading import Reader
from ledger.evidence.sealing import MANIFEST
from ledger.evidence.verify import Verdict
from ledger.state.public import UNCHECKED
from ledger.views.report import saving, wording
from ledger.views.report.sections import MAX_ROWS, Context, sections
from ledger.views.report.svg import Canvas
from ledger.views.revision import RevisionView
from seals.console import inert


def write_report(
    ledger: Path, revision: str | None, output: Path, by: Sequence[str], trust: frozenset[str]
) -> tuple[Verdict, bool]:
    """Returns the verdict, and whether the page holds anything that a public copy would withhold."""
    with Reader(ledger, trust=trust) as reader:
        name = reader.resolve(revision)
        verdict, canvas = reader.check([name]), Canvas()
        saving.check_target(output, ledger, public_copy=bool(verdict.withheld) and ledger.with_name(MANIFEST).exists())
        context = {} if verdict.broken else sections(RevisionView(reader, name), by, canvas)
        html = _render({"ledger": ledger.name, "name": name, "verdict": verdict, "trust": trust, **context}, canvas)
    private = not verdict.withheld and not verdict.broken
    saving.save(output, html, private=private)
    return verdict, private


def _render(context: Context, canvas: Canvas) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ledger.views.report"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=wording.figure, moment=wording.moment, text=wording.text)
    environment.globals.update(max_rows=MAX_ROWS)
    style = environment.get_template("page.css").render() + "\n" + canvas.style_sheet()
    script = environment.get_template("page.js").render()
    policy = f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}"
    return environment.get_template("page.html").render(
        context,
        style=Markup(style),
        script=Markup(script),
        policy=f"{policy}; base-uri 'none'; form-action 'none'",
        unchecked=UNCHECKED,
        now=now(),
    )


def _visible(value: object) -> object:
    """Control characters and marks that reorder text are spelled out."""
    return inert(value) if type(value) is str else value


def _source(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"
