import os
import requests

S = requests.Session()
S.headers["Authorization"] = "Bearer %s" % os.environ.get("OPENAI_API_KEY")

def chat(prompt, **kw):
    r = S.post(os.environ["OPENAI_BASE_URL"].rstrip("/") + "/chat/completions", timeout=30,
               json={"model": os.environ["MODEL"], "messages": [{"role": "user", "content": prompt}], "top_p": 0.95, **kw})
    r.raise_for_status()
    return r.json()["choices"][0]["message"]["content"]
