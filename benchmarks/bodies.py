"""The memory that large uploads and downloads take."""

from collections.abc import Iterator

from benchmarks.harness import Bench, Row

_TRANSFERS = [("upload", 30), ("download", 30), ("download", 2000)]


def _peaks(bench: Bench, way: str, size: int) -> dict[str, tuple[float, float]]:
    """By command, its seconds and the peak memory of its largest process."""
    script = f"transfers.py {way} {size}"
    commands = {"python": f"python {script}", "run": f"ledger run {script}", "replay": "replay"}
    with bench.folder() as folder:
        return {name: (bench.time(folder, line), bench.peak_mb) for name, line in commands.items()}


def bodies(bench: Bench) -> Iterator[Row]:
    small = _peaks(bench, "download", 1000)
    for way, megabytes in _TRANSFERS:
        large = _peaks(bench, way, megabytes << 20)
        for name in ("run", "replay"):
            seconds, peak = large[name]
            plain = "{1:.0f} MB and {0:.1f} s".format(*large["python"])
            figures = f"{peak:.0f} MB and {seconds:.1f} s; a small one {small[name][1]:.0f} MB; plain Python {plain}"
            work = f"a {megabytes:,} MB {way}: what `{name}` holds above a small one, in times its size"
            yield Row(work, figures, (peak - small[name][1]) / megabytes, most=2 if name == "run" else None)
