# Each step leaves a file for the next. Nothing here knows of sealtrail.
MODELS = simulated/paper_small simulated/paper_large
JUDGE = simulated/paper_judge

.PHONY: all
all: results/table1.tex results/accuracy.pdf

results/answers.parquet: generate.py chat.py prompts/solve.txt data/problems.csv
	mkdir -p results
	python generate.py $(MODELS)

results/verdicts.parquet: judge.py chat.py prompts/judge.txt results/answers.parquet
	python judge.py $(JUDGE)

results/table1.tex: table.py results/verdicts.parquet
	python table.py

results/accuracy.pdf: plot.py results/verdicts.parquet
	python plot.py
