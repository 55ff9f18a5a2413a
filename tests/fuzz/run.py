"""Fuzzes one parser with atheris, under caps on memory and on the time of one input.

    python -m tests.fuzz.run TARGET FOLDER [libFuzzer options, such as -max_total_time=30]

FOLDER gets the corpus, and any input that fails.
"""

import sys
from pathlib import Path

import atheris


def main(name, folder, *options):
    with atheris.instrument_imports(include=["ledger", "seals", "tomllib"]):
        from tests.fuzz.targets import TARGETS
    target, seeds = TARGETS[name]
    corpus = Path(folder, name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    caps = ["-rss_limit_mb=1024", "-timeout=10", "-max_len=16384", "-seed=1", f"-artifact_prefix={corpus}-"]
    atheris.Setup([sys.argv[0], str(corpus), *caps, *options], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
