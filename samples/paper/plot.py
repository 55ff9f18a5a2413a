"""Step 3: the same figures as Table 1, as a plot."""

import pandas as pd
from matplotlib.figure import Figure

rows = pd.read_parquet("results/verdicts.parquet")
figure = Figure(figsize=(4, 3), layout="constrained")
axes = figure.subplots()
for model, own in rows.groupby("model"):
    axes.plot(100 * own.groupby("operations").correct.mean(), marker="o", label=model)
axes.set(xlabel="Operations", ylabel="Accuracy (%)", ylim=(0, 105), xticks=sorted(set(rows.operations)))
axes.legend()
figure.savefig("results/accuracy.pdf")
