import atexit, glob, hashlib, json, os, pickle
import httpx

CACHE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "cache.json")
cache = json.load(open(CACHE)) if os.path.exists(CACHE) else {}

@atexit.register
def save():
    with open(CACHE + ".tmp", "w") as f:
        json.dump(cache, f, indent=1)
    os.replace(CACHE + ".tmp", CACHE)

def ask(p):
    key = hashlib.md5(p.encode()).hexdigest()
    if key not in cache:
        cache[key] = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
            json={"model": os.environ["MODEL"], "messages": [{"role": "user", "content": p}]}).json()["choices"][0]["message"]["content"]
    return cache[key]

words = set()
for fn in glob.glob("wordlists/*.txt"):
    words |= set(open(fn).read().split())
defs = {w: ask("Define: " + w) for w in words}
for w, d in defs.items():
    print(w, "=>", d[:60])
pickle.dump(sorted(defs.items()), open("defs.pkl", "wb"))
