"""Step 1: each model named on the command line answers each problem."""

import sys
from pathlib import Path

import pandas as pd
from chat import ask_all

template = Path("prompts/solve.txt").read_text()
rows = pd.DataFrame({"model": sys.argv[1:]}).merge(pd.read_csv("data/problems.csv"), how="cross")
rows["answer"] = ask_all(list(rows.model), [template.format(problem=problem) for problem in rows.problem])
rows.to_parquet("results/answers.parquet")
print(f"{len(rows)} answers")
