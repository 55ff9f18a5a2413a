import asyncio

from common import weather
from pydantic_ai import Agent


async def main():
    agent = Agent("openai-chat:m")
    print((await agent.run("Hi")).output)
    async with agent.run_stream("Hi") as stream:
        print("".join([text async for text in stream.stream_text(delta=True)]))
    print((await Agent("openai-chat:m", tools=[weather]).run("Hi")).output)


asyncio.run(main())
