"""The process in which a cluster worker imports the study, and then runs one cell after another."""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from inspect import iscoroutinefunction
from types import ModuleType
from typing import Any

from ledger.exceptions import Stopped
from ledger.state.records import Worker
from ledger.tap import frames
from ledger.tap import recorder as recorders
from ledger.tap.cluster import mirror, shipping
from ledger.tap.cluster.reach import importable
from ledger.tap.position import MUTED, ROOT, Position, RunningTask, at
from ledger.tap.recorder import Recorder
from ledger.tap.round_trip import drive
from ledger.tap.study.cells import run_cell, seeded_apart
from ledger.values import from_tree
from ledger.versions import interpreter, packages, platform
from ledger.wire import messages as m
from ledger.wire.replies import Claimed, Job
from seals.errors import Unusable


def import_study(command: list[str]) -> set[str]:
    """Imports the study's script, and returns the names of its globals.

    It gets the name `__mp_main__`, as under multiprocessing, so that its `if __name__ == "__main__"` block is
    skipped.
    """
    module = ModuleType("__mp_main__")
    if command[0] == "-m":
        spec = importlib.util.find_spec(command[1])
        if spec is not None and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(f"{command[1]}.__main__")
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(f"No module named {command[1]!r}")
        module.__package__, path, command = spec.parent, spec.origin, [spec.origin, *command[2:]]
    else:
        path = os.path.abspath(command[0])
        sys.path[0] = os.path.dirname(path)
    module.__file__, sys.argv[:] = path, command
    code = importlib.machinery.SourceFileLoader(module.__name__, path).get_code(module.__name__)
    sys.modules["__main__"] = sys.modules[module.__name__] = module
    exec(code or "", vars(module))
    return set(vars(module))


def _sizes(names: Iterable[str]) -> dict[str, int]:
    script = vars(sys.modules["__main__"])
    return {name: len(script[name]) for name in names if isinstance(script.get(name), list | dict | set)}


class Cells:
    def __init__(self, recorder: Recorder, imported: set[str]) -> None:
        self._recorder, self._imported = recorder, imported
        self._function: Callable[..., Any] = print
        self._loop: Any = None
        self._sizes: dict[str, int] = {}
        """The size of each list, dict or set that came from the runner as a global, to notice a
        cell that changes it.
        """

    def run(self, task_id: int) -> None:
        recorder = self._recorder
        position = Position(RunningTask(task_id, ROOT))
        claim = recorder.ask(m.Claim(), position)
        if not isinstance(claim, Claimed):
            return
        trees = [claim.own_labels, claim.labels]
        labels, position.task.labels = shipping.relocated(trees, recorder.config.project, recorder.config.root)
        if claim.job is not None:
            self._begin_map(claim.job)
        cell = {name: from_tree(tree, classes=True) for name, tree in labels.items()}
        blocking = not iscoroutinefunction(self._function)
        with seeded_apart(position) if claim.apart else nullcontext():
            running = run_cell(self._function, cell, position, blocking=blocking)
            outcome = drive(running) if blocking else self._event_loop().run_until_complete(running)
        for name, size in _sizes(self._sizes).items():
            if size != self._sizes[name]:
                recorder.remark(
                    "warning", f"Cells change `{name}`, which stays on their workers. Return a value instead."
                )
        recorder.drain()
        for name, how, data in mirror.changes(recorder.config.root):
            # The runner knows neither this worker's keys nor its folder. In binary data, a path keeps its length.
            cleaned = recorder.secrets.scrub(data) if b"\0" in data else recorder.clean(data)
            recorder.send(m.Upload(path=name, change=how, data=cleaned), position)
        error = outcome.error and recorder.secrets.scrub_text(outcome.error)
        recorder.send(m.CellDone(error=error), position)

    def _begin_map(self, job: Job) -> None:
        config = self._recorder.config
        mirror.lay_out(config.root, job.listing)
        with at(MUTED):
            os.environ.update(shipping.relocated(job.variables, config.project, config.root))
            self._function, copies = shipping.unpack(job.function, self._imported, config.root)
        self._sizes = _sizes(copies)
        mirror.look(config.root)

    def _event_loop(self) -> Any:
        """The event loop that all cells share, because an async client made by the script stays bound to its first
        loop.
        """
        import asyncio

        self._loop = self._loop or asyncio.new_event_loop()
        return self._loop


def main(recorder: Recorder, command: list[str]) -> None:
    name, root = recorder.config.worker or "", recorder.config.root
    worker = Worker(name=name, python=interpreter(), platform=platform(), packages=packages())
    welcome = recorder.ask(m.Hello(worker=worker), MUTED)
    mirror.lay_out(root, welcome.listing)
    try:
        with at(Position(ROOT, "import", quiet=True)):
            cells = Cells(recorder, import_study(command))
    except (Exception, SystemExit) as error:
        advice = "Install it there." if isinstance(error, ImportError) else "Set up the worker like this machine."
        what = f"{frames.locate(error)} ({type(error).__name__})"
        recorder.give_up("error", f"The worker {name} can't import the study: {what}. {advice}", MUTED)
    mirror.imported(root)
    recorder.ask(m.Imported(worker=name, lacking=[each for each in welcome.packages if not importable(each)]), MUTED)
    while True:
        task_id = recorder.ask(m.NextCell(), MUTED).task
        with suppress(Stopped):
            try:
                cells.run(task_id)
            except Unusable as error:
                recorder.give_up("error", str(error), MUTED)
            except (Exception, SystemExit) as error:  # its traceback would reach only the worker's log
                what = f"{frames.locate(error)} ({type(error).__name__})"
                recorder.give_up("error", f"The worker {name} can't run a cell: {what}.", MUTED)


if __name__ == "__main__" and recorders.active is not None:
    main(recorders.active, sys.argv[1:])
