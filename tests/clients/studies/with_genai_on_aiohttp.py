import asyncio

from common import weather
from google import genai


async def main():
    client = genai.Client()
    async with client.aio as aio:
        print((await aio.models.generate_content(model="m", contents="Hi")).text)
        chunks = await aio.models.generate_content_stream(model="m", contents="Hi")
        print("".join([chunk.text async for chunk in chunks]))
        print((await aio.chats.create(model="m", config={"tools": [weather]}).send_message("Hi")).text)


asyncio.run(main())
