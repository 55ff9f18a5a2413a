"""CHATS conversations of TURNS turns, resending the history. Each turn adds 500 bytes each way."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

from prose import Prose

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
Send = Callable[[dict[str, Any]], Any]


def sender(stack: str) -> Send:
    if stack == "httpx":
        import httpx

        client = httpx.Client(verify=False)
        return lambda body: client.post(URL, json=body).json()
    if stack == "requests":
        import requests

        session = requests.Session()
        return lambda body: session.post(URL, json=body).json()
    if stack == "urllib":
        from urllib.request import Request, urlopen

        return lambda body: json.load(urlopen(Request(URL, json.dumps(body).encode())))
    if stack == "openai":
        import openai

        sdk = openai.OpenAI()
        return lambda body: sdk.chat.completions.create(**body).model_dump()
    raise SystemExit(f"no stack {stack}")


async def with_aiohttp(calls: int) -> None:
    import aiohttp

    prose = Prose(2)
    async with aiohttp.ClientSession() as session:
        for _ in range(calls):
            body = {"model": "m", "messages": [{"role": "user", "content": prose.text(500)}]}
            async with session.post(URL, json=body) as response:
                await response.json()


async def side_by_side(calls: int, at_once: int) -> None:
    """Each caller has a client of its own, since the time that a shared pool takes grows with its callers."""
    import asyncio

    import httpx

    async def caller(prompts: list[str]) -> None:
        async with httpx.AsyncClient(verify=False) as client:
            for prompt in prompts:
                (await client.post(URL, json={"model": "m", "messages": [{"role": "user", "content": prompt}]})).json()

    prose = Prose(2)
    prompts = [prose.text(500) for _ in range(calls)]
    await asyncio.gather(*(caller(prompts[first::at_once]) for first in range(at_once)))


def main(stack: str, chats: int, turns: int) -> None:
    if stack in ("aiohttp", "httpx64"):
        import asyncio

        return asyncio.run(with_aiohttp(chats) if stack == "aiohttp" else side_by_side(chats, 64))
    send, prose = sender(stack), Prose(2)
    for _ in range(chats):
        messages = []
        for _ in range(turns):
            messages.append({"role": "user", "content": prose.text(500)})
            reply = send({"model": "m", "messages": messages})
            messages.append({"role": "assistant", "content": reply["choices"][0]["message"]["content"]})


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
