"""The requests of a batch or a background response, each readable as a call of its own."""

from ledger.evidence.reading import Reader
from ledger.providers import jobs
from ledger.providers.messages import Message, reply_messages, request_messages
from ledger.providers.records import Item
from ledger.state import job_replies
from ledger.state import records as r
from ledger.state.entities import Call
from ledger.state.revision import Revision


class JobItem:
    """`name` is the id that the study gave the request. `body` is empty if no revision here submitted it."""

    seconds = None

    def __init__(self, item: Item, body: bytes, result: jobs.Result, reused: bool) -> None:
        self.name, self.model, self.answered = item.name, item.model, item.whole
        self.format, self.status, self.body, self.reply_body = result.format, result.status, body, result.body
        usage, charge = item.usage, item.charge
        self.input_tokens, self.output_tokens = usage.input_tokens, usage.output_tokens
        self.cached_tokens = usage.cached_tokens
        self.standalone_usd = None if charge is None else charge.usd
        self.cost_usd = 0.0 if reused else self.standalone_usd
        self.lower_bound = charge is None or charge.partial

    @property
    def messages(self) -> list[Message]:
        return request_messages(self.format, self.body)

    @property
    def reply(self) -> list[Message]:
        return reply_messages(self.format, (), self.reply_body)

    def named(self, messages: list[Message]) -> list[Message]:
        """For a list that holds the turns of several items."""
        return [Message(f"{each.role} ({self.name})", each.text) for each in messages] if self.name else messages

    def __repr__(self) -> str:
        return f"<item {self.name!r}>"


def job_items(reader: Reader, revision: Revision, fetch: Call, with_requests: bool = True) -> list[JobItem]:
    """In the order in which they were submitted. Empty unless the call was the first to fetch a job's results."""
    event = reader.event(fetch.end) if fetch.results and fetch.end else None
    if event is None or event.data is None or event.kind != "return":
        return []
    ending = r.read(r.Return, event.data)
    results = job_replies.results_in(fetch, job_replies.content_of(ending, event.payload))
    bodies = _submitted(reader, revision, revision.jobs.fetches[fetch.seq].job) if with_requests else {}
    places = {name: place for place, name in enumerate(bodies)}
    pairs = zip(ending.job.items if ending.job else (), results, strict=False)
    items = [JobItem(item, bodies.get(item.name, b""), result, fetch.reused is not None) for item, result in pairs]
    return sorted(items, key=lambda item: places.get(item.name, 0))


def _submitted(reader: Reader, revision: Revision, job: str) -> dict[str, bytes]:
    """The bodies of the job's requests, by name. One script may submit a batch, and a later one fetch it."""
    earlier = reader.names[: reader.names.index(revision.name) + 1]
    owner = next((each for each in map(reader.revision, reversed(earlier)) if job in each.jobs.started), None)
    if owner is None:
        return {}
    starter = owner.jobs.started[job]
    body = reader.event(starter.seq).payload
    if starter.format != jobs.SUBMISSION:
        return {"": body}
    requests = jobs.requests(starter.url, body, job_replies.input_of(owner, reader.store.data, body))
    return {request.name: request.body for request in requests or ()}
