"""Whether two versions of a file have the same content, and where they first differ.

Equal means equal bytes, or equal content in a format that embeds its time of making.
"""

import io
import re
from collections.abc import Callable

from msgspec import Struct, json

from ledger.credentials.binary import ZIP
from ledger.credentials.unpacking import Codec, Room, codec_of, is_tar
from ledger.views.changes import changed_words, describe_change
from ledger.views.formats import databases
from ledger.views.formats.addresses import look_alikes, without_addresses
from ledger.views.formats.making import Making

_MAX_NESTING = 4
_PDF = b"%PDF"
_OPAQUE = rb"(?s)\x89HDF|.{8}DUCK.{2}\0\0"
"""HDF5 and DuckDB files differ each time that they are made, and only their own libraries can read them."""
_DRAWN = (".pdf", ".svg", ".ps", ".eps")
_WHEN_DRAWN = (
    rb"/(?:Creation|Mod)Date ?\([^)]*\)|/ID ?\[[^\]]*\]|<dc:date>[^<]*|%%CreationDate:[^\n]*"
    rb"|<xmp:(?:Create|Modify|Metadata)Date>[^<]*"
    rb'|(?<=["#])[a-zA-Z_]{1,8}[0-9a-f]{10}(?=[")])'  # the random ids in matplotlib's SVG
)
_WHEN_SAVED = rb"<dcterms:(?:created|modified)[^>]*>[^<]*"
_CELL_TIMINGS = rb'(?:CPU times: user|Wall time:) [^\\"]*'


class Difference(Struct):
    """`where` continues the sentence "It differs". Unless it is `certain`, the content may yet be the same."""

    where: str = ""
    certain: bool = True


def embeds_time(name: str, start: bytes) -> bool:
    """Might two files that begin like this one differ in their bytes, and have the same content?"""
    packed = start.startswith(ZIP) or is_tar(start) or _codec(start) is not None
    magic = start.startswith((_PDF, databases.HEADER)) or re.match(_OPAQUE, start) is not None
    return packed or magic or name.endswith((*_DRAWN, ".ipynb"))


def difference(name: str, was: bytes, now: bytes, making: Making, depth: int = 0) -> Difference | None:
    """None if the two have the same content."""
    if b"\0" not in was and not embeds_time("", was):
        kept = look_alikes(now, making.in_memory)
        was, now = without_addresses(was, kept), without_addresses(now, kept)
    if was == now:
        return None
    if re.match(_OPAQUE, was) or depth > _MAX_NESTING:
        return Difference(certain=False)
    try:
        if was.startswith(databases.HEADER) and now.startswith(databases.HEADER):
            where = databases.first_change(was, now, making)
            return None if where is None else Difference(f" {where}")
        if (codec := _codec(was)) and codec == _codec(now):
            inner = re.sub(r"\.(gz|bz2|xz|zst)$|(?<=\.svg)z$", "", name)
            return difference(inner, Room().expand(was, codec), Room().expand(now, codec), making, depth + 1)
        if was.startswith(ZIP) and now.startswith(ZIP):
            return _in_members(_zip_members(was), _zip_members(now), making, depth)
        if is_tar(was) and is_tar(now):
            return _in_members(_tar_members(was), _tar_members(now), making, depth)
        if name.endswith(".ipynb"):
            was, now = _cells(was), _cells(now)
            return None if was == now else Difference(f" in {describe_change(was, now)}")
    except Exception:  # each reader has errors of its own for a file that is malformed or too large
        return Difference(certain=False)
    if name.endswith(_DRAWN) or was.startswith(_PDF):
        was, now = re.sub(_WHEN_DRAWN, b"", was), re.sub(_WHEN_DRAWN, b"", now)
    elif name == "docProps/core.xml":
        was, now = re.sub(_WHEN_SAVED, b"", was), re.sub(_WHEN_SAVED, b"", now)
    if was == now:
        return None
    return Difference("" if b"\0" in was[:4096] or was.startswith(_PDF) else f" at {first_changed_line(was, now)}")


def first_changed_line(was: bytes, now: bytes) -> str:
    old, new = was.splitlines(keepends=True), now.splitlines(keepends=True)
    at = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)
    at = min(len(old), len(new)) if at is None else at
    before, after = (b"".join(lines[at : at + 1]).decode(errors="backslashreplace") for lines in (old, new))
    if before.rstrip("\n") != after.rstrip("\n"):
        before, after = before.rstrip("\n"), after.rstrip("\n")
    return f"line {at + 1}: {changed_words(before, after)}"


_Members = list[tuple[str, Callable[[], bytes]]]


def _in_members(was: _Members, now: _Members, making: Making, depth: int) -> Difference | None:
    """An archive's members are found by name, so their order isn't content."""
    was, now = (sorted(members, key=lambda member: member[0]) for members in (was, now))
    if [name for name, _ in was] != [name for name, _ in now]:
        only = sorted({name for name, _ in was} ^ {name for name, _ in now})
        return Difference(f" in its members: only one has {only[0]}" if only else " in the number of its members")
    doubt = None
    for (name, old), (_, new) in zip(was, now, strict=True):
        if found := difference(name, old(), new(), making, depth + 1):
            found.where = f" in the member {name}{found.where}"
            if found.certain:
                return found
            doubt = doubt or found
    return doubt


def _codec(start: bytes) -> Codec | None:
    """Plain text can begin as a zlib stream does, with `x^`."""
    return None if start[:64].isascii() else codec_of(start)


def _zip_members(data: bytes) -> _Members:
    import zipfile

    archive = zipfile.ZipFile(io.BytesIO(data))
    Room().take(sum(member.file_size for member in archive.infolist()))
    return [(each.filename, lambda each=each: archive.read(each)) for each in archive.infolist()]  # type: ignore[misc]


def _tar_members(data: bytes) -> _Members:
    import tarfile

    def content(member: tarfile.TarInfo) -> bytes:
        return data[member.offset_data : member.offset_data + member.size] or member.linkname.encode()

    with tarfile.TarFile(fileobj=io.BytesIO(data)) as archive:
        return [(each.name, lambda each=each: content(each)) for each in archive]  # type: ignore[misc]


def _cells(data: bytes) -> bytes:
    """A notebook's cells as JSON, without their ids and the times at which they ran."""
    cells = json.decode(re.sub(_CELL_TIMINGS, b"", data))["cells"]
    for cell in cells:
        cell.pop("id", None)
        for key in ("execution", "papermill", "ExecuteTime"):
            cell.get("metadata", {}).pop(key, None)
        outputs = cell.get("outputs", [])
        streams = [each for each in outputs if each.get("output_type") == "stream"]
        # Timing decides how a stream is cut into outputs, and standard error is never compared.
        cell["stdout"] = "".join("".join(each["text"]) for each in streams if each["name"] == "stdout")
        cell["outputs"] = [each for each in outputs if each not in streams]
        for output in cell["outputs"]:
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    return json.encode({"cells": cells})
