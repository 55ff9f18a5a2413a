import json
from pathlib import Path

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat

database = SqliteDb(db_file="agent.db")
agent = Agent(model=OpenAIChat(id="gpt-4o-mini"), db=database, add_datetime_to_context=True, telemetry=False)
Path("results.json").write_text(json.dumps([agent.run(f"What is {n} + 4?").content for n in range(3)]))
agent.print_response("What is 5 + 4?")
