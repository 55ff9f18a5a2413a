"""Reading a stopped system call as an access to a file or to the network."""

import os
import re
import socket
import struct
from collections.abc import Callable
from functools import partial

from ledger.watch.access import use_of
from ledger.watch.kernel import MACHINE, Ptrace
from ledger.watch.sieve import Sieve

Seen = tuple[str, str, str] | None
"""The `use`, `path` and `other` of an `Access`, or None for a call that is of no interest."""

_THROUGH_A_DESCRIPTOR = re.compile(r"/(?:proc/self|proc/thread-self|dev)/(fd/[0-9]+|cwd)(?=/)")
_HERE = -100 & 0xFFFFFFFF  # AT_FDCWD
_NEW = os.O_CREAT | os.O_EXCL
_MAX_WORDS, _MAX_COMMAND_BYTES = 64, 4000


class Calls:
    """`readers` has a function for each call number, which takes a thread and the call's six arguments."""

    def __init__(self, ptrace: Ptrace, sieve: Sieve) -> None:
        self._ptrace, self._sieve = ptrace, sieve
        readers: dict[str, Callable[..., Seen]] = {
            "openat": self._open,
            "openat2": self._open_with_structure,
            "open": lambda tid, path, flags, mode, *_: self._open(tid, _HERE, path, flags, mode),
            "creat": lambda tid, path, mode, *_: self._open(tid, _HERE, path, os.O_TRUNC, mode),
            "mkdirat": self._make_folder,
            "mkdir": lambda tid, path, mode, *_: self._make_folder(tid, _HERE, path, mode),
            "unlinkat": self._change,
            **dict.fromkeys(("unlink", "rmdir", "truncate"), lambda tid, path, *_: self._change(tid, _HERE, path)),
            **dict.fromkeys(("renameat", "renameat2"), self._move),
            "rename": lambda tid, old, new, *_: self._move(tid, _HERE, old, _HERE, new),
            "linkat": lambda tid, _, __, folder, path, *rest: self._open(tid, folder, path, os.O_CREAT),
            "symlinkat": lambda tid, _, folder, path, *rest: self._open(tid, folder, path, os.O_CREAT),
            **dict.fromkeys(("link", "symlink"), lambda tid, _, path, *rest: self._open(tid, _HERE, path, os.O_CREAT)),
            **dict.fromkeys(("fstatat", "statx"), partial(self._plain, "look")),
            **dict.fromkeys(("stat", "lstat"), lambda tid, path, *_: self._plain("look", tid, _HERE, path)),
            **dict.fromkeys(("fchmodat", "fchmodat2"), partial(self._plain, "mode")),
            "chmod": lambda tid, path, *_: self._plain("mode", tid, _HERE, path),
            "execveat": self._run,
            "execve": lambda tid, path, words, *_: self._run(tid, _HERE, path, words),
            "connect": self._connect,
            "listen": self._listen,
        }
        numbers = MACHINE.calls if MACHINE else {}
        self.readers = {number: readers[name] for name, number in numbers.items() if name in readers}

    def _path(self, tid: int, folder: int, address: int) -> str:
        path = self._ptrace.text(tid, address).decode(errors="surrogateescape")
        if path.startswith("/"):
            if through := _THROUGH_A_DESCRIPTOR.match(path):  # as Claude Code writes, to keep links out of the way
                return os.readlink(f"/proc/{tid}/{through[1]}") + path[through.end() :]
            return path
        folder &= 0xFFFFFFFF
        start = os.readlink(f"/proc/{tid}/cwd" if folder == _HERE else f"/proc/{tid}/fd/{folder}")
        return f"{start.rstrip('/')}/{path}"

    def _open(self, tid: int, folder: int, address: int, flags: int, mode: int = 0, *_: int) -> Seen:
        path = self._path(tid, folder, address)
        if not self._sieve.passes(path):
            return None
        if flags & _NEW == _NEW and mode & 0o777 == 0o600 and self._private(path):
            return "temporary", path, ""
        return use_of(flags), path, ""

    def _plain(self, use: str, tid: int, folder: int, address: int, *_: int) -> Seen:
        path = self._path(tid, folder, address)
        return (use, path, "") if self._sieve.passes(path) else None

    def _private(self, path: str) -> bool:
        return not os.path.lexists(path) and self._sieve.made_private(path)

    def _open_with_structure(self, tid: int, folder: int, address: int, how: int, *_: int) -> Seen:
        return self._open(tid, folder, address, *struct.unpack("QQ", self._ptrace.read(tid, how, 16)))

    def _make_folder(self, tid: int, folder: int, address: int, mode: int, *_: int) -> Seen:
        path = self._path(tid, folder, address).rstrip("/")
        if not self._sieve.passes(path) or os.path.lexists(path):
            return None
        return "temporary" if mode & 0o777 == 0o700 and self._private(path) else "folder", path, ""

    def _change(self, tid: int, folder: int, address: int, *_: int) -> Seen:
        path = self._path(tid, folder, address)
        return ("write", path, "") if self._sieve.passes(path) and os.path.lexists(path) else None

    def _move(self, tid: int, old_folder: int, old: int, new_folder: int, new: int, *_: int) -> Seen:
        source, target = self._path(tid, old_folder, old).rstrip("/"), self._path(tid, new_folder, new).rstrip("/")
        if not os.path.lexists(source) or not (self._sieve.passes(source) or self._sieve.passes(target)):
            return None
        return "move", source, target

    def _run(self, tid: int, folder: int, address: int, pointers: int, *_: int) -> Seen:
        if not os.path.exists(path := self._path(tid, folder, address)):
            return None
        words: list[bytes] = []
        while pointers and len(words) < _MAX_WORDS:
            if not (word := int.from_bytes(self._ptrace.read(tid, pointers + 8 * len(words), 8), "little")):
                break
            words.append(self._ptrace.text(tid, word))
        return "run", path, b"\0".join(words)[:_MAX_COMMAND_BYTES].decode(errors="replace")

    def _connect(self, tid: int, descriptor: int, address: int, size: int, *_: int) -> Seen:
        raw = self._ptrace.read(tid, address, min(size & 0xFFFFFFFF, 128))
        family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4])
        if family == socket.AF_UNIX and raw[2:3] != b"\0":
            path = os.path.join(os.readlink(f"/proc/{tid}/cwd"), os.fsdecode(raw[2:].partition(b"\0")[0]))
            return ("connect", path, _program(tid)) if os.path.exists(path) else None
        if family not in (socket.AF_INET, socket.AF_INET6) or _protocol(tid, descriptor).startswith(b"UDP"):
            return None  # connecting a UDP socket sends nothing, and every name lookup does it
        host = socket.inet_ntop(family, raw[4:8] if family == socket.AF_INET else raw[8:24])
        return "connect", f"{host.removeprefix('::ffff:')}:{port}", _program(tid)

    def _listen(self, tid: int, descriptor: int, *_: int) -> Seen:
        return "listen", str(inode_of(tid, descriptor)), _program(tid)


def inode_of(tid: int, descriptor: int) -> int:
    return os.stat(f"/proc/{tid}/fd/{descriptor & 0xFFFFFFFF}").st_ino


def _protocol(tid: int, descriptor: int) -> bytes:
    try:
        return os.getxattr(f"/proc/{tid}/fd/{descriptor & 0xFFFFFFFF}", "system.sockprotoname")
    except OSError:
        return b""


def _program(tid: int) -> str:
    with open(f"/proc/{tid}/cmdline", "rb") as file:
        return os.path.basename(file.read(4096).partition(b"\0")[0].decode(errors="replace"))
