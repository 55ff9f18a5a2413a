"""Twenty scripts in the style of researchers' own, and how to judge a run of each.

They know nothing of sealtrail. Each folder under cases/ is a whole project, side files included. A script
reads OPENAI_BASE_URL, OPENAI_API_KEY and MODEL, and expects a model that echoes the last message.
"""

import re
import shutil
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

FOLDER = Path(__file__).with_name("cases")
STDOUT = "<stdout>"

SECONDS = r"\d+\.\d{4}s"
TIMESTAMP = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d([.,]\d+)?Z?"
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


@dataclass(frozen=True)
class Change:
    file: str
    old: str
    new: str
    shows_in: str  # "request", "output" or "stdout": the first place where it makes a difference

    def plant(self, project):
        path = project / self.file
        text = path.read_text(encoding="utf-8")
        assert text.count(self.old) == 1
        path.write_text(text.replace(self.old, self.new), encoding="utf-8")


@dataclass(frozen=True)
class Case:
    name: str
    command: tuple[str, ...]  # what follows `python` or `ledger run`
    calls: int
    outputs: tuple[str, ...]  # globs; each matches at least one file after a run
    change: Change
    varies: tuple[str, ...] = ()  # patterns for text, in contents or names, that differs between honest runs
    unordered: tuple[str, ...] = ()  # results whose lines may come in any order
    side_files: dict[str, str] = field(default_factory=dict)  # those that don't belong in a repository
    heavy: bool = False  # needs the test-all extra

    def lay_out(self, project):
        shutil.copytree(FOLDER / self.name, project, ignore=shutil.ignore_patterns("__pycache__"))
        for name, text in self.side_files.items():
            (project / name).write_text(text)
        return project

    def results(self, project, stdout):
        """What must be equal between two runs, from the project folder and the script's printed bytes."""
        found = {STDOUT: stdout}
        for pattern in self.outputs:
            paths = sorted(project.glob(pattern))
            assert paths, f"{self.name} left no {pattern}"
            found |= {path.relative_to(project).as_posix(): path.read_bytes() for path in paths}
        results = {}
        for name, content in found.items():
            content = self._masked(content.replace(bytes(project.resolve()), b"<project>"))
            if any(fnmatch(name, pattern) for pattern in self.unordered):
                content = b"\n".join(sorted(line.rstrip(b",") for line in content.splitlines()))
            results[self._masked(name.encode()).decode()] = content
        return results

    def _masked(self, content):
        for pattern in self.varies:
            content = re.sub(pattern.encode(), b"<varies>", content)
        return content


CASES = [
    Case("pandas_labels", ("label_reviews.py",), 5, ("labelled.csv",),
         Change("label_reviews.py", "positive or negative", "negative or positive", "request")),
    Case("figure", ("length_plot.py",), 5, ("figs/tokens.png", "figs/tokens.pdf"),
         Change("length_plot.py", 'used, "o")', 'used, "s")', "output"),
         varies=(r"/CreationDate \([^)]*\)",)),
    Case("progress_bar", ("eval_arith.py",), 9, ("score.json",),
         Change("eval_arith.py", "right/len(problems)", "right/(len(problems)-1)", "stdout"),
         varies=(SECONDS,)),
    Case("retries", ("judge.py",), 6, (),
         Change("judge.py", "format SCORE: 3", "format SCORE: 4", "request")),
    Case("dotenv_config", ("personas.py",), 3, ("answers.json",),
         Change("personas.py", "going to rain?", "going to snow?", "request"),
         side_files={".env": "LAB_API_KEY=dummy-lab-key-7Qx2mV9pLw4Zr8Tb\nTEMPERATURE=0.3\nMAX_TOKENS=40\n"
                             "PERSONAS=farmer,pilot,poet\n"}),
    Case("command_line", ("sweep.py", "short v2.txt", "--temps", "0", "0.5", "-n", "2", "--json"), 4,
         ("out/sweep.json",),
         Change("utils.py", '"top_p": 0.95', '"top_p": 0.9', "request")),
    Case("logged", ("translate.py",), 3, ("translations.tsv", "run.log"),
         Change("translate.py", 'lang + "\\t" + text', 'lang + "\\t" + text.lower()', "output"),
         varies=(TIMESTAMP, SECONDS, r"127\.0\.0\.1:\d+")),
    # The cache's database holds access times, so it is no result.
    Case("disk_cache", ("pairwise.py",), 9, (),
         Change("pairwise.py", "Which is heavier?", "Which is lighter?", "request")),
    # It walks a set of strings, whose order follows the hash seed.
    Case("json_cache", ("define.py",), 3, ("cache.json", "defs.pkl"),
         Change("cache.json", "of uncertainty", "of disorder", "stdout"),
         unordered=(STDOUT, "cache.json")),
    Case("appended", ("run_qa.py",), 4, ("results.jsonl",),
         Change("run_qa.py", "r.usage.total_tokens", "r.usage.completion_tokens", "output")),
    Case("dated_folder", ("experiment.py",), 3, ("runs/2*/config.json", "runs/2*/outputs.csv"),
         Change("experiment.py", "len(text.split())", "len(text)", "output"),
         varies=(TIMESTAMP, r"\d{8}_\d{6}")),
    Case("rate_limiter", ("throttled.py",), 8, (),
         Change("throttled.py", "range(1990, 1998)", "range(1990, 1997)", "request"),
         varies=(r"[\d.]+ req/s",)),
    # The executed notebook holds each cell's timings, so it is no result.
    Case("notebook", ("-m", "nbconvert", "--to", "notebook", "--execute", "politeness.ipynb"), 3,
         ("lengths.json",),
         Change("politeness.ipynb", "three metals", "three gases", "request"),
         heavy=True),
    Case("thread_pool", ("parallel_eval.py",), 12, ("samples.jsonl",),
         Change("parallel_eval.py", "for k in range(3)", "for k in range(4)", "request"),
         unordered=(STDOUT, "samples.jsonl")),
    Case("async_semaphore", ("async_eval.py",), 9, ("summaries.json",),
         Change("async_eval.py", "if isinstance(r, dict)]", "if isinstance(r, dict)][1:]", "output"),
         varies=(r'"latency": [\d.]+',), unordered=(STDOUT,)),
    Case("process_pool", ("mp_score.py",), 6, ("overlap.txt",),
         Change("mp_score.py", '"Paraphrase: "', '"Reword: "', "request")),
    Case("ids_and_dates", ("needle.py",), 3, ("trials.json",),
         Change("needle.py", "(0, 5, 10)", "(0, 6, 10)", "request"),
         varies=(UUID, TIMESTAMP)),
    Case("seeded_sampling", ("fewshot.py",), 5, ("boot.npz",),
         Change("fewshot.py", "default_rng(0)", "default_rng(1)", "output")),
    Case("unseeded_shuffle", ("mcq.py",), 3, (),
         Change("mcq.py", "n += hit", "n += not hit", "stdout"),
         varies=(r"gold at [ABC]",)),
    Case("streaming_chat", ("debate.py",), 3, ("transcript.md",),
         Change("debate.py", '"".join(parts)', '"".join(parts[:-1])', "request"),
         varies=(SECONDS,)),
]  # fmt: skip


def environment(base_url):
    return {
        "OPENAI_BASE_URL": base_url,
        "OPENAI_API_KEY": "dummy-key-3fK8sD1qXv6Hn0Jc",
        "MODEL": "simulated/echo",
    }
