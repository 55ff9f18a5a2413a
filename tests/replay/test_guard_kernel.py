"""The kernel guard can't be left, so each test enters it in a child, aimed at the test's own listeners."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the kernel guard is Linux's")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")
NOBODY = 65534

PRELUDE = """
import ctypes, encodings.idna, json, multiprocessing.synchronize, os, socket, subprocess, sys, threading
from replay.guard import kernel

def works(action):
    try:
        action()
    except OSError:
        return False
    return True

def connects(port):
    return works(lambda: socket.create_connection(("127.0.0.1", port), 2).close())

def become(user):
    os.setgroups([]); os.setgid(user); os.setuid(user)
    ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # dumpable again, as after an exec
"""


@pytest.fixture
def folder():
    """Short enough for a socket's path, and open to another user."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        for path in (Path(name), Path(name, "home"), Path(name, "other")):
            path.mkdir(exist_ok=True)
            path.chmod(0o777)
        yield Path(name)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def entered(folder, result, before="", needs=None, **env):
    steps = [PRELUDE, textwrap.dedent(before), "held = kernel.enter(['home'])"]
    code = "\n".join([*steps, f"print(json.dumps([held, {result}]))"])
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    held, value = json.loads(done.stdout)
    if needs and needs not in held:
        assert not offered(needs), f"this system offers {needs}, but only {held} held"
        pytest.skip(f"this system refuses {needs}")
    return held, value


def offered(mechanism):
    """Asked without the guard's code, so that a broken guard fails and isn't skipped."""
    if mechanism == "network-namespace":
        return subprocess.run("unshare -Urn true", shell=True, capture_output=True).returncode == 0
    import ctypes

    return ctypes.CDLL(None).syscall(444, None, 0, 1) >= 4


USERS = ["", pytest.param(f"become({NOBODY})", marks=as_root)]


@pytest.mark.parametrize("user", USERS, ids=["this user", "ordinary user"])
def test_the_hosts_listener_is_hidden_but_the_studys_own_and_a_unix_socket_are_not(folder, port, user):
    with socket.socket(socket.AF_UNIX) as runner:
        runner.bind(str(folder / "other/runner"))
        runner.listen()
        (folder / "other/runner").chmod(0o777)
        _, seen = entered(
            folder,
            f"""[reached, connects({port}),
                connects((own := socket.create_server(("127.0.0.1", 0))).getsockname()[1]),
                works(lambda: socket.socket(socket.AF_UNIX).connect("other/runner")),
                ids == (os.getuid(), os.getgid())]""",
            before=f"{user}\nreached, ids = connects({port}), (os.getuid(), os.getgid())",
            needs="network-namespace",
        )
    assert seen == [True, False, True, True, True]


@pytest.mark.parametrize("user", USERS, ids=["this user", "ordinary user"])
def test_a_shell_child_writes_only_where_it_may(folder, user):
    kept = folder / "other/kept"
    kept.write_text("original")
    kept.chmod(0o666)
    allowed = ["mkdir home/a && echo x > home/a/f && mv home/a/f home/f", "echo x > /dev/null"]
    denied = ["echo x >> other/kept", "rm -f other/kept", "mkdir other/new", "mv other/kept home/"]
    result = f"[subprocess.call(c, shell=True) == 0 for c in {allowed + denied}]"
    _, seen = entered(folder, result, before=user, needs="landlock")
    assert seen == [True] * 2 + [False] * 4
    assert kept.read_text() == "original"
    assert os.listdir(folder / "other") == ["kept"]


def test_a_process_pools_lock_still_works(folder):
    assert entered(folder, "works(multiprocessing.Lock)", needs="landlock")[1]


@as_root
def test_root_still_reads_another_users_private_file(folder):
    private = folder / "other/private"
    private.write_text("data")
    private.chmod(0o600)
    os.chown(private, NOBODY, NOBODY)
    assert entered(folder, "open('other/private').read()", needs="network-namespace")[1] == "data"


@as_root
def test_an_ordinary_user_gains_no_power_over_file_modes(folder):
    before = f"become({NOBODY}); os.close(os.open('home/locked', os.O_CREAT, 0o400))"
    assert not entered(folder, "works(lambda: open('home/locked', 'w'))", before, "network-namespace")[1]


def test_a_namespace_that_cannot_be_set_up_is_never_entered_and_tcp_rules_take_over(folder, port):
    before = """
        libc = kernel._libc
        def refusing(name, *args):
            if name == "ioctl":
                raise PermissionError
            return libc(name, *args)
        kernel._libc = refusing
        spaces = lambda: [os.readlink(f"/proc/self/ns/{kind}") for kind in ("user", "net")]
        first = spaces()
    """
    held, seen = entered(folder, f"[spaces() == first, connects({port})]", before, "landlock-tcp")
    assert held == ["landlock", "landlock-tcp"]
    assert seen == [True, False]


def test_the_audit_setting_leaves_the_kernel_out(folder, port):
    assert entered(folder, f"connects({port})", SEALTRAIL_GUARD="audit") == ([], True)
