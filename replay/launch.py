"""Making a replay's world, and starting the revision's command inside it, under the guard."""

import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from ledger.chain.store import Store
from ledger.runner.command import is_program
from ledger.runner.environment import study_environment
from ledger.runner.processes import temporary_folder
from ledger.runner.relay import Relay
from ledger.runner.server import Study
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.wire.stdout import TERMINAL, VARIABLES, Terminal
from replay.guard.kernel import Kernel
from replay.guard.untapped import NO_SITE
from replay.world import effects, paths
from replay.world.base import World
from replay.world.layout import Layout
from replay.world.mirrored import MirroredWorld
from replay.world.mounted import MountedWorld
from seals.errors import Unusable
from seals.paths import safe_name

_FOLDER_VARIABLES = (
    "HOME",
    "TMPDIR",
    "HF_HOME",
    *(f"XDG_{kind}_HOME" for kind in ("CACHE", "CONFIG", "DATA", "STATE")),
)
_PRIVATE_FOLDERS = ("MPLCONFIGDIR", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "NUMBA_CACHE_DIR", "UV_CACHE_DIR")
_MAX_TMPDIR_BYTES = 65
"""Libraries put Unix sockets in the temporary folder, and the path of one holds about 100 bytes."""


class Launch:
    """`shared` is a real folder that the study can write to. `root` is the project's folder as the study sees it."""

    def __init__(self, revision: Revision, kernel: Kernel, layout: Layout, shared: str, errors: BinaryIO) -> None:
        self._revision, self._kernel = revision, kernel
        self.world, self.layout, self.shared = layout.world, layout, shared
        self.root = self.world.prefix + layout.project
        self.errors, self.began = errors, time.time()
        self.program = is_program(revision.registration.command, list(layout.space.sources))
        self.variables = {name: value and self._inside(value) for name, value in layout.space.variables.items()}
        self._terminal = _last_terminal(revision)
        self._environment = self._make_environment()
        self.temporary = self.world.resolve(self._environment.get("TMPDIR", "/tmp").removeprefix(self.world.prefix))

    @property
    def mechanisms(self) -> list[str]:
        return [
            "audit-hook",
            *([] if self.world.prefix else ["mounts"]),
            *self._kernel.mechanisms(mounted=not self.world.prefix),
        ]

    @property
    def network_open(self) -> bool:
        return {"network-namespace", "landlock-tcp"}.isdisjoint(self.mechanisms)

    def listen(self, port: int = 0) -> socket.socket:
        """A loopback listener of this process that the study can reach. Call it before `study`."""
        return self._kernel.listen(port)

    def as_recorded(self, data: bytes) -> bytes:
        """With the paths that the study saw spelled as they were in the run."""
        data = data.replace(os.fsencode(self.root), os.fsencode(self._revision.registration.project))
        return data.replace(os.fsencode(self.world.prefix), b"") if self.world.prefix else data

    def study(self) -> Study:
        command = self._revision.registration.command
        first = "".join(command[:1])
        if not self.program and first != "-m" and (first.startswith("-") or not safe_name(first.removeprefix("./"))):
            name = self._revision.name  # an option such as -S would start Python without the tap
            raise Unusable(f"{name}'s command names no script of the project, so sealtrail didn't record it.")
        self.relay = Relay(self._terminal or Terminal())
        return Study(
            [self._inside(word) for word in command],
            self.root,
            self._environment,
            self.errors.fileno(),
            program=self.program,
            enter=self._enter,
            base=self.shared,
            relay=self.relay,
        )

    def _enter(self) -> None:
        self._kernel.enter([self.world.folder, self.shared] if self.world.prefix else None)
        os.chdir(self.root)

    def _inside(self, word: str) -> str:
        """An argument or a variable that names the project or a recorded file has to lead into a mirror."""
        option, slash, rest = word.partition("/")
        path = (slash + rest).rstrip("/")
        if not self.world.prefix or not path or option[-1:] not in ("", "="):
            return word
        space, project = self.layout.space, self._revision.registration.project
        if paths.under(path, project):
            return option + self.root + (slash + rest)[len(project) :]
        recorded = (os.path.normpath(os.path.join(project, name)) for name in (*space.inputs, *space.writes))
        if not paths.under(project, path) and any(paths.under(name, path) for name in recorded):
            return option + self.world.prefix + slash + rest
        return word

    def _make_environment(self) -> dict[str, str]:
        registered = self._revision.registration
        environment = study_environment(registered.hash_seed, self.variables, replay=True)
        if self._terminal is not None:
            environment = {name: value for name, value in environment.items() if name not in VARIABLES}
            environment |= {name: value for name, value in self._terminal.variables.items() if name in VARIABLES}
        environment |= self._folders(environment)
        own_paths = [os.path.join(self.root, name) for name in registered.python_path if name == "." or safe_name(name)]
        search = [
            *map(os.path.normpath, own_paths),
            environment.get("PYTHONPATH"),
            NO_SITE if self.network_open else "",
        ]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, search))
        return environment | {"PWD": self.root, **({"TZ": registered.timezone} if registered.timezone else {})}

    def _folders(self, environment: dict[str, str]) -> dict[str, str]:
        """The variables that name folders. C code writes where it is told to, so in a mirror they lead into it."""
        world, given = self.world, {"TMPDIR": "/tmp", **environment, "HOME": self.layout.home}
        if world.prefix and len(os.fsencode(world.prefix + given["TMPDIR"])) > _MAX_TMPDIR_BYTES:
            given["TMPDIR"] = "/tmp"
        names = {key: given[key] for key in _FOLDER_VARIABLES if given.get(key, "").startswith("/")}
        for name in names.values():
            world.make_folder(world.resolve(name))
        if not world.prefix:
            return {"HOME": self.layout.home}
        places = {key: world.prefix + name for key, name in names.items()}
        return places | {key: tempfile.mkdtemp(dir=self.shared) for key in _PRIVATE_FOLDERS}


def _last_terminal(revision: Revision) -> Terminal | None:
    records = (entry.record for entry in reversed(revision.entries))
    found = next((each for each in records if isinstance(each, r.Ambient) and each.name == TERMINAL), None)
    with suppress(msgspec.ValidationError):
        return None if found is None else msgspec.convert(found.values, tuple[Terminal])[0]
    return None


@contextmanager
def launch(store: Store, revision: Revision, project: Path, lay_out: Callable[[Layout], None]) -> Iterator[Launch]:
    """Opens a world by mounts where the kernel allows them, and else a mirror."""
    with ExitStack() as stack:
        made = tempfile.TemporaryDirectory("", "replay-", temporary_folder(str(project)), ignore_cleanup_errors=True)
        folder = os.path.realpath(stack.enter_context(made))
        os.mkdir(shared := f"{folder}/s")
        errors = stack.enter_context(open(f"{shared}/stderr", "a+b"))
        kernel = Kernel()
        stack.callback(kernel.close)

        def opened(world: World) -> Launch:
            stack.callback(world.close)
            layout = Layout(world, store, revision, project)
            lay_out(layout)
            effects.stage(layout, revision, shared)
            launched = Launch(revision, kernel, layout, shared, errors)
            world.open(layout.project, shared)
            return launched

        launched = None
        if kernel.namespaces is not None:
            with suppress(OSError):
                launched = opened(MountedWorld(f"{folder}/mounts", kernel.namespaces))
        yield launched or opened(MirroredWorld(f"{folder}/m"))
