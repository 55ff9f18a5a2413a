"""One OpenAI batch of COUNT requests. A short sleep stands for the minute between polls."""

import json
import sys
import time

import openai
from prose import Prose

client, prose = openai.OpenAI(), Prose(1)
bodies = [
    {"model": "simulated/echo", "messages": [{"role": "user", "content": prose.text(500)}]}
    for _ in range(int(sys.argv[1]))
]
lines = [{"custom_id": str(n), "url": "/v1/chat/completions", "body": body} for n, body in enumerate(bodies)]
file = client.files.create(file=("batch.jsonl", "\n".join(map(json.dumps, lines)).encode()), purpose="batch")
batch = client.batches.create(input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h")
while batch.status != "completed":
    time.sleep(0.001)
    batch = client.batches.retrieve(batch.id)
    print(batch.status)
print(len(client.files.content(batch.output_file_id or "").text))
