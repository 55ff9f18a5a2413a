"""What every command shares: the entry point, common options, and how a verdict is given."""

import gc
import io
import json
import math
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import click
import msgspec

from seals.errors import Unusable
from seals.findings import HOLDS, USAGE, Finding, exit_code

INTERRUPTED, PIPE_CLOSED = 130, 141

# Controls but tab and newline, bidi marks, other line breaks, surrogates, and what XML can't hold.
_ACTIVE = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069"
    r"\ud800-\udfff\ufeff\ufffe\uffff]"
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON alone on standard output.")
junit_option = click.option(
    "--junit",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also write the result as JUnit XML.",
)
key_option = click.option(
    "--key",
    "keys",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="PUB.pem",
    help="Trust this public key, besides your own and those in SEALS_TRUST. Repeatable.",
)
tsa_cert_option = click.option(
    "--tsa-cert",
    "tsa_certs",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="PEM",
    help="Trust the time stamps that lead to this root certificate. Repeatable.",
)


def run(command: click.Command) -> NoReturn:
    """Run a command as a program, in which no error of the user's shows a traceback."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":  # which can't name é.txt
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, "PYTHONUTF8": "1"})
    gc.set_threshold(200_000)  # a fold makes many objects and next to no cycles
    bytes(16 << 20)  # once it has freed this much at once, glibc stops mapping fresh pages for each large body
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = _invoke(command)
        if sys.stdout:
            sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        code = USAGE
    except (click.Abort, KeyboardInterrupt):
        code = INTERRUPTED
    except BrokenPipeError:
        code = _drop_output()
    except Unusable as error:
        _complain(str(error))
        code = error.exit_code
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        code = _complain(f"{where}{error.strerror or error}. Check the path, its permissions and free space.")
    gc.freeze()  # there is no need to walk it all on the way out
    sys.exit(code)


def _invoke(command: click.Command) -> int | str | None:
    invoke = command.invoke

    def minding_the_pipe(context: click.Context) -> Any:
        try:
            return invoke(context)
        except BrokenPipeError:  # click would exit 1, which here means a finding
            return _drop_output()

    command.invoke = minding_the_pipe  # type: ignore[method-assign, assignment]
    try:
        result = command.main(standalone_mode=False)
    except SystemExit as stop:
        return stop.code
    return result if isinstance(result, int) else HOLDS


def _complain(message: str) -> int:
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        _drop_output()
    click.echo(inert(f"Error: {message}"), err=True)
    return USAGE


def _drop_output() -> int:
    """Sends standard output nowhere, so that the flush at exit doesn't fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return PIPE_CLOSED


def inert(text: str) -> str:
    """Escapes whatever a terminal or a GitHub runner would take for a command."""
    if not text.isprintable():
        text = re.sub(_ACTIVE, lambda found: found[0].encode("unicode_escape").decode(), text)
    if "::" in text:
        text = re.sub(r"(?m)^([^\S\n]*)::", r"\1\\x3a:", text)
    return text.replace("##[", r"#\x23[")  # the older form of command works anywhere in a line


def print_json(value: Any) -> None:
    """Print builtins and Structs as strict ASCII JSON, in which NaN and infinities are null."""
    text = json.dumps(_finite(msgspec.to_builtins(value)), indent=2)
    click.echo(text.replace("##[", r"#\u0023["))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def conclude(
    name: str,
    findings: Sequence[Finding],
    summary: str,
    payload: dict[str, Any],
    *,
    as_json: bool,
    junit: Path | None,
) -> NoReturn:
    """Give the verdict of the check called `name` in every form asked for, and exit with its code."""
    code = exit_code(findings)
    if as_json:
        rest = {key: value for key, value in payload.items() if key not in ("ok", "findings")}
        print_json({"ok": code == HOLDS, **rest, "findings": list(findings)})
    else:
        for finding in findings:
            label = click.style(inert(finding.code), fg="yellow" if finding.inconclusive else "red")
            click.echo(f"{label}: {_describe(finding)}")
        click.echo(inert(summary))
    if os.environ.get("GITHUB_ACTIONS") == "true":
        for finding in findings:
            click.echo(_annotation(name, finding), err=as_json)
    if junit:
        _write_junit(junit, name, findings, summary)
    sys.exit(code)


def _place(finding: Finding) -> str:
    event = None if finding.seq is None else f"event {finding.seq}"
    return ", ".join(filter(None, [finding.path, finding.task and f"task {finding.task}", event]))


def _describe(finding: Finding) -> str:
    place = _place(finding).replace("\n", r"\n")
    return inert(f"{place}: {finding.message}" if place else finding.message)


def _annotation(name: str, finding: Finding) -> str:
    def data(text: str) -> str:
        return text.replace("%", "%25").replace("\n", "%0A")

    def setting(text: str) -> str:
        return data(inert(text)).replace(":", "%3A").replace(",", "%2C")

    settings = f"title={setting(f'{name}: {finding.code}')}"
    if finding.path:  # GitHub looks for it from the top of the checkout
        file = os.path.relpath(finding.path, os.environ.get("GITHUB_WORKSPACE") or ".")
        settings += f",file={setting(file)}"
    return f"::{'warning' if finding.inconclusive else 'error'} {settings}::{data(_describe(finding))}"


def _write_junit(path: Path, name: str, findings: Sequence[Finding], summary: str) -> None:
    """Writes one test case for each finding.

    An inconclusive finding is an `error`, because CI would show a skipped case as a pass.
    """
    from xml.etree.ElementTree import Element, SubElement, tostring

    if path.is_file():
        with path.open("rb") as file:
            start = file.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
        if start and not start.startswith(b"<"):
            raise Unusable(f"{path} exists and is not an XML report, so it was kept. Give --junit a new name.")
    doubts = sum(finding.inconclusive for finding in findings)
    counts = {
        "tests": str(len(findings) or 1),
        "failures": str(len(findings) - doubts),
        "errors": str(doubts),
    }
    report = Element("testsuites", counts)
    suite = SubElement(report, "testsuite", counts, name=name)
    for finding in findings:
        title = inert(f"{finding.code} {_place(finding)}".strip())
        case = SubElement(suite, "testcase", classname=name, name=title)
        kind = "error" if finding.inconclusive else "failure"
        outcome = SubElement(case, kind, type=inert(finding.code), message=inert(finding.message))
        outcome.text = _describe(finding)
    if not findings:
        SubElement(suite, "testcase", classname=name, name="holds")
    SubElement(suite, "system-out").text = inert(summary)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(tostring(report, "utf-8", xml_declaration=True) + b"\n")
