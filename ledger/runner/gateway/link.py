"""The gateway's connection to the runner."""

from collections.abc import Callable
from typing import Any

from ledger.tap.link import Link
from ledger.wire.replies import AnyReply


class GatewayLink(Link):
    """Passes each reply on at once. The gateway keeps the turns of each program itself."""

    def _on_loop(self, loop: Any, callback: Callable[[AnyReply], None], reply: AnyReply) -> None:
        callback(reply)
