import os, itertools
import requests
from diskcache import Cache

cache = Cache(".llm_cache")
paid = 0

@cache.memoize()
def llm(prompt):
    global paid
    paid += 1
    r = requests.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
                      json={"model": os.environ["MODEL"], "messages": [{"role": "user", "content": prompt}]})
    return r.json()["choices"][0]["message"]["content"]

animals = ["ant", "horse", "whale"]
wins = dict.fromkeys(animals, 0)
for a, b in itertools.permutations(animals, 2):
    da, db = llm(f"Describe a {a}."), llm(f"Describe a {b}.")
    verdict = llm(f"Which is heavier?\nA: {da}\nB: {db}")
    wins[a if verdict.rfind(a) > verdict.rfind(b) else b] += 1
print(wins, "| api calls:", paid)
