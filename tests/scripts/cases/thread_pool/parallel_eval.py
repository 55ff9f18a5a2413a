import json, os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from openai import OpenAI

client = OpenAI()
questions = [f"Is {n} prime?" for n in (7, 9, 11, 15)]

def one(q, k):
    r = client.chat.completions.create(model=os.environ["MODEL"], temperature=0.7, messages=[{"role": "user", "content": q}])
    return {"q": q, "sample": k, "a": r.choices[0].message.content}

votes = {q: Counter() for q in questions}
with ThreadPoolExecutor(max_workers=6) as ex, open("samples.jsonl", "w") as f:
    futs = [ex.submit(one, q, k) for q in questions for k in range(3)]   # self-consistency, 3 samples each
    for fut in as_completed(futs):
        try:
            row = fut.result()
        except Exception as e:
            print("failed:", e)
            continue
        print("got", row["q"], row["sample"])
        f.write(json.dumps(row) + "\n")
        votes[row["q"]][row["a"]] += 1
for q in questions:
    print(q, votes[q].most_common(1))
