"""Not searching the same text twice. Each turn of a conversation repeats all the turns before it."""

from ledger.chain.difference import PROBE_BYTES, common_length
from ledger.credentials.finding import find
from ledger.credentials.known import Known

SIZES = range(4 << 10, 4 << 20)
"""A shorter text is quickly searched, and a longer one isn't worth keeping."""
_MAX_TEXTS, _MAX_BYTES = 64, 16 << 20
_CONTEXT_BYTES = 256
"""More than `find` reads on either side of a value."""

_Text = tuple[bytes, bytes, int]
"""A text, a sample from its middle, and how many spellings of credentials were known when it was searched."""


class Repeats:
    """Remembers recent texts that held no credential. Threads may share it: at worst, one is forgotten."""

    def __init__(self, known: Known) -> None:
        self._known = known
        self._texts: list[_Text] = []
        """The newest first. The list is replaced, and never changed."""

    def is_clean(self, data: bytes) -> bool:
        """True if the data begins as a remembered text does, and the rest holds no credential. False is no verdict."""
        known, spellings = self._known, self._known.spellings
        for entry in self._texts:
            text, sample, searched_for = entry
            if data.startswith(sample, len(text) // 2) and searched_for == spellings:
                # A value may begin in the shared part and end after it. None that `find` knows holds a quote.
                shared = common_length(data, text, 0, 0)
                quote = data.rfind(b'"', 0, max(0, shared - _CONTEXT_BYTES - known.longest))
                rest = data[max(0, quote - _CONTEXT_BYTES) :]
                if known.find(rest) or any(find(rest)):
                    return False
                self.remember(data, spellings, entry)
                return True
        return False

    def remember(self, data: bytes, spellings: int, replaced: _Text | None = None) -> None:
        data = bytes(data)  # a buffer could be changed later
        middle, size = len(data) // 2, len(data)
        older = (each for each in self._texts[:_MAX_TEXTS] if each is not replaced)
        kept = [each for each in older if (size := size + len(each[0])) <= _MAX_BYTES]
        self._texts = [(data, data[middle : middle + PROBE_BYTES], spellings), *kept]
