"""The late attestation demo: two revisions that freeze, and a corrected one, in one ledger."""

import json
import math
import shutil

from samples.demo import Demo
from samples.simulated_provider import Faults


def record(demo: Demo) -> None:
    if not demo.simulated:
        demo.say("The failing revisions need the simulated provider's faults, so only the corrected one runs.")
        demo.run_study()
        return
    protocol = demo.folder / "ledger.toml"
    corrected = protocol.read_bytes()
    shutil.copy(demo.folder / "first-protocol.toml", protocol)

    demo.say("r1, a dead route: it takes one chat, hangs up, and refuses every connection after that.")
    with demo.provider(Faults(drop=(1,), refuse_after=1), openrouter=True):
        demo.run_study("--concurrency", "1", expect=3)

    faults = Faults(gather=2 if demo.on_cluster else 10, record_delay_s=math.inf)
    with demo.provider(faults, openrouter=True):
        demo.say("r2, late metadata: ten chats return, but one immediate lookup each finds no record.")
        demo.run_study(expect=3)

        faults.record_delay_s = 0.1
        demo.say("Later the records exist. One shows the dated model behind the alias, and reopens nothing.")
        intent = json.loads(demo.read("ledger", "log", "r2", "--kind", "intent").splitlines()[0])
        demo.run("ledger", "lookup", str(intent["seq"]))

        demo.say("r3, corrected before its first request: it accepts that model, and polls for each record.")
        protocol.write_bytes(corrected)
        demo.run_study()


def present(demo: Demo) -> None:
    if demo.simulated:
        for revision in ("r1", "r2"):
            demo.say(f"{revision} ran under the first protocol, so it replays from its sealed sources.")
            demo.run("replay", "--provider-disabled", "--sealed-sources", revision)
            demo.run("ledger", "show", revision)
        demo.run("ledger", "diff", "r2", "r3", expect=1)
    demo.run("ledger", "show", "--by", "condition")
