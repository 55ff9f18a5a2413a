import json, os, time
import httpx
from tqdm import tqdm

c = httpx.Client(base_url=os.getenv("OPENAI_BASE_URL"), headers={"Authorization": f"Bearer {os.getenv('OPENAI_API_KEY')}"}, timeout=60)
problems = [(a, b) for a in (1, 7, 12) for b in (3, 9, 11)]
t0 = time.time()
right = 0
bar = tqdm(problems, desc="eval")
for i, (a, b) in enumerate(bar):
    out = c.post("/chat/completions", json=dict(model=os.getenv("MODEL"), messages=[dict(role="user", content=f"What is {a} times {b}?")])).json()
    text = out["choices"][0]["message"]["content"]
    if str(a * b) in text:
        right += 1
    else:
        tqdm.write(f"wrong: {a}x{b} -> {text}")
    bar.set_postfix(acc=right / (i + 1))
print(f"accuracy {right/len(problems):.3f}, took {time.time()-t0:.4f}s")
json.dump({"right": right, "n": len(problems)}, open("score.json", "w"))
