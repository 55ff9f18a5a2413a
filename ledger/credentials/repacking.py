"""Changing the text inside a compressed file, an archive or a pickle, so that it stays one that can be read."""

import io
import pickle
import pickletools
import re
import struct
import tarfile
import zipfile
from collections.abc import Callable
from contextlib import suppress

from ledger.credentials.binary import ZIP
from ledger.credentials.known import PLACEHOLDER_BYTES
from ledger.credentials.unpacking import MAX_NESTING, UNREADABLE, Room, codec_of, is_tar

_COUNTED = {
    "BINUNICODE": pickle.BINUNICODE,
    "BINBYTES": pickle.BINBYTES,
    "BINSTRING": pickle.BINSTRING,
    "BYTEARRAY": pickle.BYTEARRAY8,
}
"""The opcodes of a pickle that are followed by a length and that many bytes, each under its name without a size."""

Edit = Callable[[bytes], bytes]


def repacked(data: bytes, edit: Edit) -> bytes:
    """Passes each innermost part through `edit`, in order. Data that isn't packed is its own only part.

    Whatever then holds a placeholder is packed anew, and always in the same way, so that a run's copy and a replay's
    can be compared. If nothing does, the same object comes back.
    """
    return _Repacking(edit).repack(data, 0) or data


class _Repacking:
    """Each method returns None for data that holds no placeholder."""

    def __init__(self, edit: Edit) -> None:
        self._edit, self._room = edit, Room()

    def repack(self, data: bytes, depth: int) -> bytes | None:
        with suppress(*UNREADABLE):
            if depth <= MAX_NESTING:
                if data.startswith(ZIP):
                    return self._zip(data, depth + 1)
                if is_tar(data):
                    return self._tar(data, depth + 1)
                if re.match(rb"\x80[\2-\5]", data):
                    return self._pickle(data, depth + 1)
                if codec := codec_of(data):
                    content = self.repack(self._room.expand(data, codec), depth + 1)
                    return content and codec.compress(content)
        edited = self._edit(data)
        return edited if PLACEHOLDER_BYTES in edited else None

    def _all(self, parts: list[bytes], depth: int) -> list[bytes] | None:
        changed = [self.repack(part, depth) for part in parts]
        return [new or old for new, old in zip(changed, parts, strict=True)] if any(changed) else None

    def _zip(self, data: bytes, depth: int) -> bytes | None:
        with zipfile.ZipFile(io.BytesIO(data)) as old:
            entries = old.infolist()
            self._room.take(sum(entry.file_size for entry in entries))
            contents = self._all([old.read(entry) for entry in entries], depth)
        if contents is None:
            return None
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
            for entry, content in zip(entries, contents, strict=True):
                new.writestr(entry, content)
        return packed.getvalue()

    def _tar(self, data: bytes, depth: int) -> bytes | None:
        with tarfile.TarFile(fileobj=io.BytesIO(data)) as old:
            entries = old.getmembers()
        if any(entry.issparse() for entry in entries):
            raise ValueError("A sparse member isn't in one piece.")
        contents = self._all([data[entry.offset_data : entry.offset_data + entry.size] for entry in entries], depth)
        if contents is None:
            return None
        with tarfile.TarFile(fileobj=(packed := io.BytesIO()), mode="w") as new:
            for entry, content in zip(entries, contents, strict=True):
                entry.size = len(content)
                new.addfile(entry, io.BytesIO(content))
        return packed.getvalue()

    def _pickle(self, data: bytes, depth: int) -> bytes | None:
        """Nothing is unpickled. Frames, which only state lengths, are optional and are left out."""
        stream, codes, strings = io.BytesIO(data), [bytearray()], []
        while stream.tell() < len(data):  # a file may hold one pickle after another
            for opcode, value, start in pickletools.genops(stream):
                if counted := _COUNTED.get(opcode.name.removeprefix("SHORT_").removesuffix("8")):
                    coding = "latin-1" if counted == pickle.BINSTRING else "utf-8"
                    strings.append(
                        value.encode(coding, "surrogatepass") if isinstance(value, str) else bytes(value or b"")
                    )
                    codes[-1] += counted
                    codes.append(bytearray())
                elif opcode.name != "FRAME":
                    codes[-1] += data[start : stream.tell()]
        if (contents := self._all(strings, depth)) is None:
            return None
        sized = (
            code + struct.pack("<Q" if code.endswith(pickle.BYTEARRAY8) else "<I", len(content)) + content
            for code, content in zip(codes, contents, strict=False)
        )
        return b"".join([*sized, codes[-1]])
