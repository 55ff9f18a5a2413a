"""The kernel's part of the guard, which also holds C code and child processes. Linux only.

A network namespace has nothing in it but its own loopback, so the study can still run a server and
talk to it. Landlock denies writes. Neither touches a Unix socket at a filesystem path.
"""

import ctypes
import os
import stat
import struct
import sys
from collections.abc import Callable, Sequence

from replay.guard.places import DEVICES

_NEW_USER_AND_NETWORK = 0x10000000 | 0x40000000
_AF_INET, _SOCK_DGRAM, _SIOCSIFFLAGS, _IFF_UP = 2, 2, 0x8914, 1
_CAPABILITY_VERSION = 0x20080522
_PR_SET_NO_NEW_PRIVS = 38

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))  # remove, make, and move between folders
_CONNECT_TCP = 1 << 1


def enter(writable: Sequence[str]) -> list[str]:
    """Confine this process and its descendants for good, and name the mechanisms that hold.

    Call it before any thread exists. What the system refuses is left out, with nothing changed.
    """
    held: list[str] = []
    if sys.platform == "linux" and os.environ.get("SEALTRAIL_GUARD") != "audit":
        if _enter_namespace():
            held.append("network-namespace")
        held += _enter_landlock(writable, tcp=not held)
    return held


def _libc(name: str, *args: int | bytes | None) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def _enter_namespace() -> bool:
    # There is no way out of a namespace, and some systems (Ubuntu's AppArmor) grant one and then
    # refuse to set it up. So a throwaway child goes through every step first.
    try:
        if not _in_child(_unshare, lambda: None):
            return False
        _unshare()
    except OSError:
        return False
    return True


def _in_child(job: Callable[[], None], first: Callable[[], object]) -> bool:
    """Fork, run `first` here and then `job` in the child, and say whether the job succeeded."""
    ends = [*os.pipe(), *os.pipe()]
    await_go, go, await_done, done = ends
    try:
        child = os.fork()
        if child == 0:
            try:
                os.close(go)
                if os.read(await_go, 1):
                    job()
                    os.write(done, b".")
            finally:
                os._exit(0)
    except OSError:
        for end in ends:
            os.close(end)
        raise
    os.close(done)
    try:
        first()
        os.write(go, b".")
        return bool(os.read(await_done, 1))
    finally:
        for end in (await_go, go, await_done):
            os.close(end)
        try:  # noqa: SIM105 (contextlib costs start-up time)
            os.waitpid(child, 0)
        except ChildProcessError:  # SIGCHLD is ignored, so the kernel reaped it
            pass


def _unshare() -> None:
    process = "/proc/" + os.readlink("/proc/self")
    root = os.geteuid() == 0
    # Root's power over a file ends where its owner is unmapped, so root maps every id. Only a
    # process that stayed outside may write such a map.
    if root:
        settings = {name: _every_id(name) for name in ("uid_map", "gid_map")}
    else:
        uid, gid = os.geteuid(), os.getegid()
        settings = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}

    def write_maps() -> None:
        for name, text in settings.items():
            with open(f"{process}/{name}", "wb", buffering=0) as file:
                file.write(text.encode())

    if not _in_child(write_maps, lambda: _libc("unshare", _NEW_USER_AND_NETWORK)):
        raise OSError("the id maps were refused")
    handle = _libc("socket", _AF_INET, _SOCK_DGRAM, 0)
    try:
        _libc("ioctl", handle, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))
    finally:
        os.close(handle)
    if not root:  # the namespace's capabilities would let the study ignore its own files' modes
        _libc("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))


def _every_id(map_name: str) -> str:
    with open(f"/proc/self/{map_name}") as file:
        return "".join(f"{first} {first} {count}\n" for first, _, count in map(str.split, file))


def _enter_landlock(writable: Sequence[str], tcp: bool) -> list[str]:
    try:
        version = _libc("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
        if version < 2:  # the first version forbids every move between folders, the study's own too
            return []
        tcp = tcp and version >= 4
        rights = _WRITE_FILE | _CHANGE_FOLDER | (_TRUNCATE if version >= 3 else 0)
        handled = struct.pack("QQ", rights, _CONNECT_TCP if tcp else 0)
        ruleset = _libc("syscall", _CREATE_RULESET, handled, len(handled), 0)
        try:
            devices = [path for name in os.listdir("/dev") if (path := f"/dev/{name}").startswith(DEVICES)]
            for path in (*writable, *devices, "/dev/shm"):
                if path not in ("/dev/fd", "/dev/stdin"):
                    _allow(ruleset, path, rights)
            _libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            _libc("syscall", _RESTRICT_SELF, ruleset, 0)
        finally:
            os.close(ruleset)
    except OSError:
        return []
    return ["landlock", "landlock-tcp"] if tcp else ["landlock"]


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        handle = os.open(path, getattr(os, "O_PATH", 0))
        try:
            if not stat.S_ISDIR(os.fstat(handle).st_mode):
                rights &= _WRITE_FILE | _TRUNCATE
            _libc("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, handle), 0)
        finally:
            os.close(handle)
    except OSError:  # it is absent, or a pipe, which needs no rule
        return
