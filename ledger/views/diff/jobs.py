"""Batches and background responses are compared request by request. Their ids, files and polls are no difference."""

from operator import attrgetter

from ledger.providers.jobs import SUBMISSION, UPLOAD
from ledger.state.entities import Call, Task
from ledger.views.changes import changed_words, describe_change, short
from ledger.views.diff.examples import Tally
from ledger.views.diff.pairing import matched
from ledger.views.diff.replies import said_in
from ledger.views.diff.result import Diff, counted
from ledger.views.diff.sides import Side
from ledger.views.items import JobItem, job_items


class Jobs:
    def __init__(self, left: Side, right: Side) -> None:
        self._left, self._right = left, right
        self._edited, self._replies, self._removed, self._added = Tally(), Tally(), Tally(), Tally()

    def compare(self, task: Task, old: list[Call], new: list[Call]) -> tuple[list[Call], list[Call]]:
        """Compares the results that the calls fetched, and gives back the calls that are left to compare."""
        was, now = _items(self._left, old), _items(self._right, new)
        same, was, now = matched(was, now, attrgetter("name", "body", "model"))
        edited, was, now = matched(was, now, attrgetter("name"))
        self._replies.compared += len(same)
        for a, b in same:
            if said_in(a.reply_body) != said_in(b.reply_body) and self._replies.add():
                self._replies.example(task, _named(a, _change_of_reply(a, b)))
        for a, b in edited:
            if self._edited.add():
                change = describe_change(a.body, b.body) if a.body != b.body else f"{a.model} became {b.model}"
                self._edited.example(task, _named(a, change))
        for tally, alone in ((self._removed, was), (self._added, now)):
            for item in alone:
                if tally.add():
                    tally.example(task, short(item.name))
        return _others(self._left, old), _others(self._right, new)

    def report(self, diff: Diff) -> None:
        self._edited.report(diff, "requests", "job", f"{counted(self._edited.count, 'request')} of a job changed")
        for side, change, tally in ((self._left, "removed", self._removed), (self._right, "added", self._added)):
            tally.report(diff, "requests", change, f"{counted(tally.count, 'request')} of a job only in {side.name}")
        share = f"{self._replies.count:,} of {counted(self._replies.compared, 'identical request')}"
        self._replies.report(diff, "requests", "reply", f"{share} of a job got a different reply")


def _items(side: Side, calls: list[Call]) -> list[JobItem]:
    return [item for call in calls if call.results for item in job_items(side.reader, side.revision, call)]


def _others(side: Side, calls: list[Call]) -> list[Call]:
    """The upload and the submission of a batch stay, unless every batch of the revision had its results fetched."""
    jobs = side.revision.jobs
    if not jobs.started and not jobs.settled:
        return calls
    fetched = {fetch.job for fetch in jobs.fetches.values()}
    covered = (UPLOAD, SUBMISSION) if jobs.started.keys() <= fetched else ()
    return [call for call in calls if not (call.safe and call.job) and not (call.ok and call.format in covered)]


def _change_of_reply(a: JobItem, b: JobItem) -> str:
    was, now = ("\n".join(message.text for message in item.reply) for item in (a, b))
    return changed_words(was, now) if was != now else describe_change(said_in(a.reply_body), said_in(b.reply_body))


def _named(item: JobItem, text: str) -> str:
    return f"{short(item.name)}: {text}" if item.name else text
