import asyncio
import json
from pathlib import Path

from agents import Agent, Runner, SQLiteSession, function_tool, set_tracing_disabled


@function_tool
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


async def main():
    set_tracing_disabled(True)
    agent = Agent(name="Adder", instructions="Use the tool.", tools=[add], model="gpt-4o-mini")
    session = SQLiteSession("one", "sessions.db")
    answers = [(await Runner.run(agent, f"What is {n} + 4?", session=session)).final_output for n in range(3)]
    Path("results.json").write_text(json.dumps(answers))


asyncio.run(main())
