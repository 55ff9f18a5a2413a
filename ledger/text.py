"""Text that can always be encoded."""


def storable(text: str) -> str:
    """A lone surrogate is spelled out as its escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
