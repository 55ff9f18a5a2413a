"""Reading `ledger.toml`. A misspelt ceiling must never pass for no ceiling, so every key is checked."""

from __future__ import annotations

import difflib
import itertools
import math
import re
import tomllib
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import inspect as schema

from ledger.providers.identity import runs_in_the_cloud
from ledger.state.protocol import FREE, Attest, Budget, Price, Programs, Protocol, StopRules, Timestamp, address
from seals.errors import Unusable
from seals.paths import way_up

MAX_BYTES = 1 << 20

_VIAS = ("openrouter", "ollama", "response")
_FUNCTION = re.compile(r"(?!\d)\w+(\.(?!\d)\w+)*:(?!\d)\w+")
_HOST = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?")
_SERVICE = re.compile(rf"https?://{_HOST.pattern}([/?][!-~]*)?")
_PLACES: dict[type[msgspec.Struct], str] = {
    Protocol: "at the top of the file, above the first [table]",
    Programs: "under [programs]",
    Budget: "under [budget]",
    StopRules: "under [stop]",
    Attest: "under [[attest]]",
    Timestamp: "under [timestamp]",
    Price: 'under [prices."MODEL"]',
}


def parse_protocol(data: bytes) -> Protocol:
    """The protocol in a file's bytes. Raises Unusable, naming the first fault and how to mend it."""
    if len(data) > MAX_BYTES:
        raise _fault("the file is larger than 1 MiB. Move long texts to files named in `sources`.")
    try:
        document = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise _fault("the file isn't UTF-8. Save it as UTF-8.") from None
    except RecursionError:
        raise _fault("lists or tables are nested too deeply. No setting needs more than three levels.") from None
    except ValueError as error:
        raise _fault(f"not valid TOML: {error}. Mend that line.") from None
    _check(document, schema.type_info(Protocol), "")
    protocol = msgspec.convert(document, Protocol)
    _check_globs(protocol)
    _check_routes(protocol.attest)
    _check_providers(protocol.providers)
    if protocol.timestamp and not _SERVICE.fullmatch(protocol.timestamp.url):
        raise _fault("timestamp.url must start with https:// or http://, and hold no password, since it is public.")
    return protocol


def _fault(message: str) -> Unusable:
    return Unusable(f"ledger.toml: {message}")


def _check(value: Any, kind: schema.Type, where: str) -> None:
    """Walks the document beside the structs' own schema, to word each fault in the file's terms."""
    options = kind.types if isinstance(kind, schema.UnionType) else (kind,)
    for option in options:
        match option, value:
            case schema.StructType(), dict():
                _check_table(value, option, where)
            case schema.DictType(), dict():
                for key, item in value.items():
                    _check_entry(key, item, option.value_type, where)
            case schema.CollectionType(), list():
                for position, item in enumerate(value, 1):
                    _check(item, option.item_type, f"{where}[{position}]")
            case schema.LiteralType(), str():
                if value not in option.values:
                    raise _fault(f"{where} can't be {value!r:.60}. {_nearest(value, map(str, option.values))}")
            case (schema.IntType(), int()) | (schema.FloatType(), int() | float()) if type(value) is not bool:
                if not 0 <= value < 2**63:
                    advice = " Leave the key out for no limit." if value == math.inf else ""
                    raise _fault(f"{where} must be a finite number, 0 or more, not {_show(value)}.{advice}")
            case schema.StrType(), str():
                pass
            case _:
                continue
        return
    wanted = " or ".join(_wanted(option, where) for option in options if not isinstance(option, schema.NoneType))
    raise _fault(f"{where} must be {wanted}, not {_show(value)}.")


def _check_table(table: dict[str, Any], kind: schema.StructType, where: str) -> None:
    fields = {field.name: field for field in kind.fields}
    for key, value in table.items():
        if key not in fields:
            homes = [place for struct, place in _PLACES.items() if key in struct.__struct_fields__]
            advice = f"It belongs {homes[0]}." if homes else _nearest(key, fields)
            raise _fault(f"unknown key {key!r:.60}{f' in {where}' if where else ''}. {advice}")
        _check(value, fields[key].type, f"{where}.{key}" if where else key)
    for name, field in fields.items():
        if field.required and name not in table:
            raise _fault(f"{where} has no {name!r}. Add it, as {_wanted(field.type, name)}.")


def _check_entry(model: str, value: Any, kind: schema.Type, where: str) -> None:
    # TOML reads an unquoted gpt-4.1 as the table "gpt-4" with the key "1".
    if isinstance(value, dict):
        for rest, inner in value.items():
            if isinstance(inner, dict) or isinstance(kind, schema.StrType):
                name = f"{model}.{rest}"
                raise _fault(f"a name with a dot needs quotes. In {where}, write {name!r:.80}.")
    _check(value, kind, f"{where}.{model!r:.80}")


def _wanted(kind: schema.Type, where: str) -> str:
    match kind:
        case schema.IntType():
            return "a whole number"
        case schema.FloatType():
            return "a number"
        case schema.LiteralType():
            return "one of " + ", ".join(map(repr, kind.values))
        case schema.CollectionType(item_type=schema.StructType()):
            return f"a list of tables, each headed [[{where}]]"
        case schema.CollectionType():
            return "a list in [brackets]"
        case schema.StructType():
            return f"a table (its keys: {', '.join(field.name for field in kind.fields)})"
        case schema.DictType():
            return f"a table keyed by {'host' if where == 'providers' else 'model name'}"
    return "text in quotes"


def _show(value: object) -> str:
    match value:
        case dict():
            return "a table"
        case list():
            return "a list"
        case str():
            return f"the text {value!r:.60}"
        case int() if value.bit_length() > 63:
            return "one so large"
    return str(value).lower()


def _nearest(word: str, names: Iterable[str]) -> str:
    valid = list(names)
    if close := difflib.get_close_matches(word[:60].lower(), valid, n=1, cutoff=0.5):
        return f"Did you mean {close[0]!r}?"
    return f"Use one of: {', '.join(valid)}."


def _check_globs(protocol: Protocol) -> None:
    for key in ("sources", "private", "volatile"):
        for glob in getattr(protocol, key):
            if not glob.strip():
                raise _fault(f"{key} has an empty pattern. Remove it.")
            within = way_up(glob)[1]  # data may lie beside the project
            if within.removeprefix("!").startswith(("/", "~/")) or ".." in re.split(r"[/\\!]", within):
                raise _fault(
                    f"{glob!r:.80} in {key} leaves the project. "
                    'Write it relative to the project folder, such as "prompts/**" or "../data/*.csv".'
                )


def _check_routes(routes: tuple[Attest, ...]) -> None:
    taken = set()
    for position, route in enumerate(routes, 1):
        where = f"attest[{position}]"
        if route.via not in _VIAS and not _FUNCTION.fullmatch(route.via):
            advice = _nearest(route.via, [*_VIAS, "module:function"])
            raise _fault(f"{where}.via can't be {route.via!r:.60}. {advice}")
        if not route.poll or any(later <= earlier for earlier, later in itertools.pairwise(route.poll)):
            raise _fault(f"{where}.poll must list ascending seconds after the return, such as [0, 2, 5].")
        if not route.models or not all(name.strip() for pair in route.models.items() for name in pair):
            raise _fault(
                f"{where}.models must name each model asked for and the identity to accept, "
                'such as models = { "vendor/model" = "vendor/model-20260709" }.'
            )
        if route.via == "ollama" and (cloud := next(filter(runs_in_the_cloud, route.models), None)):
            raise _fault(
                f"{where}: {cloud!r:.80} runs in Ollama's cloud, so its digest covers no weights and can't attest it."
                ' Use a local model, or via = "response".'
            )
        place = None if route.host is None else _address(route.host, f"{where}.host")
        if place in taken:
            covered = f"the host {route.host!r}" if route.host else "every host"
            raise _fault(f"two [[attest]] entries cover {covered}. Merge them, or give each its own `host`.")
        taken.add(place)


def _check_providers(providers: dict[str, str]) -> None:
    for host, name in providers.items():
        _address(host, "each key under [providers]")
        if name != FREE:
            from ledger.providers.price_list import provider_names

            if name not in provider_names():
                advice = _nearest(name, [FREE, *provider_names()])
                raise _fault(f"providers.{host!r} can't be {name!r:.60}: the price list has no such provider. {advice}")


def _address(host: str, where: str) -> tuple[str, int | None]:
    try:
        if _HOST.fullmatch(host):
            return address(host)
    except ValueError:  # no such port, or no such IPv6 address
        pass
    raise _fault(f'{where} must be a name with an optional port, such as "localhost:11434", not {host!r:.80}.')
