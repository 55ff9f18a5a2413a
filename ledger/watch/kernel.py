"""The Linux calls behind the watch: a seccomp filter that stops a process, and ptrace to look at it.

The filter stops a process just before it opens, changes or runs a file, or makes a connection.
Every other call runs at full speed.
"""

import ctypes
import os
import struct
from typing import NamedTuple

from ledger.watch import UNWATCHED_FLAG


class Machine(NamedTuple):
    """`calls` gives the number of each system call, which differs between processors."""

    audit_arch: int
    seccomp: int
    calls: dict[str, int]


def _numbers(text: str) -> dict[str, int]:
    return {name: int(number) for name, number in (pair.split("=") for pair in text.split())}


_MACHINES = {
    "x86_64": Machine(
        0xC000003E,
        317,
        _numbers(
            "open=2 stat=4 lstat=6 connect=42 listen=50 execve=59 truncate=76 rename=82 mkdir=83 rmdir=84 creat=85"
            " link=86 unlink=87 symlink=88 getsid=124 openat=257 mkdirat=258 fstatat=262 unlinkat=263 renameat=264"
            " linkat=265 symlinkat=266 renameat2=316 execveat=322 statx=332 openat2=437"
            " chmod=90 fchmodat=268 fchmodat2=452"
        ),
    ),
    "aarch64": Machine(
        0xC00000B7,
        277,
        _numbers(
            "mkdirat=34 unlinkat=35 symlinkat=36 linkat=37 renameat=38 truncate=45 openat=56 fstatat=79 getsid=156"
            " listen=201 connect=203 execve=221 renameat2=276 execveat=281 statx=291 openat2=437"
            " fchmodat=53 fchmodat2=452"
        ),
    ),
}
MACHINE = _MACHINES.get(os.uname().machine)
STATS = ("stat", "lstat", "fstatat", "statx")
"""These are too frequent for the filter. The tracer follows them in `make` alone."""

CONT, SYSCALL, LISTEN = 7, 24, 0x4208
_POKEUSER, _GETEVENTMSG, _GETREGSET, _SETREGSET, _SEIZE, _GET_SYSCALL_INFO = 6, 0x4201, 0x4204, 0x4205, 0x4206, 0x420E
_OPTIONS = 0x01 | 0x02 | 0x04 | 0x08 | 0x80 | 0x100000
"""TRACESYSGOOD, TRACEFORK, TRACEVFORK, TRACECLONE, TRACESECCOMP, and EXITKILL: without a tracer, opens would fail."""
_ALLOW, _TRACE = 0x7FFF0000, 0x7FF00000
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_O_PATH = 0o10000000
_PAGE = 4096

_libc = ctypes.CDLL(None, use_errno=True)
_long = ctypes.c_long


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def _program(machine: Machine) -> bytes:
    """The filter in classic BPF. Each instruction is an operation, two jump distances and a constant."""
    allow, trace = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _TRACE)
    no_evidence = os.O_DIRECTORY | _O_PATH | UNWATCHED_FLAG

    def by_argument(index: int, bits: int, *returns: tuple[int, int, int, int]) -> list[tuple[int, int, int, int]]:
        return [(_LOAD, 0, 0, 16 + 8 * index), (_IF_ANY_BIT, 0, 1, bits), *returns]

    special = {
        "open": by_argument(1, no_evidence, allow, trace),
        "openat": by_argument(2, no_evidence, allow, trace),
        "getsid": by_argument(0, 1 << 31, trace, allow),  # a negative argument is a mark from the tap
    }
    lines = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine.audit_arch), allow, (_LOAD, 0, 0, 0)]
    for name, number in machine.calls.items():
        if name not in STATS:
            body = special.get(name, [trace])
            lines += [(_IF_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("HBBI", *line) for line in [*lines, allow])


def _seccomp(operation: int, flags: int, argument: bytes) -> None:
    if MACHINE is None:
        raise OSError("this processor's system calls aren't known")
    _checked(_libc.syscall(_long(MACHINE.seccomp), _long(operation), _long(flags), argument))


def call(name: str, *arguments: int) -> None:
    """Makes a system call with just these arguments, and ignores its result."""
    if MACHINE is not None:
        _libc.syscall(*map(_long, (MACHINE.calls[name], *arguments)))


def install_filter() -> None:
    """Filters this process and all that it starts, for good. It must already be traced."""
    code = _program(MACHINE) if MACHINE else b""
    held = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(held))
    keep_speculating = 4  # older kernels would otherwise slow the process down
    try:
        _seccomp(1, keep_speculating, program)
    except PermissionError:  # an ordinary user has to give up setuid programs first
        _prctl(38, 1)
        _seccomp(1, keep_speculating, program)


def _prctl(option: int, value: int) -> None:
    _checked(_libc.prctl(option, _long(value), _long(0), _long(0), _long(0)))


def allow_tracing_by(pid: int) -> None:
    """Where the Yama module limits ptrace to ancestors, lets `pid` trace this process."""
    _prctl(0x59616D61, pid)


class Ptrace:
    """The tracer's hold on other processes. A method raises OSError if its process is gone."""

    def __init__(self) -> None:
        self._ptrace, self._readv = _libc.ptrace, _libc.process_vm_readv
        self._ptrace.argtypes, self._ptrace.restype = [_long] * 4, _long
        self._readv.argtypes, self._readv.restype = [_long] * 6, _long
        self._buffer = ctypes.create_string_buffer(2 * _PAGE + 1)
        self._bytes, self._at = memoryview(self._buffer).cast("B"), ctypes.addressof(self._buffer)
        self._vectors = (ctypes.c_ulong * 4)(self._at, 2 * _PAGE, 0, 0)
        self._local = ctypes.addressof(self._vectors)
        self._info = struct.Struct("B23x7Q").unpack_from

    def seize(self, pid: int) -> None:
        """Raises OSError unless everything that the watch needs works here."""
        _seccomp(2, 0, struct.pack("I", _TRACE))  # asks whether a filter may stop a process for its tracer
        self.read(os.getpid(), self._at, 1)
        os.readlink(f"/proc/{pid}/cwd")
        _checked(self._ptrace(_SEIZE, pid, 0, _OPTIONS))

    def resume(self, how: int, tid: int, signal: int = 0) -> None:
        """Does nothing if the thread has been killed meanwhile."""
        self._ptrace(how, tid, 0, signal)

    def call(self, tid: int) -> tuple[int, ...]:
        """Of a stopped thread: 2 if it is leaving a call, the call's number, and its six arguments."""
        _checked(self._ptrace(_GET_SYSCALL_INFO, tid, 88, self._at))
        return self._info(self._bytes)

    def child(self, tid: int) -> int:
        """The thread or process that a stopped thread has just started."""
        _checked(self._ptrace(_GETEVENTMSG, tid, 0, self._at))
        return int.from_bytes(self._bytes[:8], "little")

    def read(self, tid: int, address: int, size: int) -> bytes:
        self._vectors[2], self._vectors[3] = address, size
        return bytes(self._bytes[: _checked(self._readv(tid, self._local, 1, self._local + 16, 1, 0))])

    def text(self, tid: int, address: int) -> bytes:
        """A C string, such as a path. The page after its end may not be mapped."""
        data = self.read(tid, address, min(256, _PAGE - address % _PAGE))
        while (end := data.find(0)) < 0 and len(data) <= _PAGE:
            data += self.read(tid, address + len(data), _PAGE - (address + len(data)) % _PAGE)
        return data[:end]

    def fail(self, tid: int, errno: int) -> None:
        """Makes the call at which the thread is stopped return an error without running."""
        if os.uname().machine == "x86_64":
            _checked(self._ptrace(_POKEUSER, tid, 15 * 8, -1))  # orig_rax
            _checked(self._ptrace(_POKEUSER, tid, 10 * 8, -errno))  # rax
            return
        vector = (ctypes.c_ulong * 2)(self._at, 34 * 8)
        _checked(self._ptrace(_GETREGSET, tid, 1, ctypes.addressof(vector)))
        struct.pack_into("q", self._bytes, 0, -errno)  # x0
        _checked(self._ptrace(_SETREGSET, tid, 1, ctypes.addressof(vector)))
        struct.pack_into("i", self._bytes, 0, -1)
        vector[1] = 4
        _checked(self._ptrace(_SETREGSET, tid, 0x404, ctypes.addressof(vector)))  # NT_ARM_SYSTEM_CALL
