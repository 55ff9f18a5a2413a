"""Do the files in a folder still match a seal?"""

import functools
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import msgspec

from seals.digests import blake3_file, digest_bytes, in_parallel
from seals.envelope import BadSeal, Statement, untrusted
from seals.findings import Finding
from seals.scopes import counted, in_scope, inside
from seals.series import Series
from seals.stamps import Stamp, check_stamps
from seals.store import bad_seal, export_manifest, numbered, read_seal

MAX_TEXT_BYTES = 64 << 20  # a larger file is called changed with no look at its line endings
MAX_UNTRUSTED_WILDCARDS = 3


class Report(msgspec.Struct):
    """The seals whose files were compared, how many files they list, and what doesn't hold."""

    seals: list[str] = []
    files: int = 0
    stamps: list[Stamp] = []
    findings: list[Finding] = []


def check(root: Path, trust: frozenset[str], seal_path: Path | None = None, tsa_certs: Sequence[Path] = ()) -> Report:
    """Check `root` against one seal, or an export's manifest, or else the current seals of each of its `*.seals/`."""
    report = Report()
    folders = [] if seal_path else sorted(filter(Path.is_dir, root.glob("*.seals")))
    if single := seal_path or export_manifest(root):  # an export has the files of some revisions at most
        _check_seal(root, single, trust, report)
    else:
        for folder in folders:
            _check_series(root, Series(folder, trust), trust, report)
    if not report.files and not report.findings:
        message = "The seal lists no files." if seal_path else f"{root.absolute()} has no *.seals folder."
        advice = "Name a seal with files, or make one with `seals create`."
        report.findings.append(Finding("nothing_to_check", f"{message} {advice}", inconclusive=True))
    stamped = [seal_path] if seal_path else [path for folder in folders for _, path in numbered(folder)]
    report.stamps, findings = check_stamps(stamped, tsa_certs)
    report.findings = list(dict.fromkeys(report.findings + findings))
    return report


def _check_seal(root: Path, path: Path, trust: frozenset[str], report: Report) -> None:
    try:
        seal = read_seal(path)
    except BadSeal as error:
        report.findings.append(bad_seal(path, error))
        return
    trusted = seal.signer(trust) in trust
    if not trusted:
        report.findings.append(untrusted(seal.signer(), str(path)))
    report.seals.append(str(path))
    report.files += len(seal.statement.files)
    report.findings += compare(root, seal.statement if trusted else _tamed(seal.statement))


def _check_series(root: Path, series: Series, trust: frozenset[str], report: Report) -> None:
    report.findings += series.findings
    if not series.chosen:
        return
    statement, revisions = series.statement()
    report.seals += [str(path) for path, _ in series.chosen]
    report.files += len(statement.files)
    trusted = series.chosen[-1][1].signer(trust) in trust
    for finding in compare(root, statement if trusted else _tamed(statement)):
        revision = revisions.get(Path(os.path.relpath(finding.path or ".", root)).as_posix())
        if revision and revision != statement.predicate.get("revision") and not finding.inconclusive:
            advice = f"It is held to {revision}; `ledger retire {revision}` withdraws that revision."
            finding = msgspec.structs.replace(finding, message=f"{finding.message} {advice}")
        report.findings.append(finding)


def compare(root: Path, statement: Statement) -> list[Finding]:
    """Each file that is changed, missing or added. Outside `root`, only names that begin with `../` are read."""
    prefix = "" if root == Path() else os.path.join(root, "")
    folder_inside = functools.cache(lambda folder: inside(root, folder or "."))
    spelled = {name: _spelling(prefix, name, statement) for name in statement.files}

    def compare_file(name: str) -> Finding | None:
        path = prefix + spelled[name]
        if name.startswith("../") or (
            folder_inside(os.path.dirname(path)) and (not os.path.islink(path) or inside(root, path))
        ):
            return _compare_file(path, statement.files[name].blake3)
        message = "A link here leads outside the folder, so it wasn't read. Put a copy in its place."
        return Finding("outside", message, path=path, inconclusive=True)

    findings = in_parallel(compare_file, list(statement.files))
    extra = in_scope(root, statement.predicate).difference(spelled.values())
    message = "This file is not in the seal, but is under a sealed folder or glob. Remove it, or seal again."
    findings += [
        Finding("added", message, path=prefix + name)
        for name in sorted(counted(root, statement.predicate, extra))
        if not _listed_otherwise(prefix, name, statement)
    ]
    return [finding for finding in findings if finding]


def _compare_file(path: str, sealed: str) -> Finding | None:
    try:
        if blake3_file(path) == sealed:
            return None
        same_text = only_line_endings(path, sealed)
    except (FileNotFoundError, NotADirectoryError):
        return Finding("missing", "This sealed file is missing. Restore it, or seal again.", path=path)
    except OSError as error:
        if os.path.exists(path) and not os.path.isfile(path):
            return Finding("changed", "This is no longer a regular file. Restore it.", path=path)
        message = f"This sealed file can't be read: {error.strerror}. Check its permissions."
        return Finding("unreadable", message, path=path, inconclusive=True)
    if same_text:
        message = (
            "Only its line endings changed (LF and CRLF). "
            "Restore it, and put `* -text` in .gitattributes so that git leaves them alone."
        )
    else:
        message = "Its content changed since it was sealed. Restore it, or seal again."
    return Finding("changed", message, path=path)


def only_line_endings(path: str, sealed: str) -> bool:
    if os.path.getsize(path) > MAX_TEXT_BYTES:
        return False
    unix = Path(path).read_bytes().replace(b"\r\n", b"\n")
    return sealed == digest_bytes(unix).blake3 or sealed == digest_bytes(unix.replace(b"\n", b"\r\n")).blake3


def _spellings(name: str) -> list[str]:
    """The other ways to spell a name: macOS and git may compose or decompose its accents."""
    return [] if name.isascii() else [unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]


def _spelling(prefix: str, name: str, statement: Statement) -> str:
    """The spelling of a sealed name that exists on this disk."""
    others = [other for other in _spellings(name) if other not in statement.files]
    return next((each for each in [name, *others] if others and os.path.lexists(prefix + each)), name)


def _listed_otherwise(prefix: str, name: str, statement: Statement) -> bool:
    """Whether this is a sealed file under another spelling of its name, on a disk that accepts both."""
    return any(
        os.path.samestat(os.lstat(prefix + name), os.lstat(prefix + other))
        for other in _spellings(name)
        if other in statement.files and os.path.lexists(prefix + other)
    )


def inside_only(statement: Statement) -> Statement:
    """Without the files and scopes beside the sealed folder."""
    files = {name: digest for name, digest in statement.files.items() if not name.startswith("../")}
    scopes = [glob for glob in statement.predicate.get("scopes", []) if not glob.startswith("../")]
    return Statement(files, statement.predicate_type, statement.predicate | {"scopes": scopes})


def _tamed(statement: Statement) -> Statement:
    """An untrusted seal never passes anyway. It loses what is outside its folder, and globs that may take ages."""
    statement = inside_only(statement)
    globs = [*statement.predicate.get("scopes", []), *statement.predicate.get("excludes", [])]
    if all(len(re.findall(r"\*+", glob)) <= MAX_UNTRUSTED_WILDCARDS for glob in globs):
        return statement
    return msgspec.structs.replace(statement, predicate={})
