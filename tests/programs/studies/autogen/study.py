import asyncio
import json
from pathlib import Path

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.ui import Console
from autogen_ext.models.openai import OpenAIChatCompletionClient


async def main():
    client = OpenAIChatCompletionClient(model="gpt-4o-mini")
    agents = [AssistantAgent(name, model_client=client) for name in ("solver", "critic")]
    team = RoundRobinGroupChat(agents, termination_condition=MaxMessageTermination(5))
    result = await Console(team.run_stream(task="What is 2 + 4?"), output_stats=True)
    Path("state.json").write_text(json.dumps(await team.save_state(), default=str))
    Path("results.json").write_text(json.dumps([message.content for message in result.messages]))
    await client.close()


asyncio.run(main())
