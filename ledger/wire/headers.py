"""HTTP headers as text, for the tap and the gateway alike."""

from typing import Any


def as_text(headers: Any) -> list[tuple[str, str]]:
    """h11's headers, in the case in which they were sent."""
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.raw_items()]
