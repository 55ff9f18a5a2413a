"""Studies that are no Python, and a way to run a real client where loopback is the only network."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")

SHELL = """\
ask() {
    text=$1; shift
    curl -sS "$@" "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" \\
        -H 'content-type: application/json' \\
        -d '{"model": "m", "messages": [{"role": "user", "content": "'"$text"'"}]}'
}
"""
NODE = """\
const post = (text, more = {}, options = {}) => fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
  method: "POST",
  headers: {"content-type": "application/json", authorization: `Bearer ${process.env.OPENAI_API_KEY}`},
  body: JSON.stringify({model: "m", messages: [{role: "user", content: text}], ...more}),
  ...options,
});
const ask = async (text) => (await (await post(text)).json()).choices[0].message.content;
"""

_LOOPBACK_UP = """\
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
os.execv(sys.executable, [sys.executable, "-m", "pytest", "-q", "-m", "", "-p", "no:cacheprovider", sys.argv[1]])
"""


def ran_on_loopback_alone(request, **variables):
    """Runs the calling test again in a network of its own. False if this already is that run."""
    if "SEALTRAIL_TEST_ALONE" in os.environ:
        assert "eth0" not in [name for _, name in socket.if_nameindex()]
        return False
    alone = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    done = subprocess.run(
        [*alone, sys.executable, "-c", _LOOPBACK_UP, request.node.nodeid],
        cwd=request.config.rootpath,
        env={**os.environ, **variables, "SEALTRAIL_TEST_ALONE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
    return True


def kill_at(project, provider, command, *, arrived):
    """Kills the run with SIGKILL while the provider holds request number `arrived`."""
    answer = provider.handler
    provider.handler = lambda request, reply: (
        provider.release.wait() if request.number == arrived else answer(request, reply)
    )
    with project.start("ledger", "run", *command) as run:
        try:
            provider.wait_for(arrived)
        finally:
            run.kill()
    provider.handler = answer
