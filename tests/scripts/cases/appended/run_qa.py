# safe to re-run, skips whatever is already in results.jsonl
import json, os
from openai import OpenAI

client = OpenAI()
QS = ["Largest planet?", "Smallest prime?", "Symbol for gold?", "Longest river?", "Speed of light?"]

done = set()
if os.path.exists("results.jsonl"):
    done = {json.loads(l)["id"] for l in open("results.jsonl")}
print("already have", len(done))

for i, q in enumerate(QS):
    if i in done: continue
    r = client.chat.completions.create(model=os.environ["MODEL"], messages=[{"role": "user", "content": q}])
    with open("results.jsonl", "a") as f:
        f.write(json.dumps({"id": i, "q": q, "a": r.choices[0].message.content, "tokens": r.usage.total_tokens}) + "\n")

rows = [json.loads(l) for l in open("results.jsonl")]
print(len(rows), "rows,", sum(r["tokens"] for r in rows), "tokens")
