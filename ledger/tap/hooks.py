"""Running our code when a module is imported, and when Python raises an audit event."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ledger.tap import patches
from ledger.tap.frames import installed
from ledger.tap.position import here

_checked: set[str] = set()
_on_import: dict[str, list[Callable[[Any], None]]] = {}
_on_audit: dict[str, list[Callable[..., object]]] = {}


class _Finder:
    """Lets the other finders find a module, and adds our step after it has run."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _on_import:
            return None
        others = (finder for finder in sys.meta_path if finder is not cls and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        # A stand-in, such as the guard's `socket`, imports the real module in its place, which is patched then.
        if getattr(sys.modules.get(name), "__spec__", None) in (module.__spec__, None):
            _apply(name, module, _on_import.get(name, []))


def _apply(name: str, module: Any, functions: list[Callable[[Any], None]]) -> None:
    if name in patches.ONLY_WITH and not patches.has(module, patches.ONLY_WITH[name]):
        return
    problem = None
    if name not in _checked and (absent := patches.missing(name, module)):
        problem = f"{name} has no `{absent[0].rpartition(':')[2].replace('#', '.')}`"
    else:
        _checked.add(name)
    try:
        for patch in () if problem else functions:
            patch(module)
    except Exception as error:
        problem = f"patching {name} failed with {error!r}"
    file = getattr(module, "__file__", None)
    if problem and file and installed(file):  # the study may have a `requests.py` of its own
        from ledger.tap.recorder import active

        if active is None:
            raise ImportError(patches.refusal(name, problem))
        active.give_up("error", patches.refusal(name, problem), here())


def when_imported(name: str, patch: Callable[[Any], None]) -> None:
    """Calls `patch` with the module, now or once it is imported. The module needs a row in `patches.PATCHES`."""
    if name in sys.modules:
        _apply(name, sys.modules[name], [patch])
        return
    if not _on_import:
        sys.meta_path.insert(0, _Finder)
    _on_import.setdefault(name, []).append(patch)


def when_audited(event: str, handler: Callable[..., object]) -> None:
    """Calls `handler` with the event's arguments whenever Python raises this audit event."""
    if not _on_audit:
        sys.addaudithook(_audit)
    _on_audit.setdefault(event, []).append(handler)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _on_audit:
        for handler in _on_audit[event]:
            handler(*arguments)
