"""Numbers, times and users' text as the page shows them."""

import json
import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

MAX_TEXT_CHARS = 4000


def figure(value: float | None) -> str:
    """About four significant digits. What isn't known is a dash, never a zero."""
    if value is None:
        return "—"
    if isinstance(value, int) or (math.isfinite(value) and 1000 <= abs(value) < 1e15):
        return f"{round(value):,}"
    return f"{Decimal(f'{value:.4g}'):f}" if 1e-7 < abs(value) < 1 else f"{value:.4g}"


def moment(microseconds: int) -> str:
    try:
        return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds):%Y-%m-%d %H:%M:%S} UTC"
    except (OverflowError, TypeError):
        return "no valid time"


def text(value: Any, most: int = MAX_TEXT_CHARS) -> str:
    """A plain value as text. A long one keeps both ends, and says how much of the middle is gone."""
    whole = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(whole) <= most:
        return whole
    return f"{whole[: most // 2]} [… {len(whole) - most:,} characters left out …] {whole[-(most // 2) :]}"
