"""What the gateway costs a program that has no tap. It needs Node."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row

CALLS, STREAMS = 2000, 500


def gateway(bench: Bench) -> Iterator[Row]:
    def seconds(folder: Path, runner: str, arguments: str, **variables: str) -> float:
        bench.time(folder, f"{runner} node calls.mjs {arguments}", 0, **variables)
        return float((folder.parent / "seconds").read_text())

    def measure(folder: Path) -> dict[str, float]:
        slow = {"OPENAI_BASE_URL": f"{bench.origin}/slow/v1"}
        return {
            "bare": seconds(folder, "", f"serial {CALLS}"),
            "ours": seconds(folder, "ledger run --", f"serial {CALLS}"),
            "bare streams": seconds(folder, "", f"streams {STREAMS}", **slow),
            "our streams": seconds(folder, "ledger run --", f"streams {STREAMS}", **slow),
        }

    m = bench.medians(measure)
    ours, bare = (1000 * m[name] / CALLS for name in ("ours", "bare"))
    yield Row(
        "added to a Node call by the gateway", f"{ours:.2f} against {bare:.2f} ms", ours - bare, most=2, unit=" ms"
    )
    ours, bare = m["our streams"], m["bare streams"]
    yield Row(f"{STREAMS} streams at once through the gateway", f"{ours:.2f} against {bare:.2f} s", ours / bare)
