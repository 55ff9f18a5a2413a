"""Python processes that the study starts, directly or through a shell or `make`: each gets the tap and a lane.

A process passes its position to the programs that it starts, in a variable. A shell gives that same position to
all of its children, in whatever order they happen to start. So each child tells itself from its siblings by its
traits: its arguments, its folder, the variables that the study set for it, and where its input and output go.
"""

import fcntl
import os
import re
import sys
from binascii import crc32
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import msgspec

from ledger.credentials import PLACEHOLDER
from ledger.tap import sockets
from ledger.tap.ambient import tape
from ledger.tap.frames import site
from ledger.tap.gateway import route_child, route_curl
from ledger.tap.hooks import when_audited, when_imported
from ledger.tap.position import MUTED, ROOT, Position, Spec, at, from_spec, here
from ledger.tap.recorder import Recorder
from ledger.tap.turns import end_turn
from ledger.tap.wrappers import replace, wraps
from ledger.text import storable
from ledger.wire import shims
from ledger.wire.config import (
    FOLDER_FD,
    FOLDER_VARIABLE,
    POSITION_VARIABLE,
    SITE,
    WITHOUT_SITE,
    describes_machine,
    fingerprint,
    open_folder_fd,
)
from ledger.wire.ending import WORKING

TAPE = "process"
"""On the parent's lane, one `[lane, command, traits]` for each Python process that its program started."""
_MAX_COMMAND_CHARS = 200
_started_unseen: list[bool] = []
"""Not empty if no tap saw this process start, as when a shell started it."""


def spawned() -> bool:
    """Whether multiprocessing started this process."""
    return any(word.startswith("from multiprocessing.") for word in sys.orig_argv)


def own_position(recorder: Recorder, folder: str) -> Position:
    """The position of this process, which isn't the one that the runner started."""
    passed = os.environ.pop(POSITION_VARIABLE, None)
    if passed is None and spawned():
        return Position(ROOT).child("p", "", 0)  # its parent sends the real position later
    parent, arguments = Position(ROOT), None
    if passed is not None:
        spec, arguments = msgspec.json.decode(passed, type=tuple[Spec, int | None])
        parent = from_spec(spec)
    if parent.muted or (arguments == _digest(sys.orig_argv[1:]) and _claim(folder, parent, parent.lane)):
        return parent  # it was started directly, with no shell in between
    if recorder.config.rules < 2:  # such a revision gave all the children of one shell the same lane
        return parent if passed else parent.child("p", "", 0)

    _started_unseen.append(True)
    _show_as_working(folder)
    traits = _traits(recorder)
    recorded = {lane: set(known) for lane, _, known in _recorded(recorder, parent)}
    if recorder.config.replay:
        # A trait may differ each time, as with RUN_ID=$(date +%s), so a replay takes the nearest match.
        for lane in sorted(recorded, key=lambda lane: len(recorded[lane].symmetric_difference(traits))):
            if _claim(folder, parent, lane):
                return Position(parent.task, lane, parent.born, parent.within, parent.quiet)
    siblings = (parent.child("p", f"{_digest(traits):x}", parent.born) for _ in count())
    position = next(each for each in siblings if _claim(folder, parent, each.lane))
    if position.lane not in recorded and not parent.quiet:
        command = recorder.secrets.command([os.path.basename(sys.argv[0]), *sys.argv[1:]])
        tape.keep(recorder, parent, TAPE, [position.lane, storable(" ".join(command))[:_MAX_COMMAND_CHARS], traits])
    return position


def _show_as_working(folder: str) -> None:
    """Has the runner wait for this process even if its shell doesn't, until it starts to listen as a server."""
    working = os.open(f"{folder}/{WORKING}", os.O_RDONLY | os.O_CREAT)
    fcntl.flock(working, fcntl.LOCK_SH)

    def patch_listen(socket: Any) -> None:
        listen = socket.socket.listen

        @wraps(listen)
        def listen_as_server(self: Any, /, *backlog: int) -> None:
            listen(self, *backlog)
            if self.family != socket.AF_UNIX:
                with suppress(OSError):
                    fcntl.flock(working, fcntl.LOCK_UN)

        socket.socket.listen = listen_as_server

    when_imported("socket", patch_listen)


def _recorded(recorder: Recorder, parent: Position) -> Iterator[Any]:
    return iter(lambda: tape.recorded(recorder, parent, TAPE), tape.NOTHING)


def _digest(value: object) -> int:
    return crc32(ascii(value).encode())


def _claim(folder: str, parent: Position, lane: str) -> bool:
    """Takes the lane for this process. Returns False if another process of this run already has it."""
    try:
        os.mkdir(f"{folder}/lane-{parent.task.id}-{lane.replace('/', '-')}")
    except FileExistsError:
        return False
    return True


def _traits(recorder: Recorder) -> list[int]:
    """What tells this process from its siblings, as short digests. Credentials are left out."""
    config, secrets = recorder.config, recorder.secrets
    traits = [f"{number} {word}" for number, word in enumerate(secrets.command(sys.orig_argv[1:]))]
    traits.append(os.getcwd())
    for name, value in os.environ.items():
        if fingerprint(value) != config.inherited.get(name) and not describes_machine(name):  # noqa: SIM102
            if PLACEHOLDER not in secrets.variable(name, value):
                traits.append(f"{name}={value}")
    for fd in (0, 1):
        with suppress(OSError):
            path = os.readlink(f"/proc/self/fd/{fd}")
            if path.startswith(f"{config.root}/") and os.fstat(fd).st_ino not in config.streams:
                traits.append(f"{fd}>{path}")
    return sorted(crc32(recorder.clean(os.fsencode(trait))) for trait in traits)


def _refuse_python_without_site(command: Any) -> None:
    """`python -S` loads no tap, so nothing would keep it from sending a request."""
    words = command if isinstance(command, list | tuple) else [command]
    if re.search(WITHOUT_SITE, " ".join(map(os.fsdecode, words))):
        sockets.uncaptured("any server (with python -S)")


def _may_be_action(given: tuple[Any, ...], variables: Any, *, searches: bool) -> bool:
    """Not if the call will fail, and not if the tap has prepared it, as it has for `subprocess`."""
    if len(given) < 2 or not isinstance(given[1], list | tuple) or not isinstance(variables, Mapping):
        return False
    if not given[1] or not all(isinstance(word, str | bytes | os.PathLike) for word in (given[0], *given[1])):
        return False
    with at(MUTED):
        return POSITION_VARIABLE not in variables and (searches or os.access(given[0], os.X_OK))


def install(recorder: Recorder, folder: str) -> Callable[[], None]:
    """Returns a function that replaces this process with a shim, if it turns out to be an action."""
    ours = {name: os.environ[name] for name in (FOLDER_VARIABLE, "PYTHONHASHSEED") if name in os.environ}
    address = os.stat(f"{folder}/address")

    def environment_for(given: Mapping[Any, Any] | None, arguments: Any = None) -> dict[str, str]:
        end_turn()
        position = here().child("p", site(), recorder.link.last_seen)
        with at(MUTED):
            items = (os.environ if given is None else given).items()
            environment = ours | {os.fsdecode(name): os.fsdecode(value) for name, value in items}
        route_child(recorder.config.gateway, environment)
        paths = environment.get("PYTHONPATH", "").split(os.pathsep)
        environment["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, [SITE, *paths])))
        digest = _digest([os.fsdecode(word) for word in arguments[1:]]) if isinstance(arguments, list) else None
        environment[POSITION_VARIABLE] = msgspec.json.encode((position.spec(), digest)).decode()
        if position.within is not None:
            environment["SEALTRAIL_IN_ACTION"] = "1"
        return environment

    def follows_programs() -> bool:
        """What an action starts belongs to that action."""
        return recorder.config.rules >= 2 and recorder.config.worker is None and not here().quiet

    def has_folder_fd() -> bool:
        try:
            return os.path.samestat(os.fstat(FOLDER_FD), address)
        except OSError:
            with at(MUTED):
                return open_folder_fd(folder)

    def patch_popen(subprocess: Any) -> None:
        execute = subprocess.Popen._execute_child
        names = execute.__code__.co_varnames

        @wraps(execute)
        def execute_with_tap(*values: Any) -> Any:
            given = dict(zip(names, values, strict=False))
            if not isinstance(given["args"], str | bytes | os.PathLike):
                given["args"] = list(given["args"])
            given["env"] = environment_for(given["env"], given["args"])
            given["args"] = route_curl(recorder.config.gateway, given["args"], given["env"])
            if has_folder_fd() and given["close_fds"]:
                given["pass_fds"] = (*given["pass_fds"], FOLDER_FD)
            if not follows_programs():
                return execute(*given.values())
            from ledger.tap.programs import launching

            return launching.popen(recorder, execute, given)

        subprocess.Popen._execute_child = execute_with_tap

    def system(original: Any, /, command: Any) -> int:
        """`os.system` with the child's position in its environment, which the C function has no way to pass."""
        if recorder.config.rules < 2:  # format 1 passed no position here
            return original(command)  # type: ignore[no-any-return]
        sys.audit("os.system", os.fsencode(command))
        has_folder_fd()
        environment = environment_for(None)
        with at(MUTED):
            from ledger.tap.programs import launching

        return launching.system(recorder, command, environment, follow=follows_programs())

    def start(name: str, original: Any, /, *given: Any, **options: Any) -> Any:
        """`os.execv` and its kin, whose parameters begin with a program, its arguments and perhaps its variables."""
        variables = given[2] if len(given) > 2 and given[2] is not None else os.environ
        if _may_be_action(given, variables, searches=name.endswith(("p", "pe"))) and follows_programs():
            with at(MUTED):
                from ledger.tap.programs.diverting import shim_for

            if (shim := shim_for(recorder, [given[0], *given[1][1:]])) is not None:
                if name.startswith("posix_spawn"):
                    return original(shim[0], shim, environment_for(variables, shim), **options)
                become(shim, variables)
        return original(*given, **options)

    def become(shim: list[str], variables: Mapping[Any, Any] | None) -> None:
        environment = environment_for(variables, shim)
        recorder.drain()
        os.execve(shim[0], shim, environment)

    def become_shim_if_action() -> None:
        if _started_unseen and shims.MODULE not in sys.orig_argv and follows_programs():
            with at(MUTED):
                from ledger.tap.programs.diverting import shim_for_this_python

            if (shim := shim_for_this_python(recorder)) is not None:
                become(shim, None)

    if recorder.config.network_open:
        when_audited("os.system", _refuse_python_without_site)
        for event in ("subprocess.Popen", "os.posix_spawn", "os.exec"):
            when_audited(event, lambda _, command, *__: _refuse_python_without_site(command))
    when_imported("subprocess", patch_popen)
    replace(os, "system", system)
    for name in ("execv", "execve", "execvp", "execvpe", "posix_spawn", "posix_spawnp"):
        replace(os, name, partial(start, name))
    return become_shim_if_action
