import os, random
import numpy as np
import requests

random.seed(42)
np.random.seed(42)
rng = np.random.default_rng(0)

pool = [(w, w[::-1]) for w in "stone river apple cloud tiger lemon chair brush ox umbrella".split()]
lens = []
for trial in range(5):
    *shots, (test, _) = random.sample(pool, 4)
    prompt = "\n".join(f"{a} -> {b}" for a, b in shots) + f"\n{test} ->"
    r = requests.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
        json={"model": os.environ["MODEL"], "seed": int(np.random.randint(10**6)), "messages": [{"role": "user", "content": prompt}]})
    lens.append(len(r.json()["choices"][0]["message"]["content"]))
    print(trial, test, lens[-1])

boot = [rng.choice(lens, len(lens)).mean() for _ in range(500)]
print("95% CI", np.percentile(boot, [2.5, 97.5]))
np.savez("boot.npz", boot=boot, lens=lens)
