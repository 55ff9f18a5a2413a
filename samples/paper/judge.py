"""Step 2: the model named on the command line says whether each answer agrees with the reference."""

import sys
from pathlib import Path

import pandas as pd
from chat import ask_all

template = Path("prompts/judge.txt").read_text()
rows = pd.read_parquet("results/answers.parquet")
prompts = [template.format(**row) for row in rows.to_dict("records")]
rows["verdict"] = ask_all([sys.argv[1]] * len(rows), prompts)
rows["correct"] = rows.verdict.str.contains(r"(?i)\byes\b")
rows.to_parquet("results/verdicts.parquet")
print(f"{rows.correct.sum()} of {len(rows)} answers were judged correct")
