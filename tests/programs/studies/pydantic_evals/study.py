import json
from pathlib import Path

from pydantic_ai import Agent
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

agent = Agent("openai:gpt-4o-mini")
cases = [Case(name=f"sum {n}", inputs=f"What is {n} + 4?", expected_output=str(n + 4)) for n in range(6)]


async def answer(question: str) -> str:
    return (await agent.run(question)).output


report = Dataset(name="sums", cases=cases, evaluators=[EqualsExpected()]).evaluate_sync(answer, max_concurrency=3)
report.print(include_input=True, include_output=True)
Path("results.json").write_text(json.dumps({case.name: case.output for case in report.cases}))
