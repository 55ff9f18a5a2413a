"""Batches in the formats of OpenAI, Anthropic and Gemini, and OpenAI's background responses.

A job runs for a set number of polls. Every reply comes from `completions.complete`, as a plain chat's does.
"""

import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from email import message_from_bytes
from itertools import count
from typing import Any

from samples.simulated_provider.completions import Json, Refusal, complete


@dataclass
class Answer:
    body: Json | bytes
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Job:
    results: list[Json]
    in_file: bool = True
    polls: int = 0


class Jobs:
    """`polls_needed` gives how many polls find a job still running. `charge` is told of each completion."""

    def __init__(self, origin: str, polls_needed: Callable[[], int], charge: Callable[[Json, bool], None]) -> None:
        self._origin, self._polls_needed, self._charge = origin, polls_needed, charge
        self._files: dict[str, bytes] = {}
        self._jobs: dict[str, Job] = {}
        self._numbers = count(1)
        self._lock = threading.Lock()
        self.submitted = self.polls = 0
        self._routes: list[tuple[str, Callable[..., Any]]] = [
            (r"POST /v1/files", self._upload_form),
            (r"POST /v1/batches", self._submit_openai),
            (r"GET /v1/batches/(batch_\w+)", self._poll_openai),
            (r"GET /v1/files/([\w-]+)/content", self._download),
            (r"POST /v1/responses", self._submit_response),
            (r"GET /v1/responses/(\w+)", self._poll_response),
            (r"POST /v1/messages/batches", self._submit_anthropic),
            (r"GET /v1/messages/batches/(\w+)", self._poll_anthropic),
            (r"GET /v1/messages/batches/(\w+)/results", self._download),
            (r"POST /upload/\w+/files\?upload_id=(\w+)", self._upload_whole),
            (r"POST /upload/\w+/files", self._begin_upload),
            (r"POST /\w+/models/(.+):batchGenerateContent", self._submit_gemini),
            (r"GET /\w+/batches/(\w+)", self._poll_gemini),
            (r"GET /\w+/files/([\w-]+):download\?alt=media", self._download),
        ]

    def answer(self, method: str, target: str, body: bytes) -> Answer:
        for pattern, route in self._routes:
            if found := re.fullmatch(pattern, f"{method} {target}"):
                with self._lock:
                    try:
                        reply = route(*found.groups(), *([body] if method == "POST" else []))
                    except (KeyError, TypeError, ValueError) as error:
                        raise Refusal(400, f"The request is malformed: {error!r}") from error
                return reply if isinstance(reply, Answer) else Answer(reply)
        raise Refusal(404, f"There is no route {target.partition('?')[0]}.")

    def forget(self) -> None:
        """As a provider does after some weeks."""
        self._files.clear()
        self._jobs.clear()

    # What all formats share

    def _complete(
        self, model: str, turns: list[Json], cap: int | None, batch: bool = True
    ) -> tuple[Json, str, int, int]:
        """The chat completion, its text, and its tokens in and out."""
        request = {"model": model, "messages": turns, "max_tokens": cap}
        completion = complete(request, f"gen-simulated-job-{next(self._numbers)}", routed=False)
        self._charge(completion, batch)
        usage, text = completion["usage"], completion["choices"][0]["message"]["content"]
        return completion, text, usage["prompt_tokens"], usage["completion_tokens"]

    def _begin(self, prefix: str, job: Job) -> str:
        self.submitted += 1
        self._jobs[job_id := f"{prefix}{next(self._numbers)}"] = job
        self._files[job_id] = "".join(f"{json.dumps(result)}\n" for result in reversed(job.results)).encode()
        return job_id

    def _poll(self, job_id: str) -> bool:
        """Is it done?"""
        if job_id not in self._jobs:
            raise Refusal(404, f"There is no job {job_id}.")
        self.polls += 1
        self._jobs[job_id].polls += 1
        return self._jobs[job_id].polls > self._polls_needed()

    def _download(self, name: str) -> bytes:
        if (content := self._files.get(name.removeprefix("out-"))) is None:
            raise Refusal(404, f"There is no file {name}.")
        return content

    def _lines(self, name: str) -> list[Json]:
        return [json.loads(line) for line in self._download(name).splitlines() if line.strip()]

    # OpenAI

    def _upload_form(self, body: bytes) -> Json:
        boundary = body[2 : body.index(b"\r\n")]
        form: Any = message_from_bytes(b'Content-Type: multipart/form-data; boundary="%b"\r\n\r\n%b' % (boundary, body))
        content = next(part for part in form.get_payload() if part.get_filename()).get_payload(decode=True)
        self._files[file_id := f"file-{next(self._numbers)}"] = content
        described = {"bytes": len(content), "created_at": 0, "filename": "batch.jsonl", "status": "processed"}
        return {"id": file_id, "object": "file", "purpose": "batch", **described}

    def _submit_openai(self, body: bytes) -> Json:
        results = []
        for line in self._lines(json.loads(body)["input_file_id"]):
            chat = line["body"]
            cap = chat.get("max_completion_tokens") or chat.get("max_tokens")
            response = {"status_code": 200, "body": self._complete(chat["model"], chat["messages"], cap)[0]}
            results.append({"custom_id": line["custom_id"], "response": response, "error": None})
        return {"id": self._begin("batch_", Job(results)), "object": "batch", "status": "validating"}

    def _poll_openai(self, job_id: str) -> Json:
        if not self._poll(job_id):
            return {"id": job_id, "object": "batch", "status": "in_progress"}
        return {"id": job_id, "object": "batch", "status": "completed", "output_file_id": f"out-{job_id}"}

    def _submit_response(self, body: bytes) -> Json:
        request = json.loads(body)
        turns = [{"content": request["input"]}] if isinstance(request["input"], str) else request["input"]
        _, text, read, written = self._complete(request["model"], turns, request.get("max_output_tokens"), batch=False)
        head = {"object": "response", "model": request["model"], "background": bool(request.get("background"))}
        output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}]
        usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        running, done = {**head, "status": "queued", "output": []}, {**head, "status": "completed", "output": output}
        job_id = self._begin("resp_", Job([running if head["background"] else done, {**done, "usage": usage}]))
        return {"id": job_id, **self._jobs[job_id].results[not head["background"]]}

    def _poll_response(self, job_id: str) -> Json:
        done = self._poll(job_id)
        return {"id": job_id, **self._jobs[job_id].results[done]}

    # Anthropic

    def _submit_anthropic(self, body: bytes) -> Json:
        results = []
        for line in json.loads(body)["requests"]:
            params = line["params"]
            _, text, read, written = self._complete(params["model"], params["messages"], params["max_tokens"])
            message = {
                "type": "message",
                "role": "assistant",
                "model": params["model"],
                "content": [{"type": "text", "text": text}],
                "usage": {"input_tokens": read, "output_tokens": written, "service_tier": "batch"},
            }
            results.append({"custom_id": line["custom_id"], "result": {"type": "succeeded", "message": message}})
        job_id = self._begin("msgbatch_", Job(results))
        return {"id": job_id, "type": "message_batch", "processing_status": "in_progress"}

    def _poll_anthropic(self, job_id: str) -> Json:
        ended = {"processing_status": "ended", "results_url": f"{self._origin}/v1/messages/batches/{job_id}/results"}
        state = ended if self._poll(job_id) else {"processing_status": "in_progress"}
        return {"id": job_id, "type": "message_batch", **state}

    # Gemini

    def _begin_upload(self, body: bytes) -> Answer:
        return Answer({}, {"X-Goog-Upload-URL": f"{self._origin}/upload/v1beta/files?upload_id={next(self._numbers)}"})

    def _upload_whole(self, name: str, body: bytes) -> Answer:
        """The SDK sends a file of up to 8 MiB in one piece."""
        self._files[name] = body
        return Answer({"file": {"name": f"files/{name}"}}, {"X-Goog-Upload-Status": "final"})

    def _submit_gemini(self, model: str, body: bytes) -> Json:
        source, results = json.loads(body)["batch"]["inputConfig"], []
        in_file = "fileName" in source
        for line in (
            self._lines(source["fileName"].removeprefix("files/")) if in_file else source["requests"]["requests"]
        ):
            request = line["request"]
            turns = [{"content": turn["parts"][0]["text"]} for turn in request["contents"]]
            _, text, read, written = self._complete(
                model, turns, request.get("generationConfig", {}).get("maxOutputTokens")
            )
            response = {
                "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": read, "candidatesTokenCount": written},
                "modelVersion": model,
            }
            results.append({"response": response, **{key: line[key] for key in ("key", "metadata") if key in line}})
        return {
            "name": f"batches/{self._begin('b', Job(results, in_file))}",
            "metadata": {"state": "BATCH_STATE_PENDING"},
        }

    def _poll_gemini(self, job_id: str) -> Json:
        if not self._poll(job_id):
            return {"name": f"batches/{job_id}", "metadata": {"state": "BATCH_STATE_RUNNING"}}
        job = self._jobs[job_id]
        inline = {"inlinedResponses": {"inlinedResponses": job.results}}
        output = {"responsesFile": f"files/out-{job_id}"} if job.in_file else inline
        return {
            "name": f"batches/{job_id}",
            "metadata": {"state": "BATCH_STATE_SUCCEEDED", "output": output},
            "done": True,
        }
