#!/usr/bin/env python
"""temperature sweep"""
import argparse, itertools, json, sys
from pathlib import Path
from utils import chat

HERE = Path(__file__).resolve().parent

def main():
    ap = argparse.ArgumentParser(description=__doc__)
    ap.add_argument("template")
    ap.add_argument("--temps", type=float, nargs="+", default=[0.0])
    ap.add_argument("-n", type=int, default=1)
    ap.add_argument("--out", type=Path, default=HERE / "out")
    ap.add_argument("--json", action="store_true")
    args = ap.parse_args()

    template = (HERE / "prompts" / args.template).read_text()
    rows = [{"t": t, "rep": i, "text": chat(template.format(topic="tides"), temperature=t)}
            for t, i in itertools.product(args.temps, range(args.n))]
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "sweep.json").write_text(json.dumps({"argv": sys.argv[1:], "rows": rows}, indent=1))
    print(json.dumps(rows) if args.json else rows)
    print("wrote", args.out / "sweep.json")
    return 0

if __name__ == "__main__":
    sys.exit(main())
