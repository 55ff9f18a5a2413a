"""A summary and a call, laid out for a terminal. Users' text enters only through `_text`."""

import json
import shlex
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ledger.state.accounting import dollars
from ledger.views import tally
from seals.console import inert

Figures = dict[str, Any]
MAX_LISTED, MAX_GROUPS = 20, 200
_AMOUNTS = {
    "calls": "calls",
    "input_tokens": "tokens in",
    "output_tokens": "tokens out",
    "seconds": "seconds",
    "cost_usd": "cost",
}
_IN_MESSAGES = {"messages", "contents", "input", "prompt", "system", "instructions", "systemInstruction", "model"}


def render(parts: Iterable[RenderableType]) -> str:
    console = Console(markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    # Wrapping may have brought `::`, which a GitHub runner obeys, to the start of a line.
    lines = (line.rstrip() for line in captured.get().split("\n"))
    return "\n".join(line.replace("::", inert("::"), 1) if line.lstrip()[:2] == "::" else line for line in lines)


def _text(text: object, style: str = "") -> Text:
    return Text(inert(str(text)), style=style, overflow="fold")


def _heading(text: str) -> Text:
    return Text("\n") + _text(text.replace("\n", r"\n"), "bold")


def _indented(text: object) -> Padding:
    return Padding(_text(text), (0, 0, 0, 2), expand=False)


def _table(names: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[str]]) -> Padding:
    """Columns of names may fold, so that figures are never cut."""
    table = Table(box=None, pad_edge=False, padding=(0, 1), header_style="bold")
    rows = list(rows)
    for name in names:
        table.add_column(_text(name), overflow="fold")
    for place, name in enumerate(figures, len(names)):
        widest = max(len(word) for word in (*name.split(), *(row[place] for row in rows)))
        table.add_column(_text(name), justify="right", overflow="fold", width=widest)
    for row in rows:
        table.add_row(*(_text(cell.replace("\n", r"\n")) for cell in row))
    return Padding(table, (1, 0, 0, 0), expand=False)


def _figure(value: float | None, unit: str = "") -> str:
    if value is None:
        return "unknown"
    if unit == "cost_usd":
        return dollars(value)
    if unit == "seconds":
        return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:.3f}"
    return f"{value:,.0f}" if abs(value) < 1e15 and value == int(value) else f"{value:,.6g}"


def _counts(counts: Figures) -> str:
    one = {"intents": "intent", "returns": "return", "retries": "retry"}
    return ", ".join(f"{n:,} {one.get(name, name) if n == 1 else name}" for name, n in counts.items() if n)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _date(microseconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(microseconds // 10**6))


def _pairs(pairs: Iterable[tuple[str, str]]) -> Padding:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in pairs:
        if value:
            table.add_row(name, _text(value))
    return Padding(table, (1, 0, 0, 0), expand=False)


def _used(amounts: Figures, partial: Collection[str] = ()) -> list[str]:
    """Those named in `partial` are lower bounds."""
    marks = {name: "≥" * (name in partial and amounts[name] is not None) for name in _AMOUNTS}
    return [mark + _figure(amounts[name], name) for name, mark in marks.items()]


def _accounting(figures: Figures) -> Padding:
    accounting, budget = figures["accounting"], figures["budget"]
    rows = [["actual", *_used(accounting["actual"], figures["lower_bounds"])]]
    if any(figure != 0 for figure in accounting["outstanding"].values()):
        unbounded = [name for name, figure in accounting["outstanding"].items() if figure is None]
        rows += [[part, *_used(accounting[part], unbounded)] for part in ("outstanding", "committed")]
    if budget.keys() & _AMOUNTS.keys():
        rows.append(["budget", *(_figure(budget[name], name) if name in budget else "-" for name in _AMOUNTS)])
    return _table([""], list(_AMOUNTS.values()), rows)


def summary(found: Figures) -> Iterator[RenderableType]:
    reason = f" ({found['stop_reason']})" if found["stop_reason"] else ""
    title = f"{found['revision']} {found['status']}{reason}{'' if found['estimable'] else ': not estimable'}"
    yield _text(title, "bold green" if found["estimable"] else "bold yellow")
    if found["question"]:
        yield _text(found["question"])
    if found["public"]:
        yield _text("A public copy: its statuses and totals are as its author sealed them.")
    if found["retired"]:
        yield _text("Retired: its author withdrew it.")
    yield _pairs(_overview(found))
    yield from _scores([], [([], found)], found["estimable"])
    yield _accounting(found)
    if found.get("groups"):
        yield from _groups(found)
    else:
        yield from _times([""], [([""], found)])
    for note in found["notes"]:
        yield _heading(f"Note {note['seq']}, {_date(note['time'])}")
        yield _indented("(withheld)" if note["text"] is None else note["text"])
    for lookup in found["lookups"]:
        yield _heading(f"Lookup of call {lookup['call']}, {_date(lookup['time'])}")
        yield _indented("(withheld)" if lookup["found"] is None else _record(lookup))
    for seq, reply in found.get("unblinded_replies", {}).items():
        yield from _turns(reply, f"Quarantined reply to call {seq}: ")


def _overview(found: Figures) -> Iterator[tuple[str, str]]:
    yield "command", shlex.join(found["command"] or ())
    yield "cells", _counts(found["cells"])
    calls = found["calls"]
    yield "calls", "unknown" if calls["intents"] is None else _counts(calls) or "none"
    accepted, ran = found["accepted_actions"] or 0, found["actions"] or 0
    yield (
        "actions",
        _counts({"accepted": accepted, "raised or cut off": ran - accepted, "rejected": found["rejections"]}),
    )
    yield "abstentions", f"{found['abstentions'] or ''}"
    yield "restarts", f"{found['restarts'] or ''}"
    yield "inputs", "\n".join(_inputs(found["inputs"]))
    if found["unknown_usage"]:
        yield "usage", f"unknown for {found['unknown_usage']:,} of the replies, which keep their reservations"
    yield "no cost for", ", ".join(found["unpriced"][:MAX_LISTED])
    if found["unanswered_in_jobs"]:
        yield "batches", f"{found['unanswered_in_jobs']:,} of their requests got no answer"
    if found["unanswered"]:
        yield "unanswered", "a model request outside every task, so no score there counts"
    if seqs := found["quarantined"]:
        listed = ", ".join(map(str, seqs[:MAX_LISTED])) + ", …" * (len(seqs) > MAX_LISTED)
        yield "quarantined", f"{listed} ({'unblinded' if found['unblinded'] else 'hidden'}): `ledger log --call SEQ`"


def _inputs(origins: list[Figures]) -> Iterator[str]:
    """Those that another revision wrote. Edited ones come first, so that the limit never hides them."""
    for origin in sorted(origins, key=lambda each: not each["edited"])[:MAX_LISTED]:
        how = "edited since {} wrote it" if origin["edited"] else "from {}"
        yield f"{origin['path']}, {how.format(origin['revision'])}".replace("\n", r"\n")
    if len(origins) > MAX_LISTED:
        yield f"and {len(origins) - MAX_LISTED:,} more"


_Named = Sequence[tuple[list[str], Figures]]


def _scores(names: list[str], groups: _Named, estimable: bool) -> Iterator[RenderableType]:
    def estimate(score: Figures) -> list[str]:
        return [_figure(score[key]) if score["n"] else "-" for key in ("sum", "mean")] if estimable else []

    rows = [
        [score["name"], *labels, f"{score['n']:,}", f"{score['missing']:,}", *estimate(score)]
        for scores in zip(*(figures["scores"] for _, figures in groups), strict=True)
        for (labels, _), score in zip(groups, scores, strict=True)
        if score["n"] or score["missing"] or score["excluded"]
    ]
    if rows:
        yield _table(["score", *names], ["n", "missing", *(["sum", "mean"] if estimable else [])], rows)


def _times(names: list[str], groups: _Named) -> Iterator[RenderableType]:
    timed = [(labels, figures["time"]) for labels, figures in groups if figures["time"]]
    columns = [name for name in tally.TIMES if name == "wall" or any(times[name] for _, times in timed)]
    if timed:
        rows = ([*labels, *(_figure(times[name], "seconds") for name in columns)] for labels, times in timed)
        yield _table(names if any(names) else ["seconds"], columns, rows)
    if "loading" in columns:
        yield _text("Loading is part of the provider's time.", "dim")


def _groups(found: Figures) -> Iterator[RenderableType]:
    """The labels share one column, which leaves the figures their room."""
    names = [", ".join(found["groups"][0]["labels"])]
    groups = [([_label_values(group)], group) for group in found["groups"][:MAX_GROUPS]]
    yield from _scores(names, groups, found["estimable"])
    extras = [name for name in ("rejections", "abstentions") if found[name]]
    if found["cells"]:
        rows = (
            [*labels, _counts(group["cells"]) or "-", *(f"{group[name]:,}" for name in extras)]
            for labels, group in groups
        )
        yield _table([*names, "cells"], extras, rows)
    if found["calls"]["intents"]:
        rows = ([*labels, *_used(tally.used(group["accounting"]), group["lower_bounds"])] for labels, group in groups)
        yield _table(names, list(_AMOUNTS.values()), rows)
    yield from _times([f"seconds by {names[0]}"], groups)
    if len(found["groups"]) > MAX_GROUPS:
        yield _heading(f"These are the first {MAX_GROUPS} of {len(found['groups']):,} groups. --json has all.")


def revisions(found: Figures) -> Iterator[RenderableType]:
    """`ledger ls`. The ledger has a column only when there are several."""
    listed = found["revisions"]
    several = len({each["ledger"] for each in listed}) > 1
    rows = (
        [
            *([each["ledger"]] if several else []),
            each["revision"] + " *" * each["current"],
            each["status"],
            _date(each["time"])[:16],
            "(withheld)" if each["command"] is None else shlex.join(each["command"]),
            f"{each['calls']:,}",
            "unknown" if each["cost_usd"] is None else dollars(each["cost_usd"], each["lower_bound"]),
        ]
        for each in listed
    )
    names = [*(["ledger"] if several else []), "revision", "status", "began (UTC)", "command"]
    yield _table(names, ["calls", "cost"], rows).renderable if listed else _text("There is no revision yet.")
    if any(each["current"] for each in listed):
        yield _text("* current", "dim")


def bill(found: Figures) -> Iterator[RenderableType]:
    """`ledger cost`."""

    def amounts(figures: Figures) -> list[str]:
        return [dollars(figures[name], figures["lower_bound"]) for name in ("paid_usd", "standalone_usd")]

    paid, standalone = amounts(found)
    yield _text(f"Paid: {paid}" + f". With no reuse: {standalone}" * (paid != standalone), "bold")
    if groups := found.get("groups"):
        rows = ([_label_values(group), *amounts(group)] for group in groups[:MAX_GROUPS])
        yield _table([", ".join(groups[0]["labels"])], ["paid", "with no reuse"], rows)
        if len(groups) > MAX_GROUPS:
            yield _heading(f"These are the first {MAX_GROUPS} of {len(groups):,} groups. --json has all.")
    if models := found["priced_today"]:
        yield _text(f"Priced at today's rates, since the run had none: {', '.join(models[:MAX_LISTED])}.")
    if models := found["unpriced"]:
        yield _text(
            f"No price, or no stated usage, for: {', '.join(models[:MAX_LISTED])}."
            " [prices] or [providers] in ledger.toml gives a price to past calls too."
            ' A chat stream states its usage only with stream_options={"include_usage": True}.'
        )
    elif found["lower_bound"]:
        yield _text(
            "The bill may be higher: a call is unfinished, went unrecorded, or used something that has no rate."
        )


def _label_values(group: Figures) -> str:
    return ", ".join("(none)" if value is None else str(value) for value in group["labels"].values())


def _record(record: Figures) -> str:
    if not record["found"]:
        return f"no record ({record['problem']})" if record["problem"] else "no record"
    cost = _figure(record["cost_usd"], "cost_usd")
    return f"model {record['model']}, provider {record['provider'] or 'unknown'}, cost {cost}"


def _turns(messages: list[Figures], prefix: str = "") -> Iterator[RenderableType]:
    """Text is indented and headings aren't, so a message can't pose as another."""
    for message in messages:
        yield _heading(f"{prefix}{message['role']}")
        yield _indented(message["text"])


def _brief(action: Figures) -> str:
    arguments = ", ".join(f"{name}={_json(value)}" for name, value in action["args"].items())
    outcome = f"-> {_json(action['result'])}" if action["accepted"] else f"not accepted: {action['error']}"
    text = f"{action['action']}({arguments}) {'still running' if action['accepted'] is None else outcome}"
    return f"{action['seq']} {text if len(text) <= 300 else text[:299] + '…'}"


def _newest(lines: list[str]) -> list[str]:
    earlier = len(lines) - MAX_LISTED
    return [f"({earlier:,} earlier ones are in --json)", *lines[earlier:]] if earlier > 0 else lines


def _context(before: Figures) -> Iterator[RenderableType]:
    yield _heading("Before dispatch")
    lines = []
    for recall in before["recalls"]:
        labels = "".join(f" {name}={value}" for name, value in recall["labels"].items())
        results = _newest([_brief(action) for action in recall["results"]])
        lines.append("\n  ".join([f"{recall['seq']} recall of {recall['action']}{labels}:", *(results or ["nothing"])]))
    lines = _newest(lines)
    if before["actions"]:
        lines.append("\n  ".join(["earlier actions:", *_newest([_brief(action) for action in before["actions"]])]))
    if before["requests"]:
        lines.append(f"earlier requests: {', '.join(_newest([str(seq) for seq in before['requests']]))}")
    yield from map(_indented, lines or ["no recall, action or request"])
    yield Padding(_accounting(before), (0, 0, 0, 2), expand=False)


def conversation(call: Figures) -> Iterator[RenderableType]:
    yield _text(f"Call {call['seq']} of {call['revision']}: {call['state']}", "bold")
    labels = " ".join(f"{name}={value}" for name, value in call["labels"].items())
    pairs = [("task", labels), ("began", _date(call["time"]))]
    if "action" in call:
        yield _pairs([*pairs, ("action", call["action"])])
        yield from _context(call["before"])
        parts = {"Arguments": _json(call["args"]), "Result": call["accepted"] and _json(call["result"])}
        yield from _turns([{"role": k, "text": v} for k, v in {**parts, "Error": call["error"]}.items() if v])
        return
    request = call["request"] if call["messages"] and isinstance(call["request"], dict) else {}
    settings = ", ".join(f"{name}={_json(value):.200}" for name, value in request.items() if name not in _IN_MESSAGES)
    pairs += [("request", f"{call['method']} {call['url']}"), ("model", call["model"]), ("settings", settings)]
    yield _pairs([*pairs, ("retry of", f"{call['retry_of'] or ''}")])
    yield from _context(call["before"])
    if call["items"]:
        for item in call["items"]:
            prefix = f"{item['name']}: " if item["name"] else ""
            yield from _turns(item["messages"], prefix)
            yield from _turns(item["reply"], f"{prefix}Reply: ")
        yield _pairs(_ending(call))
        return
    yield from _turns(call["messages"] or _raw("request", call["request"]))
    if call["hidden"]:
        yield _heading("Reply")
        yield _indented("Hidden, since it isn't attested. --unblind shows it, and records that you looked.")
    yield from _turns(call["reply"] or _raw("body", call["response"]), "Reply: ")
    yield _pairs(_ending(call))


def _raw(name: str, payload: Any) -> list[Figures]:
    text = payload if isinstance(payload, str) else _json(payload)
    cut = f"… ({len(text):,} characters; all are in --json)" if len(text) > 2000 else ""
    return [] if payload is None else [{"role": name, "text": text[:2000] + cut}]


def _ending(call: Figures) -> Iterator[tuple[str, str]]:
    took = "" if call["seconds"] is None else f" after {_figure(call['seconds'], 'seconds')} s"
    status = f"HTTP {call['status']}" if call["status"] else "no response"
    yield "ended", f"{call['state']}, {status}{took}{', reused from an earlier revision' * call['reused']}"
    yield "error", call["error"]
    yield "served by", call["served_by"]
    if call["reserved"] or call["items"]:
        yield "tokens", f"{_figure(call['input_tokens'])} in, {_figure(call['output_tokens'])} out"
        yield "cost", "unknown" if call["cost_usd"] is None else dollars(call["cost_usd"], call["lower_bound"])
        yield "rates", ", ".join(f"{name} {rate:g}" for name, rate in call["rates"].items())
    for record in call["metadata"]:
        yield f"metadata {record['slot'] + 1}", _record(record)
    yield "quarantined", call["quarantine"]
    for record in call["lookups"]:
        yield "later lookup", _record(record)
