from dotenv import load_dotenv
load_dotenv()

import os, json
from openai import OpenAI

client = OpenAI(api_key=os.environ["LAB_API_KEY"])
TEMP = float(os.getenv("TEMPERATURE", 1))
MAX_TOKENS = int(os.environ.get("MAX_TOKENS", "16"))

answers = {}
for p in os.environ["PERSONAS"].split(","):
    resp = client.chat.completions.create(model=os.environ["MODEL"], temperature=TEMP, max_tokens=MAX_TOKENS,
        messages=[{"role": "user", "content": f"You are a {p}. Is it going to rain?"}])
    answers[p] = resp.choices[0].message.content

with open("answers.json", "w") as f:
    json.dump({"temperature": TEMP, "answers": answers}, f, indent=2)
print(len(answers), "personas done")
