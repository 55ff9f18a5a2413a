"""What a task did: its requests, actions, recalls, facts and scores. Bodies are read when they are asked for."""

from functools import cached_property
from typing import Any

from ledger.chain.event import Event
from ledger.evidence.reading import Reader
from ledger.providers.encoding import decode_content
from ledger.providers.frames import header
from ledger.providers.messages import Message, reply_messages, request_messages
from ledger.state import accounting
from ledger.state import records as r
from ledger.state.entities import Call, Entry
from ledger.state.memory import Memory
from ledger.state.protocol import Protocol
from ledger.state.revision import Revision
from ledger.values import from_tree, loads
from ledger.values.tree import malformed
from ledger.views.items import JobItem, job_items


def error_text(error: r.Raised | None) -> str | None:
    if error is None:
        return None
    name = error.type.rpartition(":")[2]
    return f"{name}: {error.text}" if error.text else name


class Source:
    """The revision that steps are read from. The ledger is checked at the first use."""

    def __init__(self, reader: Reader, name: str | None = None) -> None:
        self.reader, self.name = reader, reader.resolve(name)

    @cached_property
    def state(self) -> Revision:
        """The revision, with all of its events folded in."""
        return self.reader.revision(self.name)

    @property
    def protocol(self) -> Protocol:
        return self.state.protocol

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.state)


class Step:
    """One thing that a study did. `seq` is its event."""

    def __init__(self, view: Source, seq: int, task: int | None) -> None:
        self._view, self.seq, self._task = view, seq, task

    def _ending(self, call: Call) -> tuple[r.Ending, bytes] | None:
        """None if the call has no ending yet, or if that is hidden."""
        event = None if call.end is None else self._view.reader.event(call.end)
        if event is None or event.data is None:
            return None
        return r.read(r.Return if event.kind == "return" else r.Failure, event.data), event.payload

    def _event(self) -> Event:
        return self._view.reader.event(self.seq)


class Request(Step):
    """One attempt at an HTTP request. Usage, seconds and cost are None where they aren't known.

    `state` is how it ended: returned, unsent, ambiguous, quarantined, late, or not yet (pending, held).
    `status` is the HTTP status, and `answered` is whether the study got its answer.
    """

    def __init__(self, view: Source, call: Call) -> None:
        super().__init__(view, call.seq, call.task)
        self.call = call
        self.model, self.format, self.status = view.state.jobs.model_of(call), call.format, call.status
        self.state, self.answered = call.state, call.ok and call.state == "returned"
        self.input_tokens, self.output_tokens = call.usage.input_tokens, call.usage.output_tokens
        self.cached_tokens = call.usage.cached_tokens
        self.seconds = None if call.end is None else call.microseconds / accounting.MICRO
        self.retry_of = call.retry_of.seq if call.retry_of else None
        self.reused = call.reused is not None

    @property
    def standalone_usd(self) -> float | None:
        """What it would have cost with no reuse."""
        return accounting.standalone_cost(self.call, self._view.protocol)

    @property
    def cost_usd(self) -> float | None:
        """What was paid for it."""
        return 0.0 if self.reused else self.standalone_usd

    @property
    def lower_bound(self) -> bool:
        """May it have cost more than its figures say?"""
        return accounting.is_partial(self.call) or self.call.job == "open" or self.standalone_usd is None

    @property
    def rates(self) -> dict[str, float]:
        """The rates that it was priced at. Empty if its cost is unknown, or the provider's own figure."""
        ending = self._ending(self.call)
        charge = ending[0].charge if ending and isinstance(ending[0], r.Return) else None
        return dict(charge.rates) if charge else {}

    @cached_property
    def items(self) -> list[JobItem]:
        """If it fetched the results of a batch or a background response, each of that job's requests."""
        return job_items(self._view.reader, self._view.state, self.call)

    @cached_property
    def intent(self) -> r.Intent:
        return r.read(r.Intent, self._event().data or b"")

    @property
    def method(self) -> str:
        return self.intent.method

    @property
    def url(self) -> str:
        return self.intent.url

    @property
    def metadata(self) -> list[r.Metadata]:
        """The lookups that attestation made."""
        return list(self.call.lookups or ())

    @property
    def hidden(self) -> bool:
        """Its reply isn't attested, and no `--unblind` was recorded."""
        return self.call.end in self._view.reader.hidden(self._view.name)

    @property
    def body(self) -> bytes:
        """The request's body, as it was sent."""
        return self._event().payload

    @property
    def reply_body(self) -> bytes | None:
        """The part of the reply that arrived, decompressed. None if nothing arrived, or if it is hidden."""
        ending = self._ending(self.call)
        if ending is None or ending[0].status is None:
            return None
        return decode_content(ending[1], content_encoding(ending[0].headers))

    @property
    def messages(self) -> list[Message]:
        if self.items:
            return [message for item in self.items for message in item.named(item.messages)]
        return request_messages(self.format, decode_content(self.body, self.intent.headers.get("content-encoding", "")))

    @property
    def reply(self) -> list[Message]:
        if self.items:
            return [message for item in self.items for message in item.named(item.reply)]
        body = self.reply_body
        return [] if body is None else reply_messages(self.format, (), body)

    @property
    def error(self) -> str | None:
        ending = self._ending(self.call)
        return None if ending is None else error_text(ending[0].error)

    def __repr__(self) -> str:
        return f"<request {self.seq}: {self.state}>"


def content_encoding(headers: list[tuple[str, str]]) -> str:
    return header([(name.lower(), value) for name, value in headers], "content-encoding")


class Action(Step):
    """An action that ran or was rejected. One that was submitted again got the result of `resubmission_of`."""

    def __init__(self, view: Source, source: Call | Entry) -> None:
        super().__init__(view, source.seq, source.task)
        record = source.record if isinstance(source, Entry) else None
        self._rejection = record if isinstance(record, r.Rejection) else None
        self.rejected = self._rejection is not None
        self.resubmission_of = source.ref if isinstance(source, Entry) and not self.rejected else None
        self.call = source if isinstance(source, Call) else view.state.calls.get(self.resubmission_of or 0)
        self.name: str = getattr(record or source, "action", "")
        self.accepted = self.call is not None and self.call.ok and self.call.state == "returned"
        self.state = self.call.state if self.call else "rejected"

    @property
    def args(self) -> dict[str, Any]:
        arguments = loads(self._event().payload)
        if not isinstance(arguments, dict) or not all(isinstance(name, str) for name in arguments):
            raise malformed("an action's arguments have no names")
        return arguments

    @property
    def result(self) -> Any:
        ending = self._ending(self.call) if self.call and self.accepted else None
        return None if ending is None else loads(ending[1])

    @property
    def error(self) -> str | None:
        """The check's message, or what the body raised."""
        if self._rejection is not None:
            return self._rejection.message
        ending = self._ending(self.call) if self.call else None
        return None if ending is None else error_text(ending[0].error)

    def __repr__(self) -> str:
        return f"<action {self.seq}: {self.name}>"


class Recall(Step):
    def __init__(self, view: Source, entry: Entry, record: r.Recall) -> None:
        super().__init__(view, entry.seq, entry.task)
        self.name, self.label_trees = record.action, record.labels

    @property
    def labels(self) -> dict[str, Any]:
        return {name: from_tree(tree) for name, tree in self.label_trees.items()}

    @property
    def results(self) -> list[int]:
        """The seqs of the actions that it returned, rebuilt from the events before it."""
        return [call.seq for call in self._view.memory.recall(self.name, self.label_trees, self.seq)]

    def __repr__(self) -> str:
        return f"<recall {self.seq}: {self.name}>"


class Value(Step):
    """A fact or a score."""

    def __init__(self, view: Source, entry: Entry, record: r.Fact | r.Score) -> None:
        super().__init__(view, entry.seq, entry.task)
        self.name, self.tree = record.name, record.value

    @property
    def value(self) -> Any:
        return from_tree(self.tree)

    def __repr__(self) -> str:
        return f"<{self.name} at {self.seq}: {self.value!r:.60}>"
