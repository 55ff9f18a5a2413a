"""Two retrievers over a chat's turns. Each gets one query per topic and the same token budget."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import bm25s  # type: ignore[import-untyped]
import numpy as np
from chats import TOPICS
from numpy.typing import NDArray
from state import tokens

import ledger

if TYPE_CHECKING:
    from fastembed import TextEmbedding

EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX build of sentence-transformers/all-MiniLM-L6-v2
QUERIES = [f"Which {topic} did we settle on, switch to or disagree about?" for topic in TOPICS]

Ranker = Callable[[Sequence[str], Sequence[str]], list[list[int]]]


def best_first(scores: NDArray[Any]) -> list[int]:
    """Among equals the later turn wins, because it may supersede the earlier one."""
    return [int(index) for index in np.argsort(scores, kind="stable")[::-1]]


def bm25(turns: Sequence[str], queries: Sequence[str]) -> list[list[int]]:
    index = bm25s.BM25()
    index.index(bm25s.tokenize(list(turns), show_progress=False), show_progress=False)
    words = bm25s.tokenize(list(queries), return_ids=False, show_progress=False)
    return [best_first(index.get_scores(query)) for query in words]


@ledger.action
def dense(turns: Sequence[str], queries: Sequence[str]) -> list[list[int]]:
    """An action, so a replay takes the ranking from the record and never loads the model."""
    vectors = np.stack(list(embedder().embed([turn.partition(": ")[2] for turn in turns])))
    return [best_first(np.dot(vectors, query)) for query in embedder().embed(list(queries))]


@cache
def embedder() -> "TextEmbedding":
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    source = ModelSource(hf=EMBEDDING_MODEL)
    TextEmbedding.add_custom_model(EMBEDDING_MODEL, PoolingType.MEAN, normalization=True, sources=source, dim=384)
    return TextEmbedding(EMBEDDING_MODEL)


def retrieve(rank: Ranker, turns: Sequence[str], budget: int) -> str:
    """Take each query's next best turn in rotation while they fit, and show them in the chat's order."""
    chosen: set[int] = set()
    for index in (index for tier in zip(*rank(turns, QUERIES), strict=True) for index in tier):
        if tokens("\n".join(turns[i] for i in chosen | {index})) > budget:
            break
        chosen.add(index)
    return "\n".join(turns[index] for index in sorted(chosen))
