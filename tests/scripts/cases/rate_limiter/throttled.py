import os, time
from collections import deque
import requests

class Limiter:
    def __init__(self, calls, per):
        self.calls, self.per, self.sent = calls, per, deque()
    def wait(self):
        while True:
            now = time.monotonic()
            while self.sent and now - self.sent[0] > self.per:
                self.sent.popleft()
            if len(self.sent) < self.calls:
                self.sent.append(now)
                return
            time.sleep(0.01)

lim = Limiter(3, 0.15)
s = requests.Session()
t0 = time.time()
lengths = []
for year in range(1990, 1998):
    lim.wait()
    r = s.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
               json={"model": os.environ["MODEL"], "messages": [{"role": "user", "content": "One event from %d" % year}]})
    if r.status_code == 429:
        time.sleep(float(r.headers.get("retry-after", 1))); continue
    lengths.append(len(r.json()["choices"][0]["message"]["content"]))
print("mean length", sum(lengths) / len(lengths))
print("%.2f req/s" % (len(lengths) / (time.time() - t0)))
