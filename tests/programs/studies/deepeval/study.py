import json
from pathlib import Path

from deepeval import evaluate
from deepeval.metrics import GEval
from deepeval.test_case import LLMTestCase, LLMTestCaseParams

parts = [LLMTestCaseParams.INPUT, LLMTestCaseParams.ACTUAL_OUTPUT]
metric = GEval(name="Right", evaluation_steps=["Check the sum."], evaluation_params=parts, model="gpt-4o-mini")
cases = [LLMTestCase(input=f"What is {n} + 4?", actual_output=str(n + 4)) for n in range(4)]
results = evaluate(cases, [metric]).test_results
Path("results.json").write_text(json.dumps({each.input: each.metrics_data[0].score for each in results}))
