"""What revisions cost, alone and together: what `ledger ls` and `ledger cost` print."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from ledger.chain.event import now
from ledger.evidence.pipeline import current_revisions
from ledger.evidence.reading import Reader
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
from seals.errors import Unusable


class Sum(Struct):
    """Amounts are in picodollars. `unpriced` and `priced_today` hold models."""

    paid: int = 0
    standalone: int = 0
    lower_bound: bool = False
    unpriced: set[str] = set()
    priced_today: set[str] = set()

    def add(self, other: "Sum") -> None:
        self.paid += other.paid
        self.standalone += other.standalone
        self.lower_bound |= other.lower_bound
        self.unpriced |= other.unpriced
        self.priced_today |= other.priced_today

    def add_cost(self, usd: float | None, model: str, paid: bool, partial: bool) -> None:
        if usd is None:
            self.unpriced.add(model)
        else:
            self.standalone += (picodollars := round(usd * PICO))
            self.paid += picodollars * paid
        self.lower_bound |= usd is None or partial

    def figures(self) -> dict[str, Any]:
        return {
            "paid_usd": self.paid / PICO,
            "standalone_usd": self.standalone / PICO,
            "lower_bound": self.lower_bound,
            "unpriced": sorted(self.unpriced),
            "priced_today": sorted(self.priced_today),
        }


_Sums = dict[tuple[int | None, str | None], Sum]
"""By task and model."""


class Bill:
    """Of one or more ledgers. `today` is the project's protocol, whose prices serve for calls that had none.

    A revision that two copies of a ledger share counts once. So do a job's results, however many revisions fetch them.
    """

    def __init__(self, readers: Sequence[Reader], today: Protocol) -> None:
        self._today, self._now = today, now()
        self._may_price: dict[tuple[str, str | None], bool] = {}
        found: dict[tuple[int, int], tuple[Reader, Revision]] = {}
        self._uncaptured: dict[Reader, set[str | None]] = {}
        for reader in readers:
            reader.verdict(reader.names)
            self._uncaptured[reader] = tally.with_uncaptured(reader.store)
            for revision in map(reader.revision, reader.names):
                key = revision.first_seq, revision.first_time
                if key not in found or revision.totals.intents > found[key][1].totals.intents:
                    found[key] = reader, revision
        self.revisions = list(found.values())
        self._paid_fetches: dict[str, Call] = {}
        self._ended_jobs: set[str] = set()
        for _, revision in sorted(self.revisions, key=lambda each: each[1].first_time):
            for seq, fetch in revision.jobs.fetches.items():
                self._ended_jobs.add(fetch.job)
                if revision.calls[seq].reused is None:
                    self._paid_fetches.setdefault(fetch.name, revision.calls[seq])

    def listing(self) -> list[dict[str, Any]]:
        current = {reader: set(current_revisions(reader)) for reader in self._uncaptured}
        rows = []
        for reader, revision in self.revisions:
            total = _total(self._sums(reader, revision, by_task=False))
            rows.append({
                "ledger": str(reader.path),
                "revision": revision.name,
                "status": revision.status,
                "current": revision.name in current[reader],
                "command": None if revision.public else revision.registration.command,
                "time": revision.first_time,
                "calls": _calls(revision),
                "cost_usd": None if total.unpriced and not total.standalone else total.paid / PICO,
                "lower_bound": total.lower_bound,
            })  # fmt: skip
        return rows

    def cost(self, name: str | None, by: Sequence[str]) -> dict[str, Any]:
        """Of the named revision, or of all. `model` in `by` is each call's model, where no task has such a label."""
        chosen = [(reader, revision) for reader, revision in self.revisions if name in (None, revision.name)]
        known = dict.fromkeys(
            ["model", *(label for _, revision in chosen if by for label in tally.label_names(revision))]
        )
        if unknown := [label for label in by if label not in known]:
            raise Unusable(f"No task has the label {unknown[0]!r}. {tally.nearest(unknown[0], known)}")
        total = Sum()
        groups: dict[bytes, tuple[dict[str, Any], Sum]] = {}
        for reader, revision in chosen:
            for (task, model), part in self._sums(reader, revision, by_task=bool(by)).items():
                total.add(part)
                trees = {"model": model, **revision.tasks[task].label_trees()}
                values = [trees.get(label) for label in by]
                groups.setdefault(canonical(values), (dict(zip(by, plain(values), strict=True)), Sum()))[1].add(part)
        listed = [{"labels": labels, **part.figures()} for labels, part in groups.values()]
        return total.figures() | ({"groups": listed} if by else {})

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
