"""Starting another program from Python: asking the runner whether it runs, or comes from the record."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import msgspec

from ledger.state import records as r
from ledger.tap import errors
from ledger.tap.hooks import when_audited, when_imported
from ledger.tap.position import MUTED, Position, at, from_spec, here
from ledger.tap.programs import real
from ledger.tap.programs.describing import describe
from ledger.tap.programs.real import RealProgram
from ledger.tap.programs.stand_in import StandIn
from ledger.tap.recorder import Recorder
from ledger.tap.round_trip import Answer, RoundTrip, drive
from ledger.tap.stopwatch import ACTIONS
from ledger.tap.wrappers import wraps
from ledger.watch.access import STUDY
from ledger.watch.marks import mark_all
from ledger.wire import messages as m
from ledger.wire import shims
from ledger.wire.config import POSITION_VARIABLE
from ledger.wire.programs import STDIN, Outcome
from ledger.wire.replies import Go

Program = RealProgram | StandIn
_CHILD_ENDS, _PARENT_ENDS = ("p2cread", "c2pwrite", "errwrite"), ("p2cwrite", "c2pread", "errread")
_running: dict[int, Program] = {}


def popen(recorder: Recorder, execute: Callable[..., None], given: dict[str, Any]) -> None:
    """Does the work of `Popen._execute_child`, which is `execute` and has the parameters `given`."""
    arguments = [*given["args"]] if isinstance(given["args"], list) else [given["args"]]
    if given["shell"]:
        arguments = [given["executable"] or "/bin/sh", "-c", *arguments]
    elif given["executable"] is not None:
        arguments = [given["executable"], *arguments[1:]]
    descriptors, piped = [given[name] for name in _CHILD_ENDS], [given[name] != -1 for name in _PARENT_ENDS]
    well_formed = arguments and all(isinstance(word, str | bytes | os.PathLike) for word in arguments)
    program = _prepare(recorder, arguments, given["cwd"], given["env"], descriptors, piped) if well_formed else None
    if well_formed and not given["shell"]:
        given["executable"] = arguments[0]
    if program is None:
        return execute(*given.values())
    if program.arguments is not None:
        given |= {"args": list(program.arguments), "shell": False, "executable": None, "cwd": None}
    replaced = [stream for stream in range(3) if program.descriptors[stream] != descriptors[stream]]
    for stream in replaced:
        given[_CHILD_ENDS[stream]], given[_PARENT_ENDS[stream]] = program.descriptors[stream], -1
    with _starting(recorder, program) as pids:
        try:
            execute(*given.values())
        finally:
            for stream in replaced:  # `Popen` would have closed these
                if piped[stream] and given["self"]._closed_child_pipe_fds:
                    os.close(descriptors[stream])
        pids.append(given["self"].pid)
    return None


def system(recorder: Recorder, command: Any, variables: dict[str, str], *, follow: bool) -> int:
    """Does the work of `os.system`, and returns the same wait status."""
    arguments = ["sh", "-c", command]
    program = _prepare(recorder, [*arguments], None, variables, [-1] * 3, [False] * 3) if follow else None
    if program is None:
        with at(MUTED):
            pid = os.posix_spawn("/bin/sh", arguments, variables)
        return os.waitpid(pid, 0)[1]
    redirections = [(os.POSIX_SPAWN_DUP2, fd, stream) for stream, fd in enumerate(program.descriptors) if fd != -1]
    with _starting(recorder, program) as pids, at(MUTED):
        pids.append(os.posix_spawn("/bin/sh", program.arguments or arguments, variables, file_actions=redirections))
    code = _ended(pids[0], os.waitstatus_to_exitcode(os.waitpid(pids[0], 0)[1]))
    return code << 8 if code >= 0 else -code


def _prepare(
    recorder: Recorder,
    arguments: list[Any],
    folder: Any,
    variables: dict[str, str],
    given: list[int],
    piped: list[bool],
) -> Program | None:
    """None if the program simply runs. `variables` are those of the child, and hold its position.

    If the child's PATH gets shims, the first of `arguments` is changed to lead past its own.
    """
    _install()
    spec, digest = msgspec.json.decode(variables[POSITION_VARIABLE])
    child = from_spec(spec)
    position = Position(here().task, child.lane, child.born)
    launch = describe(recorder, position, arguments, folder, variables, given[STDIN])
    intent, payload = r.read(r.Intent, launch.line), launch.arguments
    launched, call = recorder.ask(launch, position), RoundTrip(recorder, position, ACTIONS, blocking=True)
    if launched.shims is not None:
        with at(MUTED):
            arguments[0] = shims.add(launched.shims, variables, arguments[0]) or arguments[0]
    line, is_action = " ".join(launch.words)[:200], launched.role == "action"
    if launched.outcome is not None:
        outcome = Outcome.decode(launched.outcome)
        if outcome.error is None:
            return StandIn(call, outcome, (intent, payload) if is_action else None, given, line)
        if is_action:
            drive(call.begin(intent, payload))
        raise errors.rebuild(outcome.error)
    if is_action:
        if not isinstance(answer := drive(call.begin(intent, payload)), Go):
            if isinstance(answer, Answer) and isinstance(answer.ending, r.Return):  # it was recorded in another lane
                return StandIn(call, Outcome.decode(answer.payload), None, given, line)
            raise RuntimeError(f"The program `{line}` was cut off, and then abandoned.")
        recorder.ask(m.LaunchAdmitted(number=launched.number, call=call.seq), position)
        inside = Position(position.task, f"{position.lane}/b", position.born, call.seq, quiet=True)
        variables[POSITION_VARIABLE] = msgspec.json.encode((inside.spec(), digest)).decode()
        variables["SEALTRAIL_IN_ACTION"] = "1"
    elif not launched.number:
        return None
    else:
        call.start_clock()
    with at(MUTED):
        return RealProgram(call, position, launched, given, piped)


@contextmanager
def _starting(recorder: Recorder, program: Program) -> Iterator[list[int]]:
    """The caller starts the process inside this block, and puts its id into the list."""
    pids: list[int] = []
    marked = recorder.config.watched and program.owner
    if marked:
        mark_all(program.owner)
    try:
        try:
            yield pids
        finally:
            if marked:
                mark_all(STUDY)
            program.started()
    except BaseException as error:
        program.finish(None, error if isinstance(error, Exception) else None)
        raise
    _running[pids[0]] = program


def _ended(pid: int, code: int) -> int:
    """The study has seen the process end. Returns the exit code that it is to see."""
    program = _running.pop(pid, None)
    return code if program is None else program.finish(code)  # type: ignore[return-value]


def _signalled(pid: int, number: int) -> None:
    if number and (program := _running.get(abs(pid))):
        program.signalled = True


def _at_exit() -> None:
    for pid, program in list(_running.items()):
        del _running[pid]
        code = None
        with suppress(ChildProcessError):
            done, status = os.waitpid(pid, os.WNOHANG)
            code = os.waitstatus_to_exitcode(status) if done else None
        with suppress(BaseException):
            if isinstance(program, RealProgram) or code is not None or program.has_ended:
                program.finish(code)
    with at(MUTED):
        for tee in real.tees:
            tee.hand_over()


def _in_fork() -> None:
    _running.clear()
    while real.tees:
        real.tees.pop().forget()


def _patch_popen(subprocess: Any) -> None:
    handle = subprocess.Popen._handle_exitstatus

    @wraps(handle)
    def handle_and_record(self: Any, *arguments: Any, **options: Any) -> None:
        handle(self, *arguments, **options)
        self.returncode = _ended(self.pid, self.returncode)

    subprocess.Popen._handle_exitstatus = handle_and_record


def _patch_asyncio(module: Any) -> None:
    exited = module.BaseSubprocessTransport._process_exited

    @wraps(exited)
    def exited_and_recorded(self: Any, code: int) -> None:
        try:
            code = _ended(self.get_pid(), code)
        finally:
            exited(self, code)

    module.BaseSubprocessTransport._process_exited = exited_and_recorded


@cache
def _install() -> None:
    """Runs when the process starts its first program."""
    when_imported("subprocess", _patch_popen)
    when_imported("asyncio.base_subprocess", _patch_asyncio)
    for event in ("os.kill", "os.killpg"):
        when_audited(event, _signalled)
    os.register_at_fork(after_in_child=_in_fork)
    atexit.register(_at_exit)
