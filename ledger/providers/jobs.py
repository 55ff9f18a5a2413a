"""Batches and background responses: the requests that start, follow and fetch one, and what their bodies hold."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct, field

from ledger.providers.frames import parse
from ledger.providers.records import Job, count, dig, name
from ledger.providers.request import path_of

UPLOAD, SUBMISSION, STATUS, RESULTS = "upload", "batch", "job-status", "job-results"
FORMATS = (UPLOAD, SUBMISSION, STATUS, RESULTS)
"""The formats of these requests. One that starts a background response has its API's usual format."""

_GEMINI_SUBMISSION = re.compile(r"(.*/[^/]+):(batchGenerateContent|asyncBatchEmbedContent)$")
_RESULTS_PATH = re.compile(r"/(?:messages/batches/([^/]+)/results|files/([^/]+)/content|(files/[^/]+):download)$")
_STATUS_PATH = re.compile(r"/(batches|responses|interactions)/[^/]+$")
_FOR_A_BATCH = re.compile(rb'name="purpose"\r\n(?:[^\r\n]+\r\n)*\r\nbatch\r\n')
_FORM_FILE = re.compile(rb'name="file"[^\r\n]*\r\n(?:[^\r\n]+\r\n)*\r\n')
_NAMES_A_BATCH = re.compile(rb'"(?:input_file_id|input_files|custom_id)"')
_ENDED = ("completed", "failed", "expired", "cancelled", "succeeded")


class Request(Struct):
    """One request of a batch, with the URL that it would have had by itself."""

    name: str
    url: str
    body: bytes


class Result(Struct):
    """One reply of a job, as it would have come by itself."""

    name: str
    format: str
    status: int
    body: bytes


class _Kind(Struct):
    object: Any = None


class _Nested(Struct):
    status_code: Any = None
    type: Any = None
    body: Raw = Raw()
    message: Raw = Raw()
    error: Raw = Raw()


class _Line(Struct):
    """A request or a result, in any provider's words."""

    custom_id: Any = None
    key: Any = None
    metadata: Any = None
    url: Any = None
    body: Raw = Raw()
    params: Raw = Raw()
    request: Raw = Raw()
    response: Raw = Raw()
    result: _Nested | None = None
    error: Raw = Raw()
    status: Raw = Raw()

    def name(self, position: int) -> str:
        return name(self.custom_id or self.key or dig(self.metadata, "key")) or str(position)


class _Lines(Struct):
    requests: list[_Line] = []
    responses: list[_Line] = field(default_factory=list, name="inlinedResponses")


class _GeminiFiles(Struct, rename="camel"):
    file_name: Any = None
    requests: _Lines | None = None
    responses_file: Any = None
    inlined_responses: _Lines | None = None
    inlined_embed_content_responses: _Lines | None = None


class _GeminiBatch(Struct, rename="camel"):
    state: Any = None
    input_config: _GeminiFiles | None = None
    output: _GeminiFiles | None = None


class _Batch(Struct):
    """A submission or a status, in any provider's words."""

    id: Any = None
    name: Any = None
    object: Any = None
    input_file_id: Any = None
    requests: list[_Line] | None = None
    batch: _GeminiBatch | None = None
    status: Any = None
    processing_status: Any = None
    output_file_id: Any = None
    metadata: Raw = Raw()
    response: _GeminiFiles | None = None


def format_of(method: str, url: str, body: bytes) -> str | None:
    """The request's part in a job, if it may have one."""
    path = url.partition("?")[0].rstrip("/")
    if method == "GET":
        return RESULTS if _RESULTS_PATH.search(path_of(url)) else STATUS if _STATUS_PATH.search(path) else None
    if method != "POST":
        return None
    if path.endswith("/files"):
        return UPLOAD if "/upload/" in path or _FOR_A_BATCH.search(body) else None
    if path.endswith(("/batches", "/batch/jobs")):
        return SUBMISSION if _NAMES_A_BATCH.search(body) else None
    return SUBMISSION if path.endswith(("batchGenerateContent", "asyncBatchEmbedContent")) else None


def uploaded_id(reply: bytes) -> str | None:
    document = parse(reply, dict[str, Any])
    return name(dig(document, "id") or dig(document, "file", "name"))


def uploaded_content(body: bytes) -> bytes:
    """The file in a multipart form. Any other body is itself the file, or a piece of it."""
    if not body.startswith(b"--") or not (start := _FORM_FILE.search(body)):
        return body
    boundary = body[: body.find(b"\r\n")]
    return body[start.end() : body.find(b"\r\n" + boundary, start.end())]


def input_file(submission: bytes) -> str | None:
    """The id of the uploaded file that holds the batch's requests."""
    batch = parse(submission, _Batch) or _Batch()
    source = batch.batch and batch.batch.input_config
    return name(batch.input_file_id or (source and source.file_name))


def requests(url: str, submission: bytes, file: bytes | None) -> list[Request] | None:
    """The batch's requests, from its submission or else from its input file. None if they can't be read."""
    batch, path = parse(submission, _Batch) or _Batch(), path_of(url)
    source = batch.batch and batch.batch.input_config
    lines = batch.requests or (source.requests.requests if source and source.requests else None) or _lines(file or b"")
    if gemini := _GEMINI_SUBMISSION.search(path):
        path = f"{gemini[1]}:{'embedContent' if 'Embed' in gemini[2] else 'generateContent'}"
    base, found = path.removesuffix("/batches"), []
    for position, line in enumerate(lines):
        endpoint = f"/{line.url.lstrip('/').removeprefix('v1/')}" if isinstance(line.url, str) else ""
        found.append(Request(line.name(position), base + endpoint, bytes(line.body or line.params or line.request)))
    return found if found and all(request.body for request in found) else None


def _lines(content: bytes) -> list[_Line]:
    """None of them, unless every line is a JSON object."""
    lines = []
    for text in filter(bytes.strip, content.split(b"\n")):
        if (line := parse(text, _Line)) is None:
            return []
        lines.append(line)
    return lines


def read_status(reply: bytes) -> tuple[Job, list[Result]] | None:
    """A batch as its provider reports it, with the results if the report holds them."""
    batch = parse(reply, _Batch) or _Batch()
    if job_id := name(batch.id):
        if batch.processing_status:  # Anthropic
            return Job(job_id, "finished" if batch.processing_status == "ended" else "running"), []
        if batch.object != "batch":
            return None
        state, file, lines = batch.status, name(batch.output_file_id), []
    elif (job_id := name(batch.name)) and job_id.startswith("batches/"):
        gemini = parse(bytes(batch.metadata), _GeminiBatch) or _GeminiBatch()
        output = gemini.output or batch.response or _GeminiFiles()
        state, file = str(gemini.state).rpartition("_")[2].lower(), name(output.responses_file)
        lines = (output.inlined_responses or output.inlined_embed_content_responses or _Lines()).responses
    else:
        return None
    if state not in _ENDED:
        return Job(job_id, "running"), []
    return Job(job_id, "finished" if file else "settled", file), list(_results(lines))


def results_name(url: str) -> str:
    """The id of the file, or of the batch, whose results the URL fetches."""
    found = _RESULTS_PATH.search(path_of(url))
    return next(filter(None, found.groups())) if found else ""


def background_format(url: str) -> str | None:
    """The format of the response that the URL retrieves. None for a batch."""
    found = _STATUS_PATH.search(path_of(url))
    return found[1] if found and found[1] != "batches" else None


def read_results(content: bytes) -> list[Result]:
    """Empty if the file holds something else."""
    return list(_results(_lines(content)))


def _results(lines: list[_Line]) -> Iterator[Result]:
    for position, line in enumerate(lines):
        item, response = line.name(position), bytes(line.response)
        error = next((bytes(each) for each in (line.error, line.status) if bytes(each).startswith(b"{")), None)
        if line.result is not None and line.custom_id:
            if line.result.type == "succeeded":
                yield Result(item, "anthropic", 200, bytes(line.result.message))
            else:
                yield Result(item, "anthropic", 400, bytes(line.result.error))
        elif error:
            yield Result(item, "chat", 400, b'{"error":%b}' % error)
        elif line.custom_id and (nested := parse(response, _Nested)) and nested.body:
            body = bytes(nested.body)
            yield Result(item, _openai_format(body), count(nested.status_code) or 200, body)
        elif b'"usageMetadata"' in response or b'"embedding"' in response:
            yield Result(item, "embeddings" if b'"embedding"' in response[:40] else "gemini", 200, response)


def _openai_format(body: bytes) -> str:
    kind = (parse(body, _Kind) or _Kind()).object
    return "responses" if kind == "response" else "embeddings" if kind == "list" else "chat"
