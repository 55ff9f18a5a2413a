"""The runner's dealings with Dask. They happen in threads, so that the session never waits for the network."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import msgspec
from distributed import Queue

from ledger.credentials import PLACEHOLDER, sdk_setting
from ledger.files.project import Project
from ledger.runner.cluster import channel
from ledger.runner.cluster.channel import Down, Invitation, Up, queue_name
from ledger.runner.cluster.worker import build, run_cell, wait_until_gone
from ledger.runner.session import Recording
from ledger.wire.config import Config
from ledger.wire.replies import AnyReply

_DROPPED = "The Dask scheduler was lost, or it cancelled the cells."
_OF_THE_MACHINE = re.compile(r"PATH|HOME|USER|PWD|TMP(DIR)?|(PYTHON|LD_|DYLD_|CUDA_|DASK_|SEALS_|SEALTRAIL_).*")


class Ended(msgspec.Struct):
    """A Dask task that ended, for a cell or else for the study's import. `lost`: the whole cluster did."""

    cell: int | None
    problem: str | None
    lost: bool = False


class DaskClient:
    def __init__(self, client: Any, project: Project, recording: Recording, wake: Callable[[], None]) -> None:
        self._client, self._token = client, os.urandom(16).hex()
        code = b"".join((project.root / name).read_bytes() for name in project.sources if name.endswith(".py"))
        self._named = {name.decode() for name in re.findall(rb"""["'](\w+)["']""", code)}
        self._secrets = recording.secrets
        environment = self.for_workers({**os.environ, **recording.files.workspace.variables})
        self._invitation = channel.encode(_invitation(self._token, environment, recording))
        self.inbox: deque[Up | Ended] = deque()
        self._wake = wake
        self._up: Any = Queue(queue_name(self._token), client)  # type: ignore[no-untyped-call]
        self._outboxes: dict[str, tuple[SimpleQueue[tuple[int, AnyReply] | None], threading.Thread]] = {}
        self._futures: dict[int | str, Any] = {}
        self._submitter = ThreadPoolExecutor(1)
        self._closed = self._lost = False
        self.workers: set[str] = set()
        self.departed: set[str] = set()
        """Addresses, as the scheduler told them a moment ago."""
        threading.Thread(target=self._listen, daemon=True).start()

    def for_workers(self, variables: Mapping[str, str | None]) -> dict[str, str]:
        """The SDKs' settings and the variables that the sources name, but never a secret."""
        return {
            name: value
            for name, value in variables.items()
            if value is not None and (sdk_setting(name) or name in self._named) and not _OF_THE_MACHINE.fullmatch(name)
            if PLACEHOLDER not in self._secrets.variable(name, value)
        }

    def _arrive(self, item: Up | Ended) -> None:
        self.inbox.append(item)
        self._wake()

    def _listen(self) -> None:
        while not self._closed:
            try:
                data = self._up.get(timeout=channel.HEARTBEAT_S)
            except TimeoutError:
                continue
            except Exception as error:
                self._lost = True
                self._arrive(Ended(None, f"The Dask scheduler was lost ({type(error).__name__}).", lost=True))
                return
            with suppress(msgspec.DecodeError, TypeError):
                self._arrive(channel.decode_up(data))

    def warm_up(self) -> int:
        """Has each worker import the study. Returns how many will answer."""
        workers = self.workers = set(self._client.nthreads())
        for worker in workers:
            key = f"import-{os.urandom(8).hex()}"
            future = self._client.submit(run_cell, self._invitation, None, key=key, workers=[worker])
            self._watch(worker, None, future)
        threading.Thread(target=self._follow_workers, daemon=True).start()
        return len(workers)

    def _follow_workers(self) -> None:
        with suppress(Exception):  # the listener reports a lost scheduler
            while not self._closed:
                present = set(self._client.nthreads())
                self.workers, self.departed = present, (self.departed | self.workers) - present
                for worker in self.departed:
                    if future := self._futures.pop(worker, None):  # Dask would keep its import until it came back
                        future.cancel()
                        self._arrive(Ended(None, None))
                time.sleep(channel.HEARTBEAT_S / 2)

    def submit(self, cells: list[int]) -> None:
        def in_background() -> None:
            try:
                keys = [f"cell-{cell}-{os.urandom(8).hex()}" for cell in cells]
                futures = self._client.map(run_cell, [self._invitation] * len(cells), cells, key=keys)
            except Exception:
                self._arrive(Ended(None, _DROPPED))
                return
            for cell, future in zip(cells, futures, strict=True):
                self._watch(cell, cell, future)

        if cells:
            self._submitter.submit(in_background)

    def _watch(self, name: int | str, cell: int | None, future: Any) -> None:
        def ended(future: Any) -> None:
            problem = None if future.status == "finished" else _DROPPED
            if future.status == "error":
                with suppress(BaseException):
                    problem = str(future.exception())
            if self._futures.pop(name, None):  # so that Dask never computes it again for a lost result
                self._arrive(Ended(cell, problem))

        self._futures[name] = future
        future.add_done_callback(ended)

    def open(self, name: str) -> None:
        outbox: SimpleQueue[tuple[int, AnyReply] | None] = SimpleQueue()
        thread = threading.Thread(target=self._carry, args=(name, outbox), daemon=True)
        self._outboxes[name] = outbox, thread
        thread.start()

    def send(self, name: str, connection: int, reply: AnyReply) -> None:
        self._outboxes[name][0].put((connection, reply))

    def _carry(self, name: str, outbox: SimpleQueue[tuple[int, AnyReply] | None]) -> None:
        with suppress(Exception):  # the listener reports a lost scheduler
            queue: Any = Queue(queue_name(self._token, name), self._client)  # type: ignore[no-untyped-call]
            last = False
            while not last:
                items = []
                with suppress(Empty):
                    items.append(outbox.get(timeout=channel.HEARTBEAT_S))
                    while True:
                        items.append(outbox.get_nowait())
                last = None in items
                queue.put(channel.encode(Down([item for item in items if item is not None], last)))

    def close(self) -> None:
        self._closed = True
        self._submitter.shutdown(wait=not self._lost, cancel_futures=True)
        for outbox, _ in self._outboxes.values():
            outbox.put(None)
        if not self._lost:
            thread = threading.Thread(target=self._clean_up, daemon=True)
            thread.start()
            thread.join(5)  # a paused worker cleans up when it wakes

    def _clean_up(self) -> None:
        with suppress(Exception):
            self._client.cancel(list(self._futures.values()))
            for _, thread in self._outboxes.values():
                thread.join()
            self._client.run(_joining(self._token), on_error="ignore")
            for name in ("runner", *self._outboxes):
                queue: Any = Queue(queue_name(self._token, name), self._client)  # type: ignore[no-untyped-call]
                for _ in range(3 + len(self._outboxes) * (name == "runner")):  # also the holds of dead workers
                    queue.close()


def _joining(token: str) -> Callable[[], Any]:
    async def join() -> None:
        import asyncio

        await asyncio.to_thread(wait_until_gone, token)

    return join


def _invitation(token: str, environment: dict[str, str], recording: Recording) -> Invitation:
    revision = recording.journal.revision
    registered = revision.registration
    environment |= {
        "PYTHONHASHSEED": registered.hash_seed,
        **({"TZ": registered.timezone} if registered.timezone else {}),
    }
    config = Config(
        root="",
        project=registered.project,
        seed=registered.seed,
        history=True,
        attested=bool(revision.protocol.attest),
        guard="ledger.tap.cluster.mirror:install",
        environment={name: value for name, value in recording.files.workspace.variables.items() if value is None},
    )
    return Invitation(token, build(), registered.command, config, environment, registered.python_path)
