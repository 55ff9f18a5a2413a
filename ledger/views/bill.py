"""What revisions cost, alone and together: what `ledger ls` and `ledger cost` print."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from blake3 import blake3

from ledger.chain.event import now
from ledger.evidence.pipeline import current_revisions
from ledger.evidence.reading import Reader
from ledger.evidence.verify import refusing_damage
from ledger.providers.jobs import UPLOAD, background_format
from ledger.providers.read import OTHER, read_reply, read_request
from ledger.providers.records import Charge
from ledger.state import accounting, tariffs
from ledger.state import records as r
from ledger.state.accounting import PICO
from ledger.state.budget import host_of
from ledger.state.entities import Call
from ledger.state.protocol import FREE, Protocol
from ledger.state.revision import Revision
from ledger.values import canonical, plain
from ledger.views import tally
from ledger.views.items import job_items
from ledger.views.subtotals import Subtotal, Subtotals, Sum
from seals.errors import Unusable

_DAY_MICROSECONDS = 86_400 * 10**6

_Sums = dict[tuple[int | None, str | None], Sum]
"""By task and model."""


class Bill:
    """Of one or more ledgers. `today` is the project's protocol, whose prices serve for calls that had none.

    A revision that two copies of a ledger share counts once. So do a job's results, however many revisions fetch them.
    """

    def __init__(self, readers: Sequence[Reader], today: Protocol) -> None:
        self._today, self._now = today, now()
        self._may_price: dict[tuple[str, str | None], bool] = {}
        self._terms = blake3(msgspec.json.encode([today, self._now // _DAY_MICROSECONDS])).digest(16)
        self._uncaptured: dict[Reader, set[str | None]] = {}
        self._paid_fetches: dict[str, Call] = {}
        self._ended_jobs: set[str] = set()
        found: dict[tuple[int, int], tuple[Reader, Subtotal]] = {}
        for reader in readers:
            for subtotal in self._subtotals(reader):
                key = subtotal.first_seq, subtotal.first_time
                if key not in found or subtotal.intents > found[key][1].intents:
                    found[key] = reader, subtotal
        self._revisions = list(found.values())
        with_jobs = [reader.revision(each.name) for reader, each in self._revisions if each.cost is None]
        for revision in sorted(with_jobs, key=lambda each: each.first_time):
            for seq, fetch in revision.jobs.fetches.items():
                self._ended_jobs.add(fetch.job)
                if revision.calls[seq].reused is None:
                    self._paid_fetches.setdefault(fetch.name, revision.calls[seq])

    def _subtotals(self, reader: Reader) -> list[Subtotal]:
        with refusing_damage(reader.path):
            cache = Subtotals(reader, self._terms)
        new = [name for name in reader.names if name not in cache.known]
        if cache.known:
            reader.folds_from = reader.begins[new[0]] if new else reader.store.size + 1
        reader.verdict(new)
        self._uncaptured[reader] = tally.with_uncaptured(reader.store)
        subtotals = [*cache.known.values(), *(self._subtotal(reader, reader.revision(name)) for name in new)]
        cache.keep(subtotals)
        return subtotals

    def _subtotal(self, reader: Reader, revision: Revision) -> Subtotal:
        has_jobs = revision.jobs.started or revision.jobs.fetches
        cost = None if has_jobs else _total(self._sums(reader, revision, by_task=False))
        terms = self._terms if cost and (cost.unpriced or cost.priced_today) else None
        facts = revision.name, revision.first_seq, revision.first_time, revision.status, revision.totals.intents
        return Subtotal(*facts, _calls(revision), cost, terms)

    def _cost_of(self, reader: Reader, subtotal: Subtotal) -> Sum:
        return subtotal.cost or _total(self._sums(reader, reader.revision(subtotal.name), by_task=False))

    def listing(self) -> list[dict[str, Any]]:
        current = {reader: set(current_revisions(reader)) for reader in self._uncaptured}
        rows = []
        for reader, revision in self._revisions:
            total, registered = self._cost_of(reader, revision), reader.store.event(revision.first_seq).data
            rows.append({
                "ledger": str(reader.path),
                "revision": revision.name,
                "status": revision.status,
                "current": revision.name in current[reader],
                "command": None if registered is None else r.read(r.Registration, registered).command,
                "time": revision.first_time,
                "calls": revision.calls,
                "cost_usd": None if total.unpriced and not total.standalone else total.paid / PICO,
                "lower_bound": total.lower_bound,
            })  # fmt: skip
        return rows

    def cost(self, name: str | None, by: Sequence[str]) -> dict[str, Any]:
        """Of the named revision, or of all. `model` in `by` is each call's model, where no task has such a label."""
        named, total = [(reader, each) for reader, each in self._revisions if name in (None, each.name)], Sum()
        if not by:
            for reader, subtotal in named:
                total.add(self._cost_of(reader, subtotal))
            return total.figures()
        chosen = [(reader, reader.revision(each.name)) for reader, each in named]
        known = dict.fromkeys(["model", *(label for _, revision in chosen for label in tally.label_names(revision))])
        if unknown := [label for label in by if label not in known]:
            raise Unusable(f"No task has the label {unknown[0]!r}. {tally.nearest(unknown[0], known)}")
        groups: dict[bytes, tuple[dict[str, Any], Sum]] = {}
        for reader, revision in chosen:
            for (task, model), part in self._sums(reader, revision, by_task=True).items():
                total.add(part)
                trees = {"model": model, **revision.tasks[task].label_trees()}
                values = [trees.get(label) for label in by]
                groups.setdefault(canonical(values), (dict(zip(by, plain(values), strict=True)), Sum()))[1].add(part)
        listed = [{"labels": labels, **part.figures()} for labels, part in groups.values()]
        return total.figures() | {"groups": listed}

    def _sums(self, reader: Reader, revision: Revision, by_task: bool) -> _Sums:
        sums: _Sums = defaultdict(Sum)
        if revision.name in self._uncaptured[reader]:
            sums[None, None].lower_bound = True
        if revision.public:
            sums.update(_as_stated(revision))
            return sums
        protocol = revision.protocol
        open_jobs = {call.seq for job, call in revision.jobs.started.items() if job not in self._ended_jobs}
        for call in revision.calls.values():
            if not call.may_cost:
                continue
            task = call.task if by_task else None
            if call.results:
                self._add_results(sums, task, reader, revision, call)
                continue
            part, usd = sums[task, call.model], accounting.standalone_cost(call, protocol)
            partial = accounting.is_partial(call) or (call.job == "open" and call.seq in open_jobs)
            if usd is None and not (call.ok or call.usage.input_tokens):  # it failed, and may have been billed
                part.lower_bound = True
                continue
            name = call.model or host_of(call.url)
            if usd is None and (charge := self._price_call_today(reader, call)):
                usd, partial = charge.usd, charge.partial
                part.priced_today.add(name)
            part.add_cost(usd, name, call.reused is None, partial)
        return sums

    def _add_results(self, sums: _Sums, task: int | None, reader: Reader, revision: Revision, call: Call) -> None:
        paid = self._paid_fetches.get(revision.jobs.fetches[call.seq].name) is call
        batch = background_format(call.url) is None
        for item in job_items(reader, revision, call, with_requests=False):
            part, name = sums[task, item.model], item.model or host_of(call.url)
            usd, partial = item.standalone_usd, item.lower_bound
            if usd is None:
                reading = read_reply(item.format, item.status, (), item.reply_body)
                if charge := tariffs.charge(self._today, call.url, item.model, item.format, reading, self._now, batch):
                    usd, partial = charge.usd, charge.partial
                    part.priced_today.add(name)
            part.add_cost(usd, name, paid, partial)

    def _price_call_today(self, reader: Reader, call: Call) -> Charge | None:
        today = self._today
        if (key := (call.url, call.model)) not in self._may_price:
            known = call.model in today.prices or today.provider(call.url) == FREE
            self._may_price[key] = known or tariffs.may_be_listed(today, call.url)
        if not self._may_price[key] or call.end is None or (event := reader.store.event(call.end)).kind != "return":
            return None
        # An older version may not have known the request's format.
        format = call.format or read_request("POST", call.url, reader.store.event(call.seq).payload).format
        headers = [(name.lower(), value) for name, value in r.read(r.Return, event.data or b"").headers]
        reading = read_reply(format or OTHER, call.status or 0, headers, event.payload)
        if reading.usage.cost_usd is not None:
            return Charge(reading.usage.cost_usd)
        return tariffs.charge(today, call.url, call.model, format, reading, self._now)


def _as_stated(revision: Revision) -> Iterator[tuple[tuple[int | None, None], Sum]]:
    """A public copy has only the totals of each task, which leave out what reused replies had cost."""
    stated = revision.stop or revision.close
    for task in revision.tasks.values():
        totals = tally.totals_of(revision, [task])
        doubt = accounting.cost_is_lower_bound(totals) or bool(totals.reused) or not stated
        if totals.intents or not stated:
            yield (task.id, None), Sum(totals.picodollars, totals.picodollars, doubt)


def _total(sums: _Sums) -> Sum:
    total = Sum()
    for part in sums.values():
        total.add(part)
    return total


def _calls(revision: Revision) -> int:
    """The requests that left or were reused. A batch counts as its requests, and GET, HEAD and OPTIONS as none."""
    totals = revision.totals
    if not totals.reused or revision.public:
        return totals.calls + totals.held_calls + totals.reused
    reused = (call for call in revision.calls.values() if call.reused is not None and call.action is None)
    own = (call.results if call.safe or call.job or call.format == UPLOAD else 1 for call in reused)
    return totals.calls + totals.held_calls + sum(own)
