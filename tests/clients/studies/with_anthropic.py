import anthropic
from common import ASK, SCHEMA, weather

messages, options = anthropic.Anthropic().messages, {"model": "m", "max_tokens": 50}
print(messages.create(messages=ASK, **options).content[0].text)
with messages.stream(messages=ASK, **options) as stream:
    print("".join(stream.text_stream))
options["tools"] = [{"name": "weather", "input_schema": SCHEMA}]
(use,) = messages.create(messages=ASK, **options).content
result = {"type": "tool_result", "tool_use_id": use.id, "content": weather(**use.input)}
turns = [*ASK, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
print(messages.create(messages=turns, **options).content[0].text)
