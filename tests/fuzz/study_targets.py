"""Targets for what a study hands over: command lines, names of databases, batches, and time stamps."""

import functools
import tempfile
from contextlib import suppress
from pathlib import Path

from ledger.providers import jobs, read
from ledger.runner.programs import chosen
from ledger.state import records
from ledger.watch.databases import database_file
from ledger.wire.commands import Command
from ledger.wire.programs import Change, Outcome
from seals import stamps
from seals.errors import Unusable
from tests.spec.notation import compact
from tests.support import histories
from tests.support.stamp_service import StampService

_VERDICTS = [name for name, each in vars(Command).items() if isinstance(each, property)]


def command(data):
    """As a program's words, as a shell's script, as the reply that chose it, and as its recorded outcome."""
    text = data.decode(errors="surrogateescape")
    for words in (text.split(" "), ["bash", "-c", text]):
        parsed = Command(words)
        assert all(isinstance(getattr(parsed, name), bool) for name in _VERDICTS)
        parsed.matches(["aws *"])
        parsed.is_study(lambda path: path.endswith(".sh"))
        chosen.stands_in_reply(words, [chosen.searchable(text)])
    with suppress(Unusable):
        Outcome.decode(data)


def _command_seeds():
    outcome = Outcome(0, streams=[(1, "text"), (2, b"\xff")], reads={"a": "b"}, changes=[Change("a", link="b")])
    return [
        b"cd a && A=1 timeout 10s python -u 'b c.py' 2>&1 | tee $(date +%s).log; if true; then ./all.sh; fi",
        b'cat <<EOF\n"open\nEOF\ngcloud auth print-access-token `git rev-parse HEAD` > /dev/null',
        b'Run {"command": ["sh", "-c", "ls -la \\"$HOME\\""]} now',
        outcome.encode(),
    ]


def database_name(data):
    """SQLite is to report a bad name, so reading it never raises, and gives a path that can be looked up."""
    if (found := database_file(data.decode(errors="surrogateescape"))) is not None:
        assert found[0] and (b"\0" in data or "\0" not in found[0])


def _database_seeds():
    return [b"a/b.db", b":memory:", b"file:a%20b%00c.db?mode=ro&cache=shared#x", b"file://[/a?mode=memory"]


def job(data):
    """As an upload, a submission, a status and a file of results. What is read can be stored."""
    text = data.decode("latin-1")
    for method in ("GET", "POST"):
        jobs.format_of(method, f"https://a.test/{text[:200]}", data)
    jobs.results_name(f"https://{text[:200]}")
    jobs.background_format(f"https://{text[:200]}")
    assert all(isinstance(each, str | None) for each in (jobs.uploaded_id(data), jobs.input_file(data)))
    for url in ("https://a.test/v1/batches", "https://a.test/v1beta/models/m:batchGenerateContent"):
        for request in jobs.requests(url, data, jobs.uploaded_content(data)) or ():
            read.read_request("POST", request.url, request.body)
    status, results = jobs.read_status(data) or (None, [])
    for result in (*results, *jobs.read_results(data)):
        reading = read.read_reply(result.format, result.status, [], result.body)
        record = records.Return(usage=reading.usage, model=reading.model, job=status)
        assert records.decode("return", records.encode(record)) == record


def _job_seeds():
    asked = {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": "hi"}]}
    usage = {"prompt_tokens": 3, "completion_tokens": 1}
    line = compact({"custom_id": "a", "url": "/v1/chat/completions", "body": asked})
    inlined = {"inlinedResponses": {"inlinedResponses": [{"response": {"usageMetadata": {"promptTokenCount": 3}}}]}}
    documents = [
        {"input_file_id": "f", "requests": [{"custom_id": "a", "params": asked}]},
        {"batch": {"inputConfig": {"requests": {"requests": [{"request": asked, "metadata": {"key": "a"}}]}}}},
        {"id": "b", "object": "batch", "status": "completed", "output_file_id": "f"},
        {"id": "b", "processing_status": "ended"},
        {"name": "batches/b", "metadata": {"state": "BATCH_STATE_SUCCEEDED", "output": inlined}},
        {"custom_id": "a", "response": {"status_code": 200, "body": {"object": "chat", "usage": usage}}},
        {"custom_id": "a", "result": {"type": "succeeded", "message": {"usage": {"input_tokens": 3}}}},
    ]
    form = b'--x\r\nname="purpose"\r\n\r\nbatch\r\n--x\r\nname="file"\r\n\r\n%b\n%b\r\n--x--' % (line, line)
    return [*map(compact, documents), form, b"a.test/v1/files/f/content", b"a.test/v1/responses/r"]


@functools.cache
def _stamped():
    """A folder with a seal, its good stamp, and the service's root."""
    folder = tempfile.TemporaryDirectory()
    seal = Path(folder.name, "seal.json")
    seal.write_bytes(histories.AUTHOR.envelope(histories.statement({}, {})))
    with StampService(folder.name) as service:
        time = stamps.stamp(seal, service.url).time
    return folder, seal, stamps.stamp_path(seal).read_bytes(), service.root, time


def stamp(data):
    """A stamp is a finding, or else it is trusted and gives the time that the service signed."""
    _, seal, _, root, time = _stamped()
    stamps.stamp_path(seal).write_bytes(data)
    accepted, findings = stamps.check_stamps([seal], [root])
    assert findings or [(each.trusted, each.time) for each in accepted] == [(True, time)]


TARGETS = {
    "command": (command, _command_seeds),
    "database_name": (database_name, _database_seeds),
    "job": (job, _job_seeds),
    "stamp": (stamp, lambda: [_stamped()[2]]),
}
