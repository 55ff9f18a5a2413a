"""How quickly `ledger view` shows, sorts and searches 100,000 calls, as Chromium sees it."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row
from tests.support.browser import chromium
from tests.support.pages import Page

SORTS = ("-seconds", "%2Bn", "-arm", "-sent")
SEARCHES = ("question", "4321.7", "question+of+arm%3D1", "7", "nowhere")
_PAINTED = """
    const began = performance.now();
    go(arguments[0]).then(() => requestAnimationFrame(() => setTimeout(() => arguments[1](performance.now() - began))));
"""


def viewer(bench: Bench) -> Iterator[Row]:
    with bench.folder() as folder:
        bench.time(folder, "ledger run cells.py 10000 8 10")
        yield from measure(folder, bench.environment)


def measure(folder: Path, environment: dict[str, str]) -> Iterator[Row]:
    """The command prints its address when its check ends. Sorts and searches are timed until they are painted."""
    with tempfile.TemporaryDirectory() as profile, chromium(profile) as browser:
        command = ["ledger", "view", "--no-browser"]
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
        try:
            page = Page(browser, process.stdout.readline().strip() if process.stdout else "")
            began = time.perf_counter()
            browser.get(page.url)
            page.wait_for("#scores", "paired difference")
            yield Row("`view` of 100,000 calls: the first screen", "", time.perf_counter() - began, most=2, unit=" s")

            def slowest(work: str, addresses: list[str], most: int | None) -> Row:
                times = [browser.execute_async_script(_PAINTED, f"#/r1/{address}") for address in addresses]
                return Row(work, ", ".join(f"{each:.0f}" for each in times), max(times), most=most, unit=" ms")

            yield slowest("opening the table of calls", ["calls"], None)
            yield slowest("the slowest sort of it", [f"calls?sort={order}" for order in SORTS], 300)
            page.run("location.hash = '#/r1/search'")
            while not page.texts("#matches[data-whole]"):
                time.sleep(0.2)
            yield Row("until the search index is whole", "", time.perf_counter() - began, unit=" s")
            yield slowest("the slowest search", [f"search?q={words}" for words in SEARCHES], 300)
            heap_mb = page.run("return performance.memory.usedJSHeapSize") / 1e6
        finally:
            process.send_signal(signal.SIGINT)
            usage = os.wait4(process.pid, 0)[2]
    figures = f"the page's script holds {heap_mb:.0f} MB"
    yield Row("the command's peak memory", figures, usage.ru_maxrss / 1024, most=300, unit=" MB")
