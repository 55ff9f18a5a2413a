"""The page of `ledger report` and `ledger view`, used as a reader uses it."""

import json
import signal
import time
from contextlib import contextmanager
from urllib.parse import quote

import pytest

from tests.support.project import finish


@contextmanager
def viewing(project, *options):
    """Gives the address that `ledger view` prints, and holds it to a quiet end on Ctrl-C."""
    process = project.start("ledger", "view", "--no-browser", *options)
    try:
        yield process.stdout.readline().strip()
    finally:
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in finish(process).stderr


class Page:
    """Each action returns once the page has settled."""

    def __init__(self, browser, url):
        self.browser, self.url = browser, url

    def open(self, address=""):
        self.browser.get("about:blank")
        self.browser.get(f"{self.url}#/{address}")
        return self.settled()

    def visit(self, address):
        """Without loading the page again."""
        self.run("location.hash = arguments[0]", f"#/{address}")
        return self.settled()

    def reload(self):
        self.browser.refresh()
        return self.settled()

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def settled(self):
        self.until("""
            return document.body.ariaBusy === "false" && shown.hash === location.hash
                && !document.querySelector("#matches:not([data-whole])")
                && [...document.querySelectorAll("input")].every((e) => e.value === (shown.query[e.name] ?? ""))
        """)
        return self

    def until(self, script, *arguments):
        deadline = time.monotonic() + 40
        while not self.run(script, *arguments):
            assert time.monotonic() < deadline, self.text("main")[:2000]
            time.sleep(0.02)

    def wait_for(self, selector, text):
        self.until("return document.querySelector(arguments[0])?.textContent.includes(arguments[1])", selector, text)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def click(self, selector, text=None):
        """With the mouse, on the first match that has this text."""
        place = 0 if text is None else [each.strip() for each in self.texts(selector)].index(text)
        element = self.browser.find_elements("css selector", selector)[place]
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()
        return self.settled()

    def choose(self, label, text):
        from selenium.webdriver.support.select import Select

        Select(self.browser.find_element("css selector", f'select[data-focus="{label}"]')).select_by_visible_text(text)
        return self.settled()

    def press(self, *keys):
        from selenium.webdriver import ActionChains

        for each in keys:
            ActionChains(self.browser, duration=0).send_keys(each).perform()
            self.settled()
        return self

    def column(self, name):
        """Of the table that sorts."""
        return self.texts(f".rows tbody tr > :nth-child({self.texts('.rows thead th').index(name) + 1})")

    def scores(self):
        """By score and group: the exact values in each part of the row."""
        rows = self.run("""
            const values = (line, part) => [...line.querySelectorAll(`.${part} data`)].map((e) => e.value);
            return [...document.querySelectorAll(".score .line:not(.head)")].map((line) => [
                line.parentNode.dataset.score, line.querySelector(".name").textContent,
                Object.fromEntries(["value", "size", "difference"].map((part) => [part, values(line, part)]))]);
        """)
        return {(score, group): {k: list(map(float, v)) for k, v in row.items()} for score, group, row in rows}

    def amounts(self, selector):
        """Each match as its exact values, with "≥" before them if it has that mark. An unknown amount has none."""
        script = """return [...document.querySelectorAll(arguments[0])].map((e) => [
            ...(e.textContent.includes("≥") ? ["≥"] : []), ...[...e.querySelectorAll("data")].map((d) => +d.value)])"""
        return self.run(script, selector)

    def overflowing(self):
        """What sticks out of the window, or out of a box that can't be scrolled."""
        return self.run("""
            const boxes = [document.documentElement, ...document.querySelectorAll(".card, .scroll, .step")];
            const stuck = (e) => e.scrollWidth > e.clientWidth + 1 && getComputedStyle(e).overflowX !== "auto";
            return boxes.filter(stuck).map((e) => e.textContent.slice(0, 60));
        """)

    @contextmanager
    def emulating(self, width, media=""):
        send = self.browser.execute_cdp_cmd
        screen = {"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": False}
        send("Emulation.setDeviceMetricsOverride", screen)
        send("Emulation.setEmulatedMedia", {"media": media})
        try:
            yield self
        finally:
            send("Emulation.clearDeviceMetricsOverride", {})
            send("Emulation.setEmulatedMedia", {"media": ""})


def assert_figures_are_those_of_show(page, command, revision, by=None):
    """`command(*arguments)` gives the JSON of a `ledger` command, whatever its exit code."""
    shown = command("show", revision, *(["--by", by] if by else []))
    page.visit(f"{revision}?by={quote(by or ',')}")
    cells, calls = shown["cells"], shown["calls"]
    tiles = [[cells.get("completed", 0), sum(cells.values())]] if cells else []
    tiles += [[calls["returns"], calls["intents"]], *_used(shown)]
    tiles += [[calls[name]] for name in ("reused", "redrawn") if calls.get(name)]
    assert page.amounts(".tile") == tiles
    groups = {_name(group): group for group in shown["groups"]} if by else {"all": shown}
    if cells:
        assert page.texts("#arms tbody td:first-child") == list(groups)
        for place, group in enumerate(groups.values(), 1):
            used = page.amounts(f"#arms tbody tr:nth-child({place}) td.n")
            assert used[:4] == [[group["accounting"]["actual"]["calls"]], *_used(group)]
            statuses = ", ".join(f"{n:,} {status.replace('_', ' ')}" for status, n in group["cells"].items())
            assert page.text(f"#arms tbody tr:nth-child({place}) .statuses") == (statuses or "no cell")
    walls = [[group["time"]["wall"]] for group in groups.values() if group["time"]]
    assert page.amounts("#time > .scroll td.n") == walls
    if not shown["estimable"]:
        assert not page.scores() and "not estimable" in page.text("#why")
        return
    scores = page.scores()
    expected = {(s["name"], name): s for name, group in groups.items() for s in group["scores"]}
    assert scores.keys() == {key for key, s in expected.items() if s["n"] or s["missing"] or s["excluded"]}
    for key, row in scores.items():
        score = expected[key]
        assert row["size"] == [score["n"], *filter(None, [score["missing"]])]
        assert score["mean"] is None or row["value"][0] == score["mean"]


def assert_differences_are_those_of_diff(page, command, revision, by, left, right):
    page.visit(f"{revision}?by={quote(by)}&against={quote(left)}")
    found = command("diff", revision, revision, "--left", f"{by}={left}", "--right", f"{by}={right}")["scores"]
    changed = [item for item in found if item["difference"] is not None]
    assert changed
    for item in changed:
        low, high = item["interval"]
        expected = [item["difference"], *([low, high] if low != high else [])]
        assert page.scores()[item["name"], right]["difference"] == pytest.approx(expected, rel=1e-15)


def _name(group):
    ((label, value),) = group["labels"].items()
    return f"(no {label})" if value is None else value if isinstance(value, str) else json.dumps(value)


def _used(figures):
    """Tokens and cost. A lower bound of zero says nothing, so the page calls it unknown."""
    actual, names = figures["accounting"]["actual"], ("input_tokens", "output_tokens", "cost_usd")
    pairs = ((actual[name], name in figures["lower_bounds"]) for name in names)
    return [[] if value is None or (low and not value) else ["≥", value] if low else [value] for value, low in pairs]


def ledger_json(project, *options):
    """The `command` for the checks above."""
    return lambda *arguments: json.loads(project.ledger(*arguments, *options, "--json", code=None).stdout)
