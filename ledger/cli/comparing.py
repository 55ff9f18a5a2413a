"""`ledger diff`."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from ledger.cli.options import ledger_option
from ledger.evidence.reading import Reader
from ledger.views.diff import wording
from ledger.views.diff.compare import compare
from ledger.views.diff.sides import Side
from seals import console
from seals.errors import Unusable
from seals.findings import FINDING, HOLDS, INCONCLUSIVE

_EXIT_CODES = {"same": HOLDS, "different": FINDING, "inconclusive": INCONCLUSIVE}
_STYLES: dict[str, dict[str, Any]] = {"heading": {"bold": True}, "removed": {"fg": "red"}, "added": {"fg": "green"}}


def _arm(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    arm: dict[str, str] = {}
    for text in given:
        label, equals, value = text.partition("=")
        if not label or not equals or label in arm:
            raise click.BadParameter(f"{text!r}: write LABEL=VALUE, such as arm=control, once for each label.")
        arm[label] = value
    return arm


def _locate(text: str, default: Path) -> tuple[Path, str]:
    path, colon, revision = text.rpartition(":")
    if Path(text).is_file() and "." in text:
        raise Unusable(f"{text} is a file. Name a revision in it, as in {text}:r1.")
    if not revision or (colon and not path):
        raise Unusable(f"{text!r} names no revision. Write r1, or other.ledger:r1.")
    return Path(path).expanduser() if colon else default, revision


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--left", multiple=True, callback=_arm, metavar="LABEL=VALUE", help="Take this arm of A. Repeatable.")
@click.option("--right", multiple=True, callback=_arm, metavar="LABEL=VALUE", help="Take this arm of B. Repeatable.")
@ledger_option
@console.json_option
def diff(a: str, b: str, left: dict[str, str], right: dict[str, str], ledger: Path, as_json: bool) -> None:
    """Say what changed from revision A to B, and what that did. Each is `r1` or `other.ledger:r1`.

    With --left and --right, pair two arms' cells by their other labels and compare their first requests.

    Exits 0 if they are the same, 1 if they differ, and 3 if that can't be told.
    """
    if bool(left) != bool(right):
        raise click.UsageError("Give both --left and --right, as in --left arm=control --right arm=treated.")
    places = [_locate(text, ledger) for text in (a, b)]
    with ExitStack() as stack:
        readers: dict[Path, Reader] = {}
        wanted = []
        for path, name in places:
            if path.resolve() not in readers:
                readers[path.resolve()] = stack.enter_context(Reader(path))
            reader = readers[path.resolve()]
            wanted.append((reader, reader.resolve(name)))
        for reader in readers.values():
            reader.verdict([name for owner, name in wanted if owner is reader])
        found = compare(Side(*wanted[0], a, left), Side(*wanted[1], b, right))
    if as_json:
        console.print_json(wording.as_json(found))
    else:
        for role, line in wording.as_lines(found, max(40, shutil.get_terminal_size().columns)):
            click.echo(click.style(line, **_STYLES[role]) if role else line)
    sys.exit(_EXIT_CODES[found.verdict])
