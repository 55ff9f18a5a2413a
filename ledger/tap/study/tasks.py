"""`ledger.task`: a labelled part of the study."""

from collections.abc import Mapping
from types import TracebackType
from typing import Any

from ledger.exceptions import Stopped
from ledger.state import records as r
from ledger.tap import errors
from ledger.tap import recorder as recorders
from ledger.tap.http.exchange import drop_unfinished
from ledger.tap.position import Position, RunningTask, at, here
from ledger.tap.recorder import Recorder, stamp
from ledger.tap.round_trip import is_cancellation
from ledger.text import storable
from ledger.values import from_tree, to_tree
from ledger.wire.messages import Begin, Result
from seals.errors import Unusable


def label_trees(labels: Mapping[str, Any]) -> dict[str, r.Tree]:
    if not isinstance(labels, Mapping) or not all(isinstance(name, str) for name in labels):
        raise Unusable(f"A cell is a dict of labels with text as their names, not {repr(labels)[:80]}.")
    if bad := next((name for name in labels if name.startswith("$") or storable(name) != name), None):
        raise Unusable(f"The label {bad!r} needs another name: plain text that doesn't start with $.")
    return {name: to_tree(value) for name, value in labels.items()}


def result_message(recorder: Recorder, position: Position, value: r.Tree, error: BaseException | None) -> Result:
    drop_unfinished(position.task)  # a stream that the task stopped reading ends with it
    raised = None if error is None else r.Raised(type=errors.type_name(error), text=errors.text_of(error)[:2000])
    time = position.task.stopwatch.microseconds() if position.task.stopwatch else {}
    return Result(line=recorder.line(r.Result(value=value, error=raised)), time=r.Timing(**time))


def labels() -> dict[str, Any]:
    """The current task's labels, over those of the tasks around it."""
    return {name: from_tree(tree, classes=True) for name, tree in here().task.labels.items()}


class task:
    """Labels the calls, facts and scores of a block, which then has a status of its own.

    with ledger.task(arm="control", n=3):
        ...
    """

    def __init__(self, **labels: Any) -> None:
        self._labels = label_trees(labels)

    def __enter__(self) -> None:
        outer, recorder = here(), recorders.active
        self._recorder = None if outer.muted else recorder
        task_id = None
        if self._recorder is not None:
            line = self._recorder.line(r.Begin(labels=self._labels, **stamp(outer)))
            task_id = self._recorder.ask(Begin(line=line), outer).task
        self._position = outer.inside(RunningTask(task_id, outer.task, self._labels))
        self._block = at(self._position)
        self._block.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._block.__exit__()
        if isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code):
            error = None
        if self._recorder is not None and not (isinstance(error, Stopped) and error.ends == "run"):
            try:
                self._recorder.ask(result_message(self._recorder, self._position, None, error), self._position)
            except Stopped:
                if error is None or not is_cancellation(error):  # asyncio would print a traceback for each task
                    raise

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.__exit__(kind, error, traceback)
