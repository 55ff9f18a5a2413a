"""The files that a `@ledger.action` wrote. No action runs in a replay, so they appear as it is answered."""

import marshal
import shutil
from collections import defaultdict
from pathlib import Path

from ledger.state import records as r
from ledger.state.revision import Revision
from replay.guard.effects import FILE_PREFIX
from replay.world.layout import Layout


def stage(layout: Layout, revision: Revision, shared: str) -> None:
    """Shows each such file as it was before its action, and leaves its later content where the tap will find it."""
    space, world = layout.space, layout.world
    plans: defaultdict[int, list[tuple[str, str | None]]] = defaultdict(list)
    for entry in revision.entries:
        write = entry.record
        if not isinstance(write, r.Write) or write.action is None or write.action not in revision.calls:
            continue
        name, read = layout.name(write.path), space.inputs.get(write.path)
        before, after = space.sources.get(write.path), space.effects.get(write.path)
        if read is not None and space.input_seqs[write.path] > entry.seq:
            after = read.file
        elif read is not None:
            before = read.file
        content = None if after is None else layout.content(after) or b""
        call = revision.calls[write.action]
        if call.doubtful or call.end is None:  # it was cut off, and a later attempt found what it had left
            world.remove(name) if content is None else world.put(name, content)
            continue
        if before is not None:
            layout.put_back(before)
        elif not write.existed and write.path not in space.writes:
            world.remove(name)
        staged = None if content is None else _staged(content, f"{shared}/content-{entry.seq}")
        plans[call.end].append((world.prefix + name, staged))
    for end, plan in plans.items():
        Path(shared, f"{FILE_PREFIX}{end}").write_bytes(marshal.dumps(plan))


def _staged(content: bytes | Path, path: str) -> str:
    if isinstance(content, bytes):
        Path(path).write_bytes(content)
    else:
        shutil.copy2(content, path)
    return path
