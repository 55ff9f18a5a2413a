"""A long run's progress, on standard error."""

from __future__ import annotations

import sys
from time import monotonic
from typing import TYPE_CHECKING

import click

from ledger.cli.options import counted, say
from ledger.state.accounting import PICO, cost_is_lower_bound, dollars
from ledger.state.completeness import cell_counts

if TYPE_CHECKING:
    from ledger.state.revision import Revision

FIRST_AFTER_S = 2.0
LOG_EVERY_S = 10.0
TERMINAL_EVERY_S = 0.5


def usage(revision: Revision, uncaptured: bool = False) -> str:
    totals = revision.totals
    text = counted(totals.intents, "call")
    if results := sum(revision.calls[seq].results for seq in revision.jobs.fetches):
        text += f", the results of {counted(results, 'request')} fetched"
    if totals.input_tokens or totals.output_tokens:
        text += f", {totals.input_tokens:,} tokens in and {totals.output_tokens:,} out"
    if totals.picodollars:
        # The reservations of calls in flight are no doubt about what has been spent.
        doubt = totals.unpriced or totals.partly_priced or (not revision.pending and cost_is_lower_bound(totals))
        text += f", {dollars(totals.picodollars / PICO, uncaptured or bool(doubt))}"
    return text


class Progress:
    """On a terminal it keeps to one line, and leaves the cursor at its start for the study's own output."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._due = monotonic() + FIRST_AFTER_S
        self._shown = ""

    def progress(self, revision: Revision) -> None:
        if (now := monotonic()) < self._due:
            return
        self._due = now + (TERMINAL_EVERY_S if self._on_terminal else LOG_EVERY_S)
        cells = cell_counts(revision)
        done = (
            f"{cells.total() - cells['open'] - cells['not_admitted']:,} of {counted(cells.total(), 'cell')}, "
            if cells
            else ""
        )
        line = f"{revision.name}: {done}{usage(revision)}"
        if line != self._shown and (cells or revision.totals.intents):
            self._shown = line
            if self._on_terminal:  # at the right edge, where the study's next line won't run into it
                click.echo(f"\x1b7\x1b[999C\x1b[{len(line)}D{line}\x1b8", err=True, nl=False)
            else:
                say(line)

    def clear(self) -> None:
        if self._on_terminal and self._shown:
            click.echo("\x1b[K", err=True, nl=False)

    def warn(self, text: str) -> None:
        self.clear()
        say(text)

    def echo(self, text: str) -> None:
        sys.stdout.write(text)  # the study's own output, as it would print it here
        sys.stdout.flush()
