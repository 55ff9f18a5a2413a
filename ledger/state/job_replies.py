"""Reads the replies that concern a batch or a background response, and prices its results."""

from collections.abc import Callable

from msgspec import structs

from ledger.providers import jobs
from ledger.providers.encoding import decode_content
from ledger.providers.frames import header
from ledger.providers.prices import combined
from ledger.providers.read import read_reply
from ledger.providers.records import Charge, Item, Job, Reading, Usage
from ledger.state import records as r
from ledger.state import tariffs
from ledger.state.entities import Call
from ledger.state.protocol import Protocol
from ledger.state.revision_state import RevisionState


def input_of(revision: RevisionState, stored: Callable[[int], bytes], submission: bytes) -> bytes | None:
    """The file that holds a batch's requests, if this revision uploaded it."""
    seqs = revision.jobs.uploads.get(jobs.input_file(submission) or "")
    return None if seqs is None else b"".join(jobs.uploaded_content(stored(seq).partition(b"\n")[2]) for seq in seqs)


def content_of(ending: r.Ending, body: bytes) -> bytes:
    """The reply's body, decompressed."""
    return decode_content(body, header([(name.lower(), value) for name, value in ending.headers], "content-encoding"))


def read(revision: RevisionState, ending: r.Return, content: bytes, call: Call) -> None:
    """Fills in a whole return whose request has one of the formats of `providers.jobs`."""
    if call.format == jobs.UPLOAD:
        ending.id = jobs.uploaded_id(content)
        return
    if call.format == jobs.RESULTS:
        found = _results(revision, call.url, content)
    elif format := jobs.background_format(call.url):
        found = _background(revision, format, content)
    else:
        found = jobs.read_status(content)
    if found is None:
        return
    job, results = found
    if call.format == jobs.SUBMISSION:
        ending.job = Job(job.id, "running")
    elif job.state != "settled":
        ending.job = job
    else:
        started = revision.jobs.started.get(job.id)
        items = [_item(revision.protocol, call, started, result) for result in results]
        ending.job = structs.replace(job, items=items)
        ending.usage, ending.charge = (
            total_usage([item.usage for item in items]),
            combined([item.charge for item in items]),
        )


def results_in(fetch: Call, content: bytes) -> list[jobs.Result]:
    """The replies in the content of a return that settled a job, in the order of its items."""
    if fetch.format == jobs.RESULTS:
        return jobs.read_results(content)
    if format := jobs.background_format(fetch.url):
        return [jobs.Result("", format, 200, content)]
    return status[1] if (status := jobs.read_status(content)) else []


def _results(revision: RevisionState, url: str, content: bytes) -> tuple[Job, list[jobs.Result]] | None:
    name, results = jobs.results_name(url), jobs.read_results(content)
    job_id = revision.jobs.by_file.get(name)
    if job_id is None and not any(result.status == 200 for result in results) and name not in revision.jobs.started:
        return None  # a file of errors, or of anything else
    return Job(job_id or name, "settled", None if "/batches/" in url else name), results


def _background(revision: RevisionState, format: str, content: bytes) -> tuple[Job, list[jobs.Result]] | None:
    reading = read_reply(format, 200, (), content)
    known = reading.id in revision.jobs.started or reading.id in revision.jobs.settled
    if reading.id is None or not (reading.background or known):
        return None  # a stored response, which was counted when it was made
    if reading.running:
        return Job(reading.id, "running"), []
    return Job(reading.id, "settled"), [jobs.Result("", format, 200, content)]


def reading_of(result: jobs.Result) -> Reading:
    if result.status >= 400:  # a batch's failed requests aren't billed
        return Reading(Usage(0, 0, cost_usd=0))
    return read_reply(result.format, result.status, (), result.body)


def _item(protocol: Protocol, fetch: Call, started: Call | None, result: jobs.Result) -> Item:
    reading = reading_of(result)
    asked_for, time = (started.model, started.time) if started else (None, fetch.time)
    if reading.usage.cost_usd is not None:
        charge: Charge | None = Charge(reading.usage.cost_usd)
    else:
        batch = jobs.background_format(fetch.url) is None
        charge = tariffs.charge(protocol, fetch.url, asked_for or reading.model, result.format, reading, time, batch)
    return Item(result.name, asked_for or reading.model, reading.whole, reading.usage, charge)


def total_usage(usages: list[Usage]) -> Usage:
    def summed(name: str) -> int | None:
        known = [tokens for usage in usages if (tokens := getattr(usage, name)) is not None]
        return sum(known) if known or not usages else None

    written = summed("cache_write_tokens") or None
    return Usage(summed("input_tokens"), summed("output_tokens"), summed("cached_tokens"), cache_write_tokens=written)
