model: gpt-4o-mini
temperature: 0.0
data: sums.csv
