"""A Python process keeps its real base URLs, since it has a tap. The programs that it starts get the gateway's."""

import os
import re
import sys

from ledger.tap import sockets
from ledger.wire import gateway


def leave(prefix: str | None) -> None:
    """Turns back the gateway's addresses that this process got from a shell or from another Python process."""
    if prefix is not None:
        gateway.unroute(prefix, os.environ)
        for words in (sys.argv, sys.orig_argv):
            words[:] = [gateway.real(prefix, word) for word in words]


def route_child(prefix: str | None, environment: dict[str, str]) -> None:
    """A server of this very process is left out: whatever it asks of a provider is recorded here."""
    if prefix is not None:
        gateway.route(prefix, environment, _served_here)


def _served_here(url: str) -> bool:
    found = re.match(r"https?://([^/]*):([0-9]+)", url)
    return found is not None and sockets.own_listener(found[1], int(found[2]))
