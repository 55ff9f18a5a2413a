"""SPEC.md says what the code does."""

import ast
import json
import re
from pathlib import Path

import msgspec
import pytest
from msgspec import inspect as schema

from ledger import values
from ledger.chain import event, packing, store
from ledger.evidence import sealing, verify
from ledger.state import records, revision, tables
from seals import envelope
from tests.spec import notation, verifier
from tests.spec.notation import SPEC

BOUNDED = {(int, None): "int", (int, 2**63 - 1): "count", (float, 1e15): "amount", (float, None): "number"}


def spelled(kind, parts):
    """A msgspec type in SPEC.md's notation. The parts that it uses are gathered in `parts`."""
    match kind:
        case schema.UnionType(types=types) if all(isinstance(each, schema.LiteralType) for each in types):
            return "|".join(sorted(word for each in types for word in each.values))
        case schema.UnionType(types=types):
            inner = [each for each in types if not isinstance(each, schema.NoneType)]
            text = "/".join(spelled(each, parts) for each in inner).replace("text/[text]", "texts")
            return text + "?" * (len(inner) < len(types))
        case schema.StructType(cls=cls):
            parts[cls.__name__] = fields(cls, parts)
            return cls.__name__
        case schema.ListType(item_type=item) | schema.VarTupleType(item_type=item):
            return f"[{spelled(item, parts)}]"
        case schema.TupleType(item_types=items):
            return f"({','.join(spelled(item, parts) for item in items)})"
        case schema.DictType(value_type=item):
            return f"{{{spelled(item, parts)}}}"
        case schema.LiteralType(values=words):
            return "|".join(sorted(words))
        case schema.IntType() | schema.FloatType():
            name = BOUNDED[int if isinstance(kind, schema.IntType) else float, kind.le]
            assert kind.ge == (None if name == "int" else 0)
            return name
    return {schema.StrType: "text", schema.BoolType: "bool", schema.AnyType: "tree"}[type(kind)]


def fields(cls, parts):
    assert cls.__struct_config__.forbid_unknown_fields, cls
    words = []
    for field in schema.type_info(cls).fields:
        sort = spelled(field.type, parts)
        word = f"{'*' * field.required}{field.encode_name}:{sort}"
        if not field.required:
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            if json.loads(text := msgspec.json.encode(default)) != notation.empty(sort):
                word += f"={text.decode()}"
        words.append(word)
    return sorted(words)


def test_every_kind_field_type_and_default_is_listed():
    parts = {}
    for code, page in ((records.RECORDS, notation.RECORDS), (records.OUTSIDE, notation.OUTSIDE)):
        listed = {kind: sorted(notation.spelled_out(words)) for kind, words in page.items()}
        assert {kind: fields(cls, parts) for kind, cls in code.items()} == listed
    for cls in (records.Step, records.Ending, records.Metadata, sealing.Predicate, sealing.Manifest):
        spelled(schema.type_info(cls), parts)
    assert parts == {name: sorted(words) for name, words in notation.PARTS.items()}


def test_every_kind_is_explained():
    rows = SPEC.partition("| what it records |")[2].partition("\n\n")[0].splitlines()[2:]
    explained = [kind for row in rows for kind in re.findall(r"`(\w+)`", row.split("|")[1])]
    assert sorted(explained) == sorted([*records.RECORDS, *records.OUTSIDE])


@pytest.mark.parametrize("name", ["revision", "call", "task"])
def test_the_tables_are_the_codes(name):
    code = getattr(tables, name.upper())
    spelled = {state: {move.replace(" ", "_"): to for move, to in moves.items()} for state, moves in code.items()}
    assert spelled == notation.table(name)


def test_the_schema_public_kinds_and_purposes_are_the_codes():
    assert notation.block("sql").strip() == store.SCHEMA
    assert set(notation.block("public").split()) == records.PUBLIC_KINDS
    assert {phase: list(words) for phase, words in verify.PURPOSES.items()} == verifier.PURPOSES
    assert f"format {event.FORMAT} with rules {records.RULES}" in SPEC


def test_the_limits_are_the_codes():
    stated = re.findall(r"\| ([\d,]+)[^|]*\|\n", SPEC.partition("## 8. Limits")[2])
    assert [int(number.replace(",", "")) for number in stated] == [
        *(event.MAX_BODY_BYTES, packing.MAX_RATIO, packing.MAX_LINE_RATIO, packing.MAX_DEPTH),
        *(values.MAX_DEPTH, revision.MAX_TASK_DEPTH, envelope.MAX_SEAL_BYTES, envelope.MAX_NAME_CHARS),
    ]


def test_every_value_tag_is_listed():
    code = "".join(path.read_text(encoding="utf-8") for path in Path(values.__file__).parent.glob("*.py"))
    assert set(re.findall(r"`(\$\w+)`", SPEC)) == set(re.findall(r'"(\$\w+)"', code))


def test_the_example_hashes_as_shown():
    example = dict(line.split() for line in notation.block("example").splitlines())
    digest = event.Hasher().body_digest(bytes(16), example["body"].encode())
    assert digest.hex() == example["digest"]
    assert event.Hasher().link(event.GENESIS, digest, tuple(json.loads(example["header"]))).hex() == example["hash"]


def test_canonical_bytes_are_as_described():
    """A schedule's digest rests on these, so a JSON library that spelled one otherwise would break kept ledgers."""
    floats = [
        sign * digits * 10.0**power for sign in (1, -1) for digits in (0, 1, 1.5, 1 / 3) for power in range(-30, 31)
    ]
    texts = ["".join(map(chr, range(0x100))), "\u2028\U0001f600"]
    tree = [*floats, 5e-324, *texts, {"\U0001f600": 1, "\uffff": 2, "a": {"$dict": [[10, 1], [9, 2], ["a", 3]]}}]
    assert values.canonical(tree) == notation.canonical(tree)


def test_the_second_verifier_imports_nothing_of_ours():
    for name in ("verifier", "orders", "notation"):
        tree = ast.parse(Path(__file__).with_name(f"{name}.py").read_text(encoding="utf-8"))
        imported = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        imported += [each.name for node in ast.walk(tree) if isinstance(node, ast.Import) for each in node.names]
        assert not [each for each in imported if re.match(r"(ledger|seals|replay|tests\.support)\b", each)]
