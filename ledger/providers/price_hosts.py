"""Whether the price list knows a URL, found without importing it, which takes a third of a second."""

import re
from ast import literal_eval
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

_FIELD = b"api_pattern="


@cache
def patterns() -> list[str] | None:
    """Of each provider's URLs, from the table's source text. None if that isn't laid out as expected."""
    try:
        spec = find_spec("genai_prices")
        source = Path((spec and spec.origin) or "").with_name("data.py").read_bytes()
        found = [literal_eval(text.decode()) for text in re.findall(_FIELD + rb"""(['"].*['"]),\r?\n""", source)]
    except (OSError, ValueError, SyntaxError):
        return None
    whole = len(found) == source.count(_FIELD) and all(isinstance(each, str) for each in found)
    return found if found and whole else None


@lru_cache(256)
def may_know(url: str) -> bool:
    known = patterns()
    return known is None or any(re.match(pattern, url) for pattern in known)
