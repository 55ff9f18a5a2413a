import json

import openai
from common import ASK, TOOLS, weather

create = openai.OpenAI().chat.completions.create
print(create(model="m", messages=ASK).choices[0].message.content)
print("".join(c.choices[0].delta.content or "" for c in create(model="m", messages=ASK, stream=True) if c.choices))
message = create(model="m", messages=ASK, tools=TOOLS).choices[0].message
call = message.tool_calls[0]
result = {"role": "tool", "tool_call_id": call.id, "content": weather(**json.loads(call.function.arguments))}
print(create(model="m", messages=[*ASK, message, result], tools=TOOLS).choices[0].message.content)
