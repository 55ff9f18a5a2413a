"""Step 3: Table 1, each model's accuracy by the number of operations in the problem."""

from pathlib import Path

import pandas as pd

rows = pd.read_parquet("results/verdicts.parquet")
table = 100 * rows.pivot_table("correct", index="model", columns="operations", margins=True)[:-1]
table.index.name, table.columns.name = None, "Operations"
Path("results/table1.tex").write_text(table.to_latex(float_format="%.1f", escape=True))
