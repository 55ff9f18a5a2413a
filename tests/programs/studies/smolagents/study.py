import json
from pathlib import Path

from smolagents import CodeAgent, OpenAIServerModel

agent = CodeAgent(tools=[], model=OpenAIServerModel("gpt-4o-mini"))
Path("results.json").write_text(json.dumps([agent.run(f"What is {n} + 4?") for n in range(4)]))
Path("steps.json").write_text(json.dumps(agent.memory.get_succinct_steps(), default=str))
