"""Uploads or downloads a file of SIZE random bytes. The script itself holds only what it must."""

import io
import os
import random
import sys

import httpx

URL = os.environ["OPENAI_BASE_URL"] + "/files"
way, size = sys.argv[1], int(sys.argv[2])
client = httpx.Client(verify=False, timeout=120)

if way == "upload":
    noise, body = random.Random(1), io.BytesIO()
    body.writelines(noise.randbytes(min(1 << 16, size - at)) for at in range(0, size, 1 << 16))
    client.post(URL, content=body.getvalue()).raise_for_status()
else:
    with client.stream("GET", URL, params={"file": size}) as reply, open("weights.bin", "wb") as file:
        file.writelines(reply.iter_bytes())
