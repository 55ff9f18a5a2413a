"""The page's four kinds of plot. Each takes plain numbers, and the page has the same numbers in a table."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ledger.views.report.svg import COLOUR, Canvas, short
from ledger.views.report.wording import figure

if TYPE_CHECKING:
    from ledger.views.report.outcomes import Estimate
    from ledger.views.report.timeline import Span

HALF, WHOLE = 5.2, 11.0  # inches, which give a card's plot the page's size of text
MAX_DOTS = 60
MAX_PLOTTED = 1e100  # near the largest float, an axis's own arithmetic overflows

_ROUND_STEPS = [1, 2, 5, 10]
_TIME_COLOURS = {"provider": "accent", "actions": "good", "recall": "violet", "recorder": "amber", "rest": "grey"}
_SPAN_COLOURS = {"returned": "accent", "action": "grey", "error": "bad", "unsent": "amber", "quarantined": "violet"}


def _name_rows(axes: Axes, names: Sequence[str], remarks: Sequence[str]) -> None:
    """A name left of each row, and a remark right of it."""
    axes.set_yticks(range(len(names)), [short(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    for row, remark in enumerate(remarks):
        axes.text(1.03, row, remark, transform=axes.get_yaxis_transform(), va="center", color=COLOUR["muted"])


def _legend(axes: Axes, columns: int) -> None:
    axes.figure.legend(loc="outside upper center", ncols=columns, handlelength=1, columnspacing=1.3, handletextpad=0.5)


def scores(canvas: Canvas, name: str, estimates: Sequence["Estimate"]) -> Markup:
    with canvas.axes(HALF, 0.4 + 0.27 * len(estimates)) as axes:
        for row, each in enumerate(estimates):
            if each.mean is None or not all(abs(value) < MAX_PLOTTED for value in each.values):
                continue
            if len(each.values) <= MAX_DOTS:
                rows = [row + (index % 5 - 2) * 0.09 for index in range(len(each.values))]
                axes.plot(each.values, rows, "o", color=COLOUR["grey"], alpha=0.5, markersize=3, markeredgewidth=0)
            if each.interval:
                axes.plot(each.interval, [row, row], color=COLOUR["accent"], linewidth=2)
            axes.plot([each.mean], [row], "o", color=COLOUR["accent"], markersize=6)
        if len({value for each in estimates for value in each.values}) == 1:
            axes.update_datalim([(0, 0), (1, 0)])  # or the axis would magnify a spread that isn't there
        remarks = [f"{figure(each.mean)}  (n = {each.n:,})" for each in estimates]
        _name_rows(axes, [each.group for each in estimates], remarks)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=_ROUND_STEPS))
        return canvas.markup(axes, f"The mean of {name}, with 95% intervals")


def budgets(canvas: Canvas, rows: Sequence[Mapping[str, Any]]) -> Markup:
    """Each row has a `name`, a `ceiling` above zero, and what is `actual` and `outstanding`."""
    with canvas.axes(HALF, 0.7 + 0.3 * len(rows)) as axes:
        used, held = ([(row[part] or 0) / row["ceiling"] for row in rows] for part in ("actual", "outstanding"))
        axes.barh(range(len(rows)), used, 0.55, color=COLOUR["accent"], label="actual")
        axes.barh(range(len(rows)), held, 0.55, left=used, color=COLOUR["amber"], label="outstanding")
        axes.axvline(1, color=COLOUR["bad"], linewidth=1, label="ceiling")
        shares = [a + b for a, b in zip(used, held, strict=True)]
        remarks = [
            f"{'unknown' if row['committed'] is None else f'{share:.0%}'} of {figure(row['ceiling'])}"
            for row, share in zip(rows, shares, strict=True)
        ]
        _name_rows(axes, [row["name"] for row in rows], remarks)
        axes.set_xlim(0, max(1, *shares) * 1.02)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        _legend(axes, 3)
        return canvas.markup(axes, "The share of each ceiling that is committed")


def time(canvas: Canvas, seconds: Sequence[tuple[str, Mapping[str, float]]]) -> Markup:
    """Each group's name, and its seconds by category."""
    with canvas.axes(HALF, 0.85 + 0.3 * len(seconds)) as axes:
        ends = [0.0] * len(seconds)
        for category, colour in _TIME_COLOURS.items():
            widths = [group[category] for _, group in seconds]
            axes.barh(range(len(widths)), widths, 0.55, left=ends, color=COLOUR[colour], label=category)
            ends = [a + b for a, b in zip(ends, widths, strict=True)]
        _name_rows(axes, [name for name, _ in seconds], [f"{figure(end)} s" for end in ends])
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=_ROUND_STEPS))
        axes.set_xlabel("seconds, summed over cells")
        _legend(axes, 5)
        return canvas.markup(axes, "The cells' wall time, by category")


def timeline(canvas: Canvas, spans: Sequence["Span"]) -> Markup:
    height = min(3.6, 1.2 + 0.14 * len(spans))
    points = max(2.4, min(5.0, 40 * height / len(spans)))
    with canvas.axes(WHOLE, height) as axes:

        def lines(label: str, colour: str, ends: list[tuple[int, float, float]], width: float) -> None:
            if ends:  # one path with gaps, which is far smaller than a path a call
                xs = [x for _, start, end in ends for x in (start, end, float("nan"))]
                ys = [row for row, _, _ in ends for _ in range(3)]
                axes.plot(xs, ys, color=COLOUR[colour], linewidth=width, label=label, solid_capstyle="round")

        rows = list(enumerate(spans, 1))
        waits = [(row, span.end, span.settled) for row, span in rows if span.settled is not None]
        lines("held for attestation", "grey", waits, points / 5)
        states = dict.fromkeys(["action", "returned", *(span.state for span in spans)])
        for state in states:  # what went wrong is drawn last, so on top
            ends = [(row, span.start, span.end) for row, span in rows if span.state == state]
            lines(state, _SPAN_COLOURS.get(state, "teal"), ends, points)
        for found, label, marker, colour in (
            (False, "lookup found nothing", "x", "bad"),
            (True, "metadata found", "o", "good"),
            (None, "lookup", "o", "grey"),
        ):
            if marks := [(at, row) for row, span in rows for at, result in span.lookups if result is found]:
                xs, ys = zip(*marks, strict=True)
                axes.plot(xs, ys, marker, color=COLOUR[colour], markersize=max(points, 3), label=label)
        axes.set_ylim(len(spans) * 1.02 + 0.6, 0.4 - len(spans) * 0.02)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=_ROUND_STEPS, integer=True, min_n_ticks=1))
        axes.set_xlabel("seconds since the first call")
        axes.set_ylabel("calls, in order of dispatch")
        _legend(axes, 8)
        return canvas.markup(axes, "When each call was sent, answered and attested")
