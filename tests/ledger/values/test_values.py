import collections
import copy
import dataclasses
import datetime as dt
import enum
import functools
import json
import math
import os
import pathlib
import subprocess
import sys
import time
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction
from typing import Generic, TypeVar

import msgspec
import numpy as np
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.values import (
    MAX_DEPTH,
    Instance,
    Unstorable,
    canonical,
    dumps,
    from_tree,
    loads,
    number,
    plain,
    to_tree,
)
from seals.errors import Unusable
from tests.support.value_strategies import seeded, values

T = TypeVar("T")
Pair = collections.namedtuple("Pair", "left right")


class Arm(enum.StrEnum):
    CONTROL = "control"


class Level(enum.IntEnum):
    HIGH = 2


class Access(enum.Flag):
    READ = 1
    WRITE = 2


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: float
    type: str = "plain"


class Answer(pydantic.BaseModel, extra="allow"):
    score: int
    note: str = ""
    _origin: str = "default"


class Box(pydantic.BaseModel, Generic[T]):
    item: T


class Scores(pydantic.RootModel[list[int]]):
    pass


def again(value):
    return from_tree(msgspec.json.decode(dumps(value)), classes=True)


def python(code, *args, **env):
    command = [sys.executable, "-c", code, *args]
    return subprocess.run(command, env=os.environ | env, capture_output=True, check=True, text=True).stdout


# Ledgers already written hold these bytes: a change here breaks them.
STORED = [
    ({"a": [1, 1.0, True, None, -0.0, "é\n"]}, '{"a":[1,1.0,true,null,-0.0,"é\\n"]}'),
    (math.nan, '{"$float":"nan"}'),
    (-math.inf, '{"$float":"-inf"}'),
    (-(2**63) - 1, '{"$int":"-0x8000000000000001"}'),
    ("a\ud800", '{"$str":["a",55296]}'),
    (b"hi", '{"$bytes":"hi"}'),
    (bytearray(b"\xff"), '{"$bytearray":{"$base64":"/w=="}}'),
    ((1, ()), '{"$tuple":[1,{"$tuple":[]}]}'),
    ({2, 1}, '{"$set":[1,2]}'),
    (frozenset({1}), '{"$frozenset":[1]}'),
    ({2: "b", 1: "a"}, '{"$dict":[[2,"b"],[1,"a"]]}'),
    ({"$tuple": []}, '{"$dict":[["$tuple",[]]]}'),
    (collections.OrderedDict(a=1), '{"$ordereddict":[["a",1]]}'),
    (collections.Counter("aa"), '{"$counter":{"a":2}}'),
    (collections.defaultdict(list, a=[]), '{"$defaultdict":[{"a":[]},"list"]}'),
    (collections.deque([1], 3), '{"$deque":[[1],3]}'),
    (dt.date(2026, 1, 2), '{"$date":"2026-01-02"}'),
    (dt.time(3, 4, tzinfo=dt.UTC), '{"$time":["03:04:00+00:00",0,null]}'),
    (
        dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
        '{"$datetime":["2026-10-25T02:30:00+01:00",1,{"key":"Europe/Paris"}]}',
    ),
    (
        dt.datetime(2026, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=-5), "EST")),
        '{"$datetime":["2026-01-02T00:00:00-05:00",0,{"name":"EST"}]}',
    ),
    (dt.timedelta(microseconds=-1), '{"$timedelta":[-1,86399,999999]}'),
    (Decimal("1.10"), '{"$decimal":"1.10"}'),
    (uuid.UUID(int=1), '{"$uuid":"00000000-0000-0000-0000-000000000001"}'),
    (complex(-0.0, math.inf), '{"$complex":[-0.0,{"$float":"inf"}]}'),
    (Fraction(1, 3), '{"$fraction":[1,3]}'),
    (pathlib.Path("a/b"), '{"$path":["Path","a/b"]}'),
    (pathlib.PureWindowsPath("c:/a"), '{"$path":["PureWindowsPath","c:\\\\a"]}'),
    (range(1, 9, 2), '{"$range":[1,9,2]}'),
    (np.float64(0.5), '{"$scalar":["<f8",0.5]}'),
    (np.array([[1], [2]], "int8"), '{"$array":["|i1",[2,1],[1,2]]}'),
    (Level.HIGH, '{"$enum":{"type":"M:Level","fields":{"name":"HIGH","value":2}}}'),
    (Pair(1, 2), '{"$namedtuple":{"type":"M:Pair","fields":{"left":1,"right":2}}}'),
    (Point(1.5), '{"$dataclass":{"type":"M:Point","fields":{"x":1.5,"type":"plain"}}}'),
    (
        Answer(score=1, more=2),
        '{"$model":{"type":"M:Answer","fields":{"score":1,"note":""},"extra":{"more":2},'
        '"private":{"_origin":"default"},"set":["more","score"]}}',
    ),
]


@pytest.mark.parametrize(("value", "stored"), STORED, ids=range(len(STORED)))
def test_each_type_has_its_stored_form_and_comes_back(value, stored):
    assert dumps(value).decode() == stored.replace("M:", f"{__name__}:")
    assert repr(again(value)) == repr(value)
    assert type(again(value)) is type(value)
    assert dumps(loads(dumps(value))) == dumps(value)
    assert json.dumps(plain(to_tree(value)), allow_nan=False)


@seeded
@given(values)
def test_any_value_survives_json_and_msgpack(value):
    tree = to_tree(value)
    assert repr(msgspec.msgpack.decode(msgspec.msgpack.encode(tree))) == repr(tree)
    assert repr(json.loads(dumps(value))) == repr(tree)
    assert b"\n" not in dumps(value)
    assert same(loads(dumps(value)), value)
    assert json.dumps(plain(tree), allow_nan=False)


def same(a, b):
    if type(a) is not type(b):
        return False
    if isinstance(a, dict):
        return same(list(a.items()), list(b.items()))
    if isinstance(a, frozenset):
        return same(sorted(a, key=repr), sorted(b, key=repr))
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return repr(a) == repr(b)


@pytest.mark.parametrize(
    "odd",
    [(1,), math.nan, Arm.CONTROL, Level.HIGH, np.float64(1), 2**63, {1: 1}, {Arm.CONTROL: 1}, "$5", {1}],
)
def test_the_fast_path_takes_nothing_odd_for_plain_json(odd):
    assert repr(again({"a": [{"b": odd}]})) == repr({"a": [{"b": odd}]})


@pytest.mark.parametrize(
    "value",
    [
        np.array([np.nan, -0.0, np.inf, 0.1], "float32"),
        np.array([0.1], ">f2"),
        np.array([2**64 - 1], "uint64"),
        np.arange(6).reshape(2, 3).T,
        np.array(3 + 1j, "complex64"),
        np.zeros((2, 0, 3)),
        np.array(["a", "éé"]),
        np.array(["a", "éé"], "T"),
        np.array([b"\xff", b""]),
        np.array(["2026-01-02T03:04:05.000000006", "NaT"], "datetime64[ns]"),
        np.fromiter([[1, 2], [3, 4]], object),
        np.timedelta64(5, "s"),
        np.bool_(True),
        np.str_(""),
        np.float32(0.1),
    ],
    ids=repr,
)
def test_numpy_data_keeps_dtype_shape_and_bits(value):
    back = again(value)
    assert (type(back), back.dtype, back.shape, repr(back)) == (
        type(value),
        value.dtype,
        value.shape,
        repr(value),
    )
    assert value.dtype.kind in "OT" or back.tobytes() == value.tobytes()


def test_a_reader_without_numpy_gets_lists(monkeypatch):
    data = dumps([np.eye(2, dtype=int), np.float32(0.5)])
    monkeypatch.setitem(sys.modules, "numpy", None)
    assert loads(data) == [[[1, 0], [0, 1]], 0.5]


@pytest.mark.parametrize(
    "value",
    [Access.READ | Access.WRITE, Access(0), Scores([1]), Box[Point](item=Point(1)), {Point(1): Arm.CONTROL}],
)
def test_flags_root_models_and_generic_models_come_back_equal(value):
    assert again(value) == value


def test_a_local_dataclass_is_rebuilt_without_running_post_init():
    @dataclasses.dataclass
    class Doubled:
        n: int

        def __post_init__(self):
            self.n *= 2
            self.derived = self.n + 1

        @functools.cached_property
        def lazy(self):
            return object()

    value = Doubled(2)
    assert value.lazy
    assert type(again(value)) is Doubled
    assert vars(again(value)) == {"n": 4, "derived": 5}


def test_a_model_is_rebuilt_without_validation():
    value = Answer.model_construct(score="not a number")
    value._origin = "changed"
    back = again(value)
    assert (back.score, back._origin, back.model_fields_set) == ("not a number", "changed", {"score"})


def test_an_openai_response_keeps_extras_and_unset_fields():
    from openai.types.chat import ChatCompletion

    body = {"id": "c1", "provider": {"$ref": 1}, "choices": [{"message": {"content": "hi", "thought": "x"}}]}
    reply = ChatCompletion.construct(**body)
    reply._request_id = "req_1"
    back = again(reply)
    assert (back, back.to_dict(), back._request_id) == (reply, body, "req_1")
    assert loads(dumps(reply)).choices[0].message.thought == "x"


def test_a_new_process_finds_local_and_unimported_classes(tmp_path):
    (tmp_path / "shapes.py").write_text("import enum\nclass Side(enum.Enum):\n    LEFT = 1\n")
    code = """
import dataclasses, sys
from ledger.values import loads
def main():
    @dataclasses.dataclass(slots=True)
    class Local:
        side: object
    value = loads(sys.argv[1].encode(), classes=True)
    print(type(value) is Local, value.side)
main()
"""
    side = {"$enum": {"type": "shapes:Side", "fields": {"name": "LEFT", "value": 1}}}
    tree = {"$dataclass": {"type": "__main__:main.<locals>.Local", "fields": {"side": side}}}
    assert python(code, json.dumps(tree), PYTHONPATH=str(tmp_path)) == "True Side.LEFT\n"


def test_a_spawned_workers_class_is_stored_under_main():
    worker_class = collections.namedtuple("Row", "a", module="__mp_main__")
    assert to_tree(worker_class(1))["$namedtuple"]["type"] == "__main__:Row"


def test_a_reader_imports_nothing_that_the_ledger_names(tmp_path, monkeypatch):
    (tmp_path / "named_by_ledger.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    tree = {"$dataclass": {"type": "named_by_ledger:Block", "fields": {"type": "text", "n": {"$tuple": [1]}}}}
    block = from_tree(tree)
    assert isinstance(block, Instance)
    assert (block.type, block["type"], block.n) == ("named_by_ledger:Block", "text", (1,))
    assert {block} == {copy.deepcopy(block)} != {loads(dumps(Point(1)))}
    assert not hasattr(block, "other")


@pytest.mark.parametrize(
    ("name", "tag"), [("nowhere:Gone", "$enum"), ("os:getcwd", "$enum"), ("pathlib:Path", "$dataclass")]
)
def test_a_name_that_is_no_such_class_is_refused(name, tag):
    with pytest.raises(Unusable, match="no such class"):
        from_tree({tag: {"type": name, "fields": {}}}, classes=True)


def test_a_class_that_changed_since_recording_is_named():
    tree = to_tree(Pair(1, 2))
    del tree["$namedtuple"]["fields"]["right"]
    with pytest.raises(Unusable, match=r"no longer fits .*Pair"):
        from_tree(tree, classes=True)


def test_set_order_ignores_the_hash_seed_and_nothing_slow_is_imported():
    code = """
import sys, ledger.credentials
from ledger.values import dumps
print(dumps({*"abcdefgh", frozenset("xyz")}), {"numpy", "pydantic", "dataclasses"} & set(sys.modules))
"""
    first, second = (python(code, PYTHONHASHSEED=seed) for seed in "12")
    assert first == second
    assert first.endswith("set()\n")


class Label(str):
    pass


@dataclasses.dataclass
class Failure(Exception):
    code: int


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"rows": [0, Point(object())]}, r"type object \(at value\['rows'\]\[1\]\.x\)\. Use plain data"),
        ([Label("a")], r"Label .*`str\(\.\.\.\)`"),
        (iter([]), r"list_iterator.*`list\(\.\.\.\)`"),
        (Point, "type type"),
        (Failure(1), "Failure"),
        (np.ma.array([1], mask=[True]), r"MaskedArray.*`\.tolist\(\)`"),
        (np.zeros(1, "i4,f4"), "dtype"),
    ],
)
def test_an_unstorable_value_is_named_with_its_place_and_a_remedy(value, message):
    with pytest.raises(Unstorable, match=message):
        dumps(value)


def test_a_cycle_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(Unstorable, match="contains itself"):
        dumps(loop)


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: {1: v}, Point])
def test_nesting_works_up_to_the_limit_and_is_refused_past_it(wrap):
    value = 0
    for _ in range(MAX_DEPTH):
        value = wrap(value)
    assert canonical(to_tree(again(value))) == canonical(to_tree(value))
    assert plain(to_tree(value))
    with pytest.raises(Unstorable, match="more than 100 deep"):
        dumps(wrap(value))


@pytest.mark.parametrize(
    "data",
    [
        b"{",
        b'"\xff"',
        b"[" * 100_000,
        b'{"$new":1}',
        b'{"$tuple":"ab"}',
        b'{"$set":[[]]}',
        b'{"$decimal":"x"}',
        b'{"$fraction":[1,0]}',
        b'{"$path":["os","a"]}',
        b'{"$array":["<f8",[1000000,1000000],[]]}',
        b'{"$array":["V8",[0],[]]}',
        b'{"$model":{}}',
    ],
    ids=lambda data: ascii(data[:30]),
)
def test_malformed_data_is_unusable(data):
    with pytest.raises(Unusable, match="ledger verify"):
        loads(data)


@seeded
@given(st.sampled_from([to_tree(value) for value, _ in STORED[1:]]), st.data())
def test_a_damaged_tree_raises_nothing_but_unusable(tree, data):
    ((tag, payload),) = copy.deepcopy(tree).items()
    junk = data.draw(st.sampled_from([None, -1, 1.5, "", "x", [], [[]], {}, {"a": 1}]))
    if isinstance(payload, list | dict) and payload:
        places = list(payload) if isinstance(payload, dict) else range(len(payload))
        payload[data.draw(st.sampled_from(places))] = junk
    else:
        payload = junk
    for read in (from_tree, functools.partial(from_tree, classes=True), plain, number, canonical):
        try:
            read({tag: payload})
        except Unusable as error:
            assert "ledger" in str(error)


def test_canonical_ignores_dict_order_and_tells_types_apart():
    def key(value):
        return canonical(to_tree(value))

    assert key({"a": {1: math.nan, 2: 0}, "b": 1}) == key({"b": 1, "a": {2: 0, 1: -math.nan}})
    ordered = collections.OrderedDict
    distinct = [1, 1.0, True, "1", b"1", 0.0, -0.0, [1], (1,), {1}, ordered(a=1, b=2), ordered(b=2, a=1)]
    assert len({key(value) for value in distinct}) == len(distinct)


def test_plain_is_readable():
    value = {
        (1, 2): [
            math.nan,
            -math.inf,
            2**70,
            "\ud800",
            {3},
            np.eye(2, dtype=int),
            np.datetime64("2026-01-02"),
        ],
        "more": [Point(1.5), Arm.CONTROL, Level.HIGH, Decimal("1.10"), {1: "int", "1": "text"}],
    }
    assert plain(to_tree(value)) == {
        "[1, 2]": ["NaN", "-Infinity", 2**70, "\ud800", [3], [[1, 0], [0, 1]], "2026-01-02"],
        "more": [{"x": 1.5, "type": "plain"}, "control", "HIGH", "1.10", [[1, "int"], ["1", "text"]]],
    }


def test_number_reads_real_numbers_only():
    numbers = [True, 2, np.float32(0.5), np.bool_(False), Decimal("1.5"), 2**70, -(10**400), math.inf]
    assert [number(to_tree(n)) for n in numbers] == [1, 2, 0.5, 0, 1.5, 2.0**70, -math.inf, math.inf]
    assert math.isnan(number(to_tree(Decimal("sNaN"))))
    others = ["1", None, [1], 1j, np.timedelta64(1, "s"), np.array([1.0]), {"a": 1}]
    assert {number(to_tree(other)) for other in others} == {None}
    assert {number({tag: "1", "more": 0}) for tag in ("$float", "$int", "$decimal", "$scalar")} == {None}


def test_a_huge_dict_that_is_nearly_in_order_has_its_canonical_bytes_at_once():
    keys = [*(f"{n:06}" for n in range(1, 100_000)), "\uffff", "\U0001f600", "000000"]
    began = time.process_time()
    data = canonical(dict.fromkeys(keys, 1))
    assert time.process_time() - began < 2
    assert data == b"{%b}" % b",".join(b'"%b":1' % key for key in sorted(map(str.encode, keys)))
