"""`replay --recorded-packages`: a replay by another interpreter, which runs `replay.child`."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import msgspec

from ledger.state import records as r
from replay.options import Options
from replay.packages import Environment, NotBuilt
from replay.receipt import Receipt
from seals.errors import Unusable
from seals.findings import Finding


class Job(msgspec.Struct):
    """The arguments of `replay.run.replay`."""

    ledger: Path
    name: str | None
    trust: frozenset[str]
    options: Options


def replay_apart(job: Job, registered: r.Registration, announce: Callable[[str], None]) -> Receipt:
    """Call this only for a registration that a trusted seal vouches for: installing a package runs its code."""
    built = Environment(registered)
    built.prepare(announce)
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
    path = os.pathsep.join([str(built.python.parent), os.environ.get("PATH", os.defpath)])
    variables |= {"PATH": path, "VIRTUAL_ENV": str(built.folder)}
    request = msgspec.json.encode(job, enc_hook=str)
    command = [str(built.python), "-P", "-m", "replay.child"]
    done = subprocess.run(command, input=request, stdout=subprocess.PIPE, env=variables, check=False)
    if done.returncode:
        raise NotBuilt(f"sealtrail can't run in the recorded packages. Remove {built.folder}, or replay without them.")
    receipt: Receipt | str = msgspec.json.decode(done.stdout, type=Receipt | str)
    if isinstance(receipt, str):
        raise Unusable(receipt)
    differences = built.differences()
    receipt.recorded_packages = True
    receipt.notes += differences
    if differences and any("No module named" in finding.message for finding in receipt.findings):
        receipt.findings = list(map(_as_doubt, receipt.findings))
    return receipt


def _as_doubt(finding: Finding) -> Finding:
    """A study that lacks a package fails through no fault of its own. Changed files are findings all the same."""
    about_files = finding.code in ("source_changed", "input_changed", "output_edited")
    return finding if about_files else msgspec.structs.replace(finding, inconclusive=True)
