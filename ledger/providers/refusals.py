"""What an error reply means, where its status misleads."""

import re
from typing import Any

from ledger.providers.frames import Frames
from ledger.providers.records import dig

_ACCOUNT_TROUBLE = re.compile(
    r"credit balance|(?:insufficient|not enough|out of|no)[ _]?(?:credits?|balance|funds|quota)\b|arrearage"
    r"|billing[ _](?:hard|limit|not|details|account|is )|enable billing|payment (?:is )?required"
    r"|(?:usage|spend|spending)[ _]limits?|rate[ _]limit|throttl|overloaded"
    r"|quota[ _]?exceeded|exceeded (?:your|the) (?:\w+ )?quota|resource_exhausted|failed_precondition"
    r"|budget[ _](?:has been )?exceeded|(?:account|organization) (?:has been|is) (?:disabled|suspended|deactivated)"
    r"|api[ _]key[ _](?:not valid|invalid|expired)|(?:incorrect|invalid)[ _]api[ _]key",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content_filter|ResponsibleAIPolicyViolation")
_MESSAGE_CHARACTERS = 300


def _words(frames: Frames) -> str:
    """The error's own codes and the start of its message. Other fields may quote the request."""
    words: list[Any] = []
    for document in frames.objects()[:1]:
        error = document.get("error") or document
        words = [error, *(dig(error, key) for key in ("code", "type", "__type", "status", "message", "detail"))]
    return "\n".join(word[:_MESSAGE_CHARACTERS] for word in words if isinstance(word, str))


def blames_the_account(frames: Frames) -> bool:
    """No credit, a quota or a bad key: the same request can succeed later."""
    return _ACCOUNT_TROUBLE.search(_words(frames)) is not None


def may_be_billed(status: int, frames: Frames) -> bool:
    """Azure charges for a request that timed out, and for one that its content filter stopped."""
    return status == 408 or (status == 400 and _FILTERED.search(_words(frames)) is not None)
