"""Changing a reply's content underneath its content coding."""

from collections.abc import Callable

from ledger.providers.encoding import decode_content
from ledger.state import records as r


def rewritten(ending: r.Ending, body: bytes, rewrite: Callable[[bytes], bytes], unread: int | None = 0) -> bytes:
    """The body with its decoded content rewritten. If that changes anything, the ending's headers are made to fit."""
    coding = next((value for name, value in ending.headers if name.lower() == "content-encoding"), "")
    content = decode_content(body, coding) if coding else body
    if (changed := rewrite(content)) is content:
        return body
    replaced = {"content-encoding": "gzip"} if content is not body else {}
    if replaced:
        import gzip

        changed = gzip.compress(changed, mtime=0)
    replaced["content-length"] = str(len(changed) + (unread or 0))
    ending.headers = [(name, replaced.get(name.lower(), value)) for name, value in ending.headers]
    return changed
