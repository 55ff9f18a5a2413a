"""The paper demo: a Makefile is recorded, an edited table is caught, and a reviewer replays the export."""

import json
import re
import shutil
import tempfile
from pathlib import Path

from samples.demo import Demo, DemoFailed, keep_earlier

TABLE = "results/table1.tex"


def record(demo: Demo) -> None:
    with demo.provider():
        demo.run("ledger", "run", "make", "all", *demo.study_args)


def present(demo: Demo) -> None:
    demo.say("Table 1 should have two decimals. make runs that step alone, so r2 builds on r1.")
    script = demo.folder / "table.py"
    script.write_text(script.read_text().replace("%.1f", "%.2f"))
    demo.run("ledger", "run", "make", "all", *demo.study_args)
    demo.run("ledger", "ls")
    demo.run("cat", TABLE)
    demo.run("seals", "check")


def catch_tampering(demo: Demo) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(demo.folder, Path(scratch, "tampered")))
        (copy / TABLE).write_text(re.sub(r"\d+\.\d+", "100.00", (copy / TABLE).read_text()))
        demo.say("In a copy, every figure in the table is changed to 100 by hand. These checks must fail:")
        demo.run("seals", "check", expect=1, folder=copy)
        findings = json.loads(demo.read("replay", "--json", expect=1, folder=copy))["findings"]
        # A crash exits 1 too, so the finding itself is checked.
        if [(each["code"], each["path"]) for each in findings] != [("output_edited", TABLE)]:
            raise DemoFailed(f"`replay` did not find just that {TABLE} was edited")
        print(f"\n$ replay\noutput_edited: {TABLE}: {findings[0]['message']}", flush=True)


def finish(demo: Demo) -> None:
    export = demo.folder.with_name("paper-export")
    keep_earlier(demo, export)
    demo.run("ledger", "export", "--replayable", f"../{export.name}")
    with tempfile.TemporaryDirectory() as scratch:
        demo.say("A reviewer downloads it. They have another folder, home and key, and no provider.")
        download, home = Path(shutil.copytree(export, Path(scratch, "download"))), Path(scratch, "home")
        home.mkdir()
        (download / "author.pem").write_text(demo.read("seals", "fingerprint", "--pem"))
        reviewer = Demo(demo.name, download)
        reviewer.variables = {"HOME": str(home), "SEALS_HOME": str(home / "keys"), "SEALS_TRUST": ""}
        reviewer.read("seals", "keygen")
        reviewer.run("ledger", "verify", "--key", "author.pem")
        reviewer.run("replay", "--all", "--key", "author.pem")
