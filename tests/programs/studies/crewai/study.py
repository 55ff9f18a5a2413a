import json
from pathlib import Path

from crewai import Agent, Crew, Task

agent = Agent(role="Adder", goal="Add numbers", backstory="Likes sums.", llm="gpt-4o-mini")
tasks = [Task(description=f"What is {n} + 4?", expected_output="A number", agent=agent) for n in range(4)]
result = Crew(agents=[agent], tasks=tasks, verbose=True, output_log_file="crew.json").kickoff()
Path("results.json").write_text(json.dumps([each.raw for each in result.tasks_output]))
