import asyncio
import json
import os

from common import ASK, TOOLS, weather

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
import litellm

litellm.telemetry, litellm.disable_hf_tokenizer_download = False, True
print(litellm.completion("openai/m", ASK).choices[0].message.content)
print("".join(chunk.choices[0].delta.content or "" for chunk in litellm.completion("openai/m", ASK, stream=True)))


async def main():
    message = (await litellm.acompletion("openai/m", ASK, tools=TOOLS)).choices[0].message
    call = message.tool_calls[0]
    result = {"role": "tool", "tool_call_id": call.id, "content": weather(**json.loads(call.function.arguments))}
    print((await litellm.acompletion("openai/m", [*ASK, message, result], tools=TOOLS)).choices[0].message.content)


asyncio.run(main())
