"""`--audit FILE`: an independent verifier's `check_*` functions, run on the recorded revision."""

import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from ledger.values import Unstorable, plain, to_tree
from seals.digests import digest_bytes
from seals.errors import Unusable
from seals.findings import Finding


class Audit:
    def __init__(self, path: Path) -> None:
        source = path.read_bytes()
        self._path = path
        self.identity = {"path": str(path), "sha256": digest_bytes(source).sha256}
        module = sys.modules["_audit"] = ModuleType("_audit")
        module.__file__ = str(path.resolve())
        sys.dont_write_bytecode = True
        sys.path.append(str(path.resolve().parent))
        try:
            with redirect_stdout(sys.stderr):
                exec(compile(source, str(path), "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise Unusable(f"{path} can't be loaded: {self._describe(error)}. Mend it, and replay again.") from None
        self._checks: dict[str, Callable[[Any], Any]] = {
            name.removeprefix("check_"): function
            for name, function in vars(module).items()
            if name.startswith("check_") and callable(function)
        }
        if not self._checks:
            raise Unusable(f"{path} checks nothing. Give it a function such as `def check_scores(revision):`.")

    def run(self, revision: object) -> tuple[dict[str, Any], list[Finding]]:
        """A check fails by raising or by returning False. Anything else that it returns is its result."""
        results, findings = {}, []
        for name, check in self._checks.items():
            why = "it returned False"
            try:
                with redirect_stdout(sys.stderr):
                    results[name] = _result(check(revision))
            except (Exception, SystemExit) as error:
                results[name], why = False, self._describe(error)
            if results[name] is False:
                findings.append(Finding("audit_failed", f"The check {name} failed: {why}", path=str(self._path)))
        return results, findings

    def _describe(self, error: BaseException) -> str:
        lines = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == str(self._path)]
        text = str(error) or (lines[-1].line if lines else "")
        return f"{type(error).__name__}: {text}{f' (line {lines[-1].lineno})' if lines else ''}"


def _result(value: Any) -> Any:
    if hasattr(value, "__await__") or hasattr(value, "__next__"):
        raise TypeError("a check is a plain function, and this one's body never ran")
    try:
        return True if value is None else plain(to_tree(value))
    except Unstorable:
        return repr(value)
