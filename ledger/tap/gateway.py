"""A Python process keeps its real base URLs, since it has a tap. The programs that it starts get the gateway's."""

import os
import re
import sys
from typing import Any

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
        for name in filter(gateway.is_base_url, environment):
            os.environ.get(name)  # which records it, as it may come from a .env file that a replay lacks
        gateway.route(prefix, environment, _served_here)


def route_curl(prefix: str | None, arguments: Any, environment: dict[str, str]) -> Any:
    """Python gives curl a URL that it made from a real base URL. `environment` is curl's, and is routed already."""
    if prefix is None or not isinstance(arguments, list) or not arguments:
        return arguments
    if os.path.basename(os.fsdecode(arguments[0])) not in ("curl", "wget"):
        return arguments
    routed = (value for name, value in environment.items() if gateway.is_base_url(name) and prefix[7:] in value)
    bases = tuple(gateway.real(prefix, value).rstrip("/") + "/" for value in routed)
    return [
        gateway.through(prefix, word) if isinstance(word, str) and f"{word}/".startswith(bases) else word
        for word in arguments
    ]


def _served_here(url: str) -> bool:
    found = re.match(r"https?://([^/]*):([0-9]+)", url)
    return found is not None and sockets.own_listener(found[1], int(found[2]))
