"""`ledger report` and `ledger view`: one page, saved or served."""

import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import click

from ledger.cli.completion import complete_label, complete_revision
from ledger.cli.options import ledger_option, say
from seals import console
from seals.findings import exit_code
from seals.keys import trusted

_Paths = tuple[Path, ...]

by_option = click.option(
    "--by",
    multiple=True,
    metavar="LABEL",
    shell_complete=complete_label,
    help="Compare cells by this label. Repeatable. Default: condition, arm, or the first label with a few values.",
)


@click.command()
@click.argument("revision", required=False, metavar="[REV]", shell_complete=complete_revision)
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), metavar="FILE", help="The page.")
@by_option
@ledger_option
@console.key_option
@console.tsa_cert_option
def report(
    revision: str | None, output: Path, by: tuple[str, ...], ledger: Path, keys: _Paths, tsa_certs: _Paths
) -> None:
    """Verify the ledger, and save it as one offline HTML page that opens at REV (default: the newest).

    Exits as `ledger verify` does. The page of a broken ledger holds only the findings.

    \b
    Example:
      ledger report -o report.html
    """
    from ledger.views.report.page import write_report
    from ledger.views.report.site import Options

    verdict, private = write_report(ledger, revision, output, Options(trusted(keys), tsa_certs, [*dict.fromkeys(by)]))
    for finding in verdict.findings:
        say(f"{finding.code}: {finding.message}")
    click.echo(console.inert(f"Wrote {output}."))
    if private:
        say("It holds what the ledger keeps private. For a page to publish, report on a copy from `ledger export`.")
    sys.exit(exit_code(verdict.findings))


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free port.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@by_option
@ledger_option
@console.key_option
@console.tsa_cert_option
def view(port: int, no_browser: bool, by: tuple[str, ...], ledger: Path, keys: _Paths, tsa_certs: _Paths) -> None:
    """Verify the ledger, and read it in a browser. The page follows a run that is in progress.

    It serves on 127.0.0.1 until Ctrl-C, and never writes. The address holds a secret: whoever has it, and can
    reach this machine's loopback, can read the ledger.
    """
    from ledger.views.report.site import Options
    from ledger.views.viewer.following import Follower
    from ledger.views.viewer.server import Server

    options = Options(trusted(keys), tsa_certs, [*dict.fromkeys(by)])
    with ExitStack() as stack:
        server = stack.enter_context(Server(ledger, port))
        server.follower = stack.enter_context(closing(Follower(ledger, options)))
        for finding in server.follower.verdict.findings:
            say(f"{finding.code}: {finding.message}")
        with suppress(KeyboardInterrupt):
            click.echo(server.url)
            say(f"Serving {ledger} at that address. Ctrl-C stops it.")
            if not no_browser:
                _open_browser(server.url, stack)
            server.serve_forever()


def _open_browser(url: str, cleanup: ExitStack) -> None:
    """The browser is given a private file that leads to the address, since other users can read its arguments."""
    import tempfile
    import threading
    import webbrowser

    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sealtrail-")), "open.html")
    path.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">', encoding="utf-8")
    threading.Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()  # some wait until they close
