"""The README of a replayable export. It is written from the copy, so it can't hold what that withholds."""

import re
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version

from ledger.evidence.reading import Reader
from ledger.evidence.sealing import in_export, seals_folder
from ledger.state.accounting import dollars
from ledger.state.protocol import Protocol
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from ledger.views.bill import Bill
from ledger.views.export.contents import Contents
from ledger.views.export.methods import ModelUse, model_uses
from ledger.views.group import Figures
from ledger.views.summary import summary
from seals.console import inert

MAX_VALUES, MAX_FILES, MAX_CHARS = 5, 50, 200
_WHY = {"private": "private", "outside": "outside the project", "unavailable": "not stored, and since changed"}


def readme(copy: Reader, contents: Contents, signer: str) -> str:
    parts = [*_opening(copy, contents), *_checking(copy, contents, signer)]
    for revision in contents.revisions:
        parts += _revision(copy, copy.revision(revision.name))
    parts += [*_left_out(contents), *_attempts(copy, contents), *_packages(contents.revisions)]
    return "\n\n".join(parts) + "\n"


def _code(text: object, most: int = MAX_CHARS) -> str:
    """A user's text as a code span on one line, in which Markdown and HTML mean nothing."""
    line = inert(str(text)).replace("\n", r"\n")
    line = line if len(line) <= most else line[:most] + "…"
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def _prose(text: str) -> str:
    """A user's text as a paragraph, with every mark escaped that could make a link, a tag or a heading."""
    return re.sub(r"[\\`*_\[\]<>#|&~$!@]|(?<=\w):(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(inert(text).split()))


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _some(texts: Sequence[str], most: int) -> str:
    return ", ".join(texts[:most]) + (f", and {len(texts) - most:,} more" if len(texts) > most else "")


def _date(microseconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(microseconds // 10**6))


def _opening(copy: Reader, contents: Contents) -> Iterator[str]:
    names, manifest = [revision.name for revision in contents.revisions], copy.verdict().manifest
    yield "# A study that you can check"
    if simulated := [name for name in names if manifest and name in manifest.simulated]:
        yield f"**These results are simulated.** {', '.join(simulated)} asked a simulated model, not a real one."
    protocol = contents.revisions[-1].protocol
    limitations = [protocol.limitations] if isinstance(protocol.limitations, str) else protocol.limitations or []
    stated = [("Question", protocol.question), ("Hypothesis", protocol.hypothesis), ("Methods", protocol.methods)]
    for heading, text in [*stated, *(("Limitation", each) for each in limitations)]:
        if text:
            yield f"**{heading}.** {_prose(text)}"
    yield (
        f"This folder has the code, the data and the results of {', '.join(names)}, and a sealed record of every"
        " request and reply in `study.ledger`. `ledger export --replayable` wrote it, and this page, from that record."
    )


def _checking(copy: Reader, contents: Contents, signer: str) -> Iterator[str]:
    signers = dict.fromkeys([*(sealed.signer for sealed in copy.verdict().seals), signer])
    yield "## Check it"
    yield (
        f"Install sealtrail {version('sealtrail')} or later. Get the author's public key by another route than this"
        " folder, and save it as `author.pem`."
        f" `seals fingerprint author.pem` should print {' or '.join(map(_code, signers))}."
    )
    yield (
        "```sh\n"
        "ledger verify --key author.pem                      # the record and these files are as they were sealed\n"
        "replay --all --key author.pem                       # the code gives these results from the recorded replies\n"
        "replay --all --key author.pem --recorded-packages   # the same, in the recorded Python and packages\n"
        f"ledger report {contents.revisions[-1].name} -o ../report.html --key author.pem\n"
        "```"
    )
    yield (
        "Only exit 0 is a pass. A replay needs no API key and calls no model, but it runs the author's code, so use a"
        " container if you don't trust that. On Windows, run `replay` under WSL."
    )
    if any(seals_folder(copy.path).glob("*.tsr")):
        yield "The seals have time stamps. To check them, give `ledger verify` the service's root with `--tsa-cert`."


def _revision(copy: Reader, revision: Revision) -> Iterator[str]:
    figures, registered, space = summary(copy, revision.name), revision.registration, Workspace(revision)
    origins = [
        f"{_code(each['path'])} {'**edited by hand** after' if each['edited'] else 'from'} {each['revision']}"
        for each in sorted(figures["inputs"], key=lambda each: not each["edited"])
    ]
    outputs = [_code(path) for path, file in space.results().items() if file]
    rows = [
        ("Status", _status(figures)),
        ("Registered", _date(revision.first_time)),
        ("Calls", _calls(figures)),
        ("Cells", _counts(figures["cells"])),
        ("Missing cells", f"{sum(n for s, n in figures['cells'].items() if s not in ('completed', 'failed')):,}"),
        *_usage(copy, figures),
        ("Scores", _scores(figures)),
        ("Inputs from other revisions", _some(origins, MAX_FILES)),
        ("Outputs", _some(outputs, MAX_FILES)),
        ("Connections that weren't recorded", _some([_code(each.address) for each in space.uncaptured], MAX_VALUES)),
        ("Python", f"{_code(registered.python)} on {_code(registered.platform)}"),
        ("Git commit", _code(registered.git_commit) if registered.git_commit else ""),
    ]
    yield f"## {revision.name}: {_code(shlex.join(registered.command))}"
    yield _table(["What", "As recorded"], [row for row in rows if row[1]])
    if uses := model_uses(copy, revision):
        heads = ["Model asked for", "Host", "Served", "Calls", "Dates", "Sampling parameters"]
        yield _table(heads, map(_model_row, uses))


def _status(figures: Figures) -> str:
    reason = f" ({_code(figures['stop_reason'])})" if figures["stop_reason"] else ""
    return f"{figures['status']}{reason}{', retired' if figures['retired'] else ''}"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items())


def _calls(figures: Figures) -> str:
    calls = dict(figures["calls"])
    if not calls["intents"]:
        return "none"
    counts = {"requests": calls.pop("intents"), "replies": calls.pop("returns")}
    return _counts(counts | {name: n for name, n in calls.items() if n or name in ("retries", "reused", "redrawn")})


def _usage(copy: Reader, figures: Figures) -> list[tuple[str, str]]:
    actual, low = figures["accounting"]["actual"], figures["lower_bounds"]
    if not figures["calls"]["intents"]:
        return []
    tokens = [
        "unknown" if actual[name] is None else f"{'≥' * (name in low)}{actual[name]:,}"
        for name in ("input_tokens", "output_tokens")
    ]
    cost = "unknown" if actual["cost_usd"] is None else dollars(actual["cost_usd"], "cost_usd" in low)
    if figures["calls"]["reused"]:
        bill = Bill([copy], Protocol()).cost(figures["revision"], ())
        standalone = bill["standalone_usd"] and dollars(bill["standalone_usd"], bill["lower_bound"])
        cost += f" paid, and {standalone or 'unknown'} with no reuse"
    return [("Tokens", f"{tokens[0]} in, {tokens[1]} out"), ("Cost", cost)]


def _scores(figures: Figures) -> str:
    def described(score: Figures) -> str:
        mean = "not estimable" if score["mean"] is None else f"mean {score['mean']:.6g}"
        return f"{_code(score['name'])} {mean} (n = {score['n']:,})"

    return _some(list(map(described, figures["scores"])), MAX_FILES)


def _model_row(use: ModelUse) -> list[str]:
    def values(counts: Counter[str]) -> str:
        shares = [_code(value, 60) + (f" ({n:,})" if n < use.calls else "") for value, n in counts.most_common()]
        return _some(shares, MAX_VALUES)

    settings = "; ".join(f"{_code(name)} {values(counts)}" for name, counts in list(use.settings.items())[:MAX_FILES])
    dates = " to ".join(dict.fromkeys(map(_date, (use.first, use.last))))
    served = values(use.served) or "not stated"
    return [_code(use.asked), _code(use.host), served, f"{use.calls:,}", dates, settings or "the provider's defaults"]


def _left_out(contents: Contents) -> Iterator[str]:
    if contents.left_out:
        yield "## Files that are left out"
        yield "A replay needs those that the study reads. Ask the author for them, and put them at these paths."
        rows = ([_code(f.path, 4096), _WHY[f.why], f"{f.size:,}", f"`{f.sha256}`"] for f in sorted(contents.left_out))
        yield _table(["File", "Why", "Bytes", "SHA-256"], rows)
    if moved := [f"{_code(path)} is {_code(in_export(path))}" for path in contents.files if in_export(path) != path]:
        yield f"Some of the project's files have another name here: {_some(moved, MAX_FILES)}."


def _attempts(copy: Reader, contents: Contents) -> Iterator[str]:
    whole = [revision.name for revision in contents.revisions]
    yield "## Earlier attempts, and other revisions"
    if whole == copy.names:
        yield "This ledger holds no other revision."
        return
    yield "Their code, prompts and replies are withheld. `ledger show REV` gives what is public of each."
    rows = []
    for name in copy.names:
        if name not in whole:
            figures = summary(copy, name)
            calls = f"{figures['calls']['intents'] or 0:,}"
            rows.append([name, _date(copy.revision(name).first_time), _status(figures), calls, _scores(figures)])
    yield _table(["Revision", "Registered", "Status", "Requests", "Scores"], rows)


def _packages(revisions: list[Revision]) -> Iterator[str]:
    environments: dict[str, list[str]] = {}
    for revision in revisions:
        pins = (inert(f"{name}=={version}") for name, version in revision.registration.packages.items())
        environments.setdefault("\n".join(f"    {pin}" for pin in "\n".join(pins).split("\n")), []).append(
            revision.name
        )
    yield "## Packages"
    for block, names in environments.items():
        yield f"Installed for {', '.join(names)}:"
        yield block
