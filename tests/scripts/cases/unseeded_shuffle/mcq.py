import os, random
from random import shuffle
import httpx

items = [("Capital of Peru?", ["Lima", "Quito", "Bogota"]), ("H2O is?", ["water", "salt", "ozone"]), ("3 squared?", ["nine", "six", "twelve"])]
n = 0
for q, opts in items:
    gold = opts[0]
    shuffle(opts)   # position bias
    body = q + "".join(f"\n{l}) {o}" for l, o in zip("ABC", opts))
    r = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
        json={"model": os.environ["MODEL"], "seed": random.randrange(2**31), "messages": [{"role": "user", "content": body}]})
    hit = gold in r.json()["choices"][0]["message"]["content"]
    n += hit
    print(q, "gold at", "ABC"[opts.index(gold)], hit)
print("score", n, "of", len(items))
