"""The data that a replay needed and the ledger doesn't hold. Nobody else can replay without it."""

import re

from ledger.watch.sieve import within
from replay.world.layout import Layout

_NOT_DATA = re.compile(
    r"\.(?![^/]*(cache|\.db|\.sqlite))[^/]*$|\.(config|ssh|aws|azure|ipython|jupyter|matplotlib|fonts|ollama|keras|u2net)/"
    r"|\.cache/(huggingface/(hub|xet|modules|token|stored_tokens)|torch|whisper|tiktoken|chroma|fastembed"
    r"|matplotlib|fontconfig|pip|uv|jedi|numba|sealtrail)"
)
"""Under the home folder: settings, downloaded models, and what tools keep to start faster."""


def needed_from_outside(layout: Layout) -> list[str]:
    space = layout.space
    files = [each.file for each in space.inputs.values() if each.file is not None]
    names = [file.path for file in [*space.binding_sources().values(), *files] if file.stored is None]
    made = {path for path, cache in space.home_changes.items() if not cache.existed}
    caches = [
        each for each in (*space.home_reads.values(), *space.home_changes.values()) if not within(each.path, made)
    ]
    folders = [
        "/".join(["~", *cache.path.split("/")[: 3 if cache.path.startswith(".local/") else 2]])
        for cache in caches
        if cache.existed and cache.size and not cache.folder and not _NOT_DATA.match(cache.path)
    ]
    return sorted({*names, *folders})
