"""SPEC.md's blocks of record shapes and tables, read from the page itself, and its canonical JSON."""

import json
import math
import re
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

SPEC = (Path(__file__).parents[2] / "SPEC.md").read_text(encoding="utf-8")


class Bad(Exception):
    """A rule is broken."""


def need(condition):
    if not condition:
        raise Bad


def block(name):
    return re.search(rf"```{name}\n(.*?)```", SPEC, re.DOTALL)[1]


def rows(name):
    """Each row's words, by its first. An indented line continues a row."""
    lines = re.sub(r"\n +", " ", block(name)).splitlines()
    return {words[0]: words[1:] for words in map(str.split, lines) if words}


PARTS, RECORDS, OUTSIDE = rows("parts"), rows("records"), rows("outside")


def spelled_out(words):
    return [each for word in words for each in (PARTS[word[1:]] if word[0] == "+" else [word])]


FIELDS = {
    name: [re.fullmatch(r"(\*?)(\w+):([^=]+)(?:=(.*))?", word).groups() for word in spelled_out(words)]
    for name, words in (PARTS | RECORDS | OUTSIDE).items()
}
_LIFE = {"registration", "protocol", "start", "stop", "close", "decision"}


def table(name):
    found = {state: dict(move.split(">") for move in moves) for state, moves in rows(name).items()}
    for moves in found.values():
        if "RUN" in moves:
            moves.update(dict.fromkeys(RECORDS.keys() - _LIFE, moves.pop("RUN")))
    return found


_ATOMS = {
    "text": lambda value: type(value) is str,
    "texts": lambda value: type(value) is str or (type(value) is list and all(type(each) is str for each in value)),
    "bool": lambda value: type(value) is bool,
    "int": lambda value: type(value) is int,
    "count": lambda value: type(value) is int and 0 <= value < 2**63,
    "amount": lambda value: type(value) in (int, float) and 0 <= value <= 1e15,
    "number": lambda value: type(value) in (int, float) and 0 <= value < math.inf,
    "tree": lambda value: True,
}


def empty(sort):
    if sort.endswith("?") or sort == "tree":
        return None
    return [] if sort[0] == "[" else {} if sort[0] == "{" or sort in PARTS else {"text": "", "bool": False}.get(sort, 0)


def shaped(value, sort):
    """The value with its defaults filled in, and with records as objects."""
    if sort.endswith("?"):
        return None if value is None else shaped(value, sort[:-1])
    if sort in _ATOMS:
        need(_ATOMS[sort](value))
        return value
    if sort[0] == "[":
        need(type(value) is list)
        return [shaped(each, sort[1:-1]) for each in value]
    if sort[0] == "(":
        need(type(value) is list)
        return [shaped(*pair) for pair in zip(value, sort[1:-1].split(","), strict=True)]
    if "|" in sort:
        need(value in sort.split("|"))
        return value
    need(type(value) is dict)
    if sort[0] == "{":
        return {key: shaped(each, sort[1:-1]) for key, each in value.items()}
    record = {}
    for required, name, inner, default in FIELDS[sort]:
        need(name in value or not required)
        record[name] = shaped(value[name] if name in value else json.loads(default) if default else empty(inner), inner)
    need(value.keys() <= record.keys())
    return SimpleNamespace(**record)


def parse(event):
    line = event.body.partition(b"\n")[0].decode()
    record = json.loads(line)
    json.dumps(record, allow_nan=False, ensure_ascii=False).encode()  # refuses NaN, infinities and lone surrogates
    return shaped(record, event.kind)


def plain_path(name):
    return "\0" not in name and not {"", ".", ".."} & set(name.split("/"))


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def canonical(tree):
    if type(tree) is float:
        if tree == 0 or 1e-5 <= abs(tree) < 1e16:
            return format(Decimal(repr(tree)), "f").encode()
        return re.sub(r"e\+?(-?)0*", r"e\1", repr(tree)).encode()
    if type(tree) is list:
        return b"[%b]" % b",".join(map(canonical, tree))
    if type(tree) is not dict:
        return compact(tree)
    if list(tree) == ["$dict"]:
        return b'{"$dict":[%b]}' % b",".join(sorted(map(canonical, tree["$dict"])))
    return b"{%b}" % b",".join(compact(key) + b":" + canonical(tree[key]) for key in sorted(tree))


def is_number(tree):
    match tree:
        case {"$float": "nan" | "inf" | "-inf"}:
            return len(tree) == 1
        case {"$int": str(text)}:
            return len(tree) == 1 and bool(re.fullmatch("-?0x[0-9a-f]+", text))
        case {"$decimal": str(text)}:
            return len(tree) == 1 and Decimal(text) is not None
        case {"$scalar": [str(dtype), item]}:
            return dtype[1:2] in ("b", "i", "u", "f") and is_number(item)
    return type(tree) in (bool, int, float)
