"""The part of the fold that follows a batch or a background response from its submission to its results."""

from msgspec import Struct

from ledger.providers.records import Job
from ledger.state.entities import Call


class Fetch(Struct):
    """The first fetch of a job's results. `name` tells them from any others, and `model` is None if they mix models."""

    job: str
    name: str
    model: str | None
    answered: int


class Jobs:
    """A job holds its reservation while it is open. The first fetch of its results counts them, and no later one."""

    def __init__(self) -> None:
        self.started: dict[str, Call] = {}
        """By a job's id, the call that started it."""
        self.settled: set[str] = set()
        self.fetches: dict[int, Fetch] = {}
        """By the seq of the call."""
        self.by_file: dict[str, str] = {}
        """By the file that holds a job's results, the job's id."""
        self.uploads: dict[str, list[int]] = {}
        """By a file's id, the intents that uploaded it."""
        self._listed: dict[str, int] = {}
        self._pieces: dict[str, list[int]] = {}

    def model_of(self, call: Call) -> str | None:
        """The model that the call asked for, or whose results it fetched."""
        return self.fetches[call.seq].model if call.results else call.model

    def unanswered(self) -> int:
        """How many requests of the settled jobs failed, expired or were cancelled."""
        asked = 0
        for job, listed in self._listed.items():
            reserved = self.started[job].reserved if job in self.started else None
            asked += max(listed, (reserved and reserved.calls) or 0)  # OpenAI lists the failures in another file
        return max(0, asked - sum(fetch.answered for fetch in self.fetches.values()))

    def note_upload(self, call: Call, file_id: str | None) -> None:
        """A resumable upload sends its pieces to one URL, and only the last gets the file's id."""
        pieces = self._pieces.setdefault(call.url, []) if "upload_id=" in call.url else []
        pieces.append(call.seq)
        if file_id is not None:
            self.uploads[file_id] = pieces

    def note(self, call: Call, job: Job) -> Call | None:
        """Takes in what the call's return says of a job. Gives the call whose reservation that releases, if any."""
        if job.file is not None:
            self.by_file[job.file] = job.id
        starter = self.started.get(job.id)
        starter = starter if starter and starter.job == "open" else None
        if call.safe:
            call.job = job.state
        elif job.state != "settled" and starter is None:
            call.job, self.started[job.id] = "open", call
        if job.state != "settled":
            return None
        name = job.file or job.id
        if call.safe and name not in self.settled:
            models = {item.model for item in job.items if item.whole}
            call.results, answered = len(job.items), sum(item.whole for item in job.items)
            self._listed[job.id] = max(call.results, self._listed.get(job.id, 0))
            self.fetches[call.seq] = Fetch(job.id, name, models.pop() if len(models) == 1 else None, answered)
        self.settled.add(name)
        return starter
