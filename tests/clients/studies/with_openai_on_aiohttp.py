import asyncio
import json

import openai
from common import ASK, TOOLS, weather


async def main():
    async with openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client:
        create = client.chat.completions.create
        print((await create(model="m", messages=ASK)).choices[0].message.content)
        chunks = await create(model="m", messages=ASK, stream=True)
        print("".join([chunk.choices[0].delta.content or "" async for chunk in chunks if chunk.choices]))
        message = (await create(model="m", messages=ASK, tools=TOOLS)).choices[0].message
        call = message.tool_calls[0]
        result = {"role": "tool", "tool_call_id": call.id, "content": weather(**json.loads(call.function.arguments))}
        print((await create(model="m", messages=[*ASK, message, result], tools=TOOLS)).choices[0].message.content)


asyncio.run(main())
