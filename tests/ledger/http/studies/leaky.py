"""Sends credentials from every source to a server that echoes them, and prints all that it sees."""

import os
import re
import sys

from dotenv import load_dotenv
from stacks import call, run

import ledger

load_dotenv()
SERVER, CLOSED = sys.argv[2:4]
api_key = "written-inside"

with open("api_key.txt") as file:
    KEYS = {
        "environment": os.environ["STUDY_API_KEY"],
        "plainly-named": os.environ["LAB"],
        "dotenv": os.environ["DOTENV_API_KEY"],
        "file": file.read().strip(),
        "argument": sys.argv[5],
        "source": api_key,
    }


async def show(url, body=b"{}", **options):
    try:
        seen = await call(url, body, **options)
    except Exception as error:
        seen = type(error).__name__, re.sub(r"\d+ bytes", "", str(error))  # a placeholder has another length
    print(seen)
    return seen


async def main():
    for (source, key), echo in zip(KEYS.items(), ("plain", "gzip", "split") * 2, strict=True):
        seen = await show(f"{SERVER}/{echo}", headers={"Authorization": f"Bearer {key}"})
        ledger.fact(source, seen[1].decode())
    await show(f"{SERVER}/plain?key={os.environ['QUERY']}")
    await show(f"{SERVER}/gzip-split", headers={"x-api-key": KEYS["file"]})
    await show(f"{SERVER}/plain", f'{{"api_key": "{KEYS["dotenv"]}"}}'.encode())
    await show(f"{SERVER}/location", headers={"x-api-key": KEYS["file"]})
    await show(f"{SERVER}/cut", headers={"x-api-key": KEYS["environment"]})
    await show(f"{SERVER}/garbage", headers={"x-api-key": KEYS["environment"]})
    await show(f"{CLOSED}/refused?api_key={KEYS['environment']}")
    await show(f"{SERVER}/illegal", headers={"x-api-key": KEYS["environment"] + "\n"})
    with open("results.txt", "w") as results:
        results.write(KEYS["environment"])


run(main)
