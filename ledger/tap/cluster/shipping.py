"""Sending a cell's function to a worker that has imported the same script.

The script's globals travel by name, so a worker uses its own SDK client and its own key. A global that the
function needs is sent along if it is plain data, which the `__main__` guard may have changed, and in case the
worker lacks it. One that can't be pickled, such as a client made under the guard, is made again there by the
expression that was assigned to it. A path inside the project arrives as the same path in the worker's copy.
"""

import ast
import io
import marshal
import os
import pickle
import sys
from contextlib import suppress
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from cloudpickle import Pickler

from ledger.tap.cluster.reach import functions_in, names_in
from ledger.tap.position import MUTED, at
from ledger.tap.recorder import Recorder
from ledger.values import Unstorable, to_tree
from seals.errors import Unusable

_ATOMS = (type(None), bool, int, float, str, bytes, tuple, ModuleType)


def _inside(text: str, folder: str) -> bool:
    return text == folder or text.startswith(f"{folder}/")


def relocated(tree: Any, project: str, root: str) -> Any:
    """A copy of the value in which each path inside `project` is moved to `root`."""
    if isinstance(tree, dict):
        return {key: relocated(value, project, root) for key, value in tree.items()}
    if isinstance(tree, list):
        return [relocated(each, project, root) for each in tree]
    return root + tree[len(project) :] if isinstance(tree, str) and _inside(tree, project) else tree


def variables() -> dict[str, str]:
    """The study's environment. The runner passes on to workers the variables that the script set, but no secret."""
    with at(MUTED):
        return os.environ.copy()


class _Packer(Pickler):  # type: ignore[misc]
    """Pickles `value`, and adds the names of the globals that it refers to to `needed`."""

    def __init__(self, file: io.BytesIO, value: Any, by_id: dict[int, str], needed: set[str], root: str) -> None:
        super().__init__(file)
        self._value, self._by_id, self._needed, self._root = value, by_id, needed, root

    def persistent_id(self, value: Any) -> str | tuple[type, str] | None:
        if (type(value) is str or isinstance(value, PurePath)) and _inside(str(value), self._root):
            return type(value), str(value)[len(self._root) :]
        name = None if value is self._value else self._by_id.get(id(value))
        if name is not None:
            self._needed.add(name)
        return name

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, FunctionType) or value.__globals__ is not vars(sys.modules["__main__"]):
            return super().reducer_override(value)
        self._needed |= names_in(value.__code__)
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        state = closure, value.__defaults__, value.__kwdefaults__, vars(value)
        return _function, (marshal.dumps(value.__code__),), state, None, None, _complete


def _function(data: bytes) -> FunctionType:
    code = marshal.loads(data)
    closure = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, vars(sys.modules["__main__"]), closure=closure)


def _complete(function: FunctionType, state: tuple[list[Any], Any, Any, dict[str, Any]]) -> None:
    closure, function.__defaults__, function.__kwdefaults__, attributes = state
    for cell, value in zip(function.__closure__ or (), closure, strict=True):
        cell.cell_contents = value
    vars(function).update(attributes)


def _is_data(value: Any) -> bool:
    try:
        to_tree(value)
    except Unstorable:
        return type(value).__name__ in ("Namespace", "SimpleNamespace", "DataFrame", "Series")
    return True


class _Made:
    """Unpickles as the value of an expression of the script."""

    def __init__(self, code: CodeType) -> None:
        self._code = code

    def __reduce__(self) -> tuple[Any, ...]:
        return _evaluate, (marshal.dumps(self._code),)


def _evaluate(code: bytes) -> Any:
    return eval(marshal.loads(code), vars(sys.modules["__main__"]))


def _maker(name: str) -> CodeType:
    """The one expression that the script's top level assigns to a name. Raises ValueError if there isn't just one."""
    path = sys.modules["__main__"].__file__ or ""
    with io.open_code(path) as file:
        nodes: list[ast.AST] = [ast.parse(file.read())]
    values = []
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.withitem):
            targets = getattr(node, "targets", [getattr(node, "target", getattr(node, "optional_vars", None))])
            if any(isinstance(target, ast.Name) and target.id == name for target in targets):
                values.append(node.context_expr if isinstance(node, ast.withitem) else node.value)
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            nodes += ast.iter_child_nodes(node)
    (value,) = filter(None, values)
    return compile(ast.Expression(value), path, "eval")


def pack(function: Any, recorder: Recorder) -> bytes:
    script = {name: value for name, value in vars(sys.modules["__main__"]).items() if not name.startswith("__")}
    by_id = {id(value): name for name, value in script.items() if not isinstance(value, _ATOMS)}
    needed: set[str] = set()

    def dump(value: Any, itself: Any) -> bytes:
        _Packer(file := io.BytesIO(), itself, by_id, needed, recorder.config.root).dump(value)
        if recorder.secrets.scrub(data := file.getvalue()) != data:
            raise ValueError("it holds a credential")
        return data

    try:
        main = dump(function, None)
    except Exception as error:
        raise Unusable(
            f"The cell's function can't be sent to the cluster: {error}. Make what it needs at the top level of the"
            " script, where each worker makes its own."
        ) from None
    shipped: dict[str, tuple[bool, bytes | str, set[str]]] = {}
    while names := (needed & script.keys()) - shipped.keys():
        for name in names:
            value = script[name]
            for inner in functions_in(value):
                needed |= names_in(inner.__code__)
            try:
                shipped[name] = _is_data(value), dump(value, value), set()
            except Exception as error:
                shipped[name] = False, str(error), set()
                with suppress(ValueError):
                    code = _maker(name)
                    needed |= names_in(code)
                    shipped[name] = False, dump(_Made(code), None), names_in(code)
    return pickle.dumps((main, shipped))


def unpack(data: bytes, imported: set[str], root: str) -> tuple[Any, list[str]]:
    """The function, and the globals of plain data that came with it.

    `imported` are the globals that this worker's import of the script made.
    """
    main, shipped = pickle.loads(data)
    script, copies = vars(sys.modules["__main__"]), [name for name, (is_data, *_) in shipped.items() if is_data]

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: str | tuple[type, str]) -> Any:
            if not isinstance(name, str):
                return name[0](root + name[1])
            if name in shipped:
                is_data, value, needs = shipped.pop(name)
                if isinstance(value, bytes) and (is_data or name not in imported):
                    for other in needs:
                        if other in shipped:
                            self.persistent_load(other)
                    script[name] = Unpacker(io.BytesIO(value)).load()
                elif name not in imported:
                    raise Unusable(
                        f"The cells use `{name}`, which can't be sent to the cluster: {value}. Make it above the"
                        " `__main__` guard, where each worker makes its own."
                    )
            return script[name]

    unpacker = Unpacker(io.BytesIO(main))
    for name in list(shipped):
        unpacker.persistent_load(name)
    return unpacker.load(), copies
