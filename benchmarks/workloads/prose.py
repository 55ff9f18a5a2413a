"""Text that compresses about as English does: made-up words with Zipf frequencies, drawn from a seed."""

import random
from itertools import accumulate


class Prose:
    def __init__(self, seed: int) -> None:
        spelling, letters = random.Random(0), "eeeeetttaaaooiiinnnsshhrrdlcumwfgypbvk"
        self._words = ["".join(spelling.choices(letters, k=2 + rank.bit_length() // 2)) for rank in range(1000)]
        self._weights = list(accumulate(1 / rank for rank in range(1, 1001)))
        self._random = random.Random(seed)

    def text(self, size: int) -> str:
        return " ".join(self._random.choices(self._words, cum_weights=self._weights, k=size // 4))[:size]
