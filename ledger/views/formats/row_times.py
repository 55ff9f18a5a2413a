"""The time that SQLite gives a new row as a column's default, which is part of the file's time of making."""

import re
import sqlite3
from contextlib import suppress
from typing import Any

_CLOCK = re.compile(
    r"current_(timestamp|date|time)\b|'now'|\b(unixepoch|datetime|date|time|julianday)\(\)", re.IGNORECASE
)
_TIME = re.compile(r"[\d:. TZ-]{8,}")
_ZONES_S = 26 * 3600
"""How far apart the local times of two machines can be."""


class RowTimes:
    """Of one table. With no `period`, whatever looks like a time in such a column is taken for one."""

    def __init__(self, database: sqlite3.Connection, table: str, period: tuple[float, float] | None) -> None:
        self.columns: dict[str, list[Any] | None] = {}
        """Each with what its default would have been at the two ends of the period."""
        for name, default in database.execute("SELECT name, dflt_value FROM pragma_table_info(?)", [table]).fetchall():
            if _CLOCK.search(default or ""):
                with suppress(sqlite3.Error):
                    self.columns[name] = period and _limits(database, default, period)

    def take_over(self, was: dict[str, Any], now: dict[str, Any]) -> None:
        """Gives the newer row the older one's time, wherever it holds a reading of the clock from its own period."""
        for name, limits in self.columns.items():
            if all(_TIME.fullmatch(str(row[name])) for row in (was, now)) and (not limits or _lies(now[name], *limits)):
                now[name] = was[name]


def _limits(database: sqlite3.Connection, default: str, period: tuple[float, float]) -> list[Any]:
    def at_the_moment(clock: re.Match[str]) -> str:
        function = (clock[1] or clock[2] or "").lower().replace("timestamp", "datetime")
        return f"{function}(:day)" if function else ":day"

    query, slack = f"SELECT {_CLOCK.sub(at_the_moment, default)}", _ZONES_S if "localtime" in default.lower() else 1
    julian_days = (seconds / 86400 + 2440587.5 for seconds in (period[0] - slack, period[1] + slack))
    return [database.execute(query, {"day": day}).fetchone()[0] for day in julian_days]


def _lies(value: Any, first: Any, last: Any) -> bool:
    """A column's type may have turned a number into text, or text into a number."""
    try:
        return float(first) <= float(value) <= float(last)
    except (TypeError, ValueError):
        return str(first) <= str(value) <= str(last)
