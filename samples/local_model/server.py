"""Run llama.cpp's server on loopback, and ask it what it has counted."""

import http.client
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from samples.local_model.install import FOLDER, MODEL, programs, weights
from seals.errors import Unusable

START_TIMEOUT_S = 120


@contextmanager
def serve(context_tokens: int = 4096) -> Iterator[str]:
    """Set up what is missing, start the server, and yield its OpenAI base URL. It stops on exit."""
    command = [str(programs() / "llama-server"), "--model", str(weights()), "--alias", MODEL]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(context_tokens)]
    # The server's prompt counter leaves out cached tokens, so it is a total only with the cache off.
    command += ["--parallel", "1", "--threads", "1", "--metrics", "--no-cache-prompt"]
    base_url = f"http://127.0.0.1:{port}/v1"
    FOLDER.mkdir(parents=True, exist_ok=True)
    log = FOLDER / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not is_up(base_url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise Unusable(f"llama-server did not start. See {log} for the cause.")
            time.sleep(0.1)
        yield base_url
    finally:
        server.kill()
        server.wait()


def environment(base_url: str) -> dict[str, str]:
    """The variables that point a study at the server."""
    return {"OPENAI_BASE_URL": base_url, "OPENAI_API_KEY": "not-checked-by-llama-server", "MODEL": MODEL}


def is_up(base_url: str) -> bool:
    try:
        return _get(base_url, "/health")[0] == 200
    except OSError:
        return False


def counted_tokens(base_url: str) -> dict[str, int]:
    """The server's own totals since it started, from its metrics and not from any reply."""
    lines = _get(base_url, "/metrics")[1].splitlines()
    metrics = dict(line.rsplit(" ", 1) for line in lines if line.startswith("llamacpp:"))
    return {
        "input_tokens": int(float(metrics["llamacpp:prompt_tokens_total"])),
        "output_tokens": int(float(metrics["llamacpp:tokens_predicted_total"])),
    }


def _get(base_url: str, path: str) -> tuple[int, str]:
    with closing(http.client.HTTPConnection(urlsplit(base_url).netloc, timeout=10)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
