"""The `ledger` command. Each command's module is imported only when it runs."""

from importlib import import_module
from typing import NoReturn

import click

from ledger.chain import forks
from seals import console

COMMANDS = {
    "run": "recording",
    "resolve": "amending",
    "freeze": "amending",
    "retire": "amending",
    "note": "amending",
    "lookup": "amending",
    "verify": "checking",
    "ls": "billing",
    "cost": "billing",
    "show": "reading",
    "log": "reading",
    "diff": "comparing",
    "restore": "restoring",
    "report": "reporting",
    "view": "reporting",
    "export": "exporting",
}


class _Lazy(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"ledger.cli.{COMMANDS[cmd_name]}"), cmd_name)  # type: ignore[no-any-return]


@click.group(cls=_Lazy)
@click.version_option(package_name="sealtrail")
def cli() -> None:
    """Record an LLM study into a sealed ledger, and check, read and compare what it holds."""


def main() -> NoReturn:
    forks.allow()
    console.run(cli)
