import ollama
from common import ASK, weather

print(ollama.chat("m", ASK).message.content)
print("".join(chunk.message.content for chunk in ollama.chat("m", ASK, stream=True)))
message = ollama.chat("m", ASK, tools=[weather]).message
result = {"role": "tool", "content": weather(**message.tool_calls[0].function.arguments)}
print(ollama.chat("m", [*ASK, message, result], tools=[weather]).message.content)
