import asyncio
import json
import os
from pathlib import Path

import dspy

dspy.configure(lm=dspy.LM("openai/gpt-4o-mini", api_base=os.environ["OPENAI_BASE_URL"]))
examples = [dspy.Example(question=f"What is {n} + 4?", answer=str(n + 4)).with_inputs("question") for n in range(9)]


def metric(example, prediction, trace=None):
    return example.answer == prediction.answer


optimizer = dspy.BootstrapFewShot(metric=metric, max_bootstrapped_demos=2)
program = optimizer.compile(dspy.ChainOfThought("question -> answer"), trainset=examples[:3])
program.save("program.json")
result = dspy.Evaluate(devset=examples[3:], metric=metric, num_threads=3)(program)
print(asyncio.run(program.acall(question="What is 20 + 4?")).answer)
Path("results.json").write_text(json.dumps([result.score, [each.answer for _, each, _ in result.results]]))
