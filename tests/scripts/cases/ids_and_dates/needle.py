import datetime, json, os, uuid
from dataclasses import dataclass, field, asdict
import httpx

@dataclass
class Trial:
    depth: int
    needle: str = field(default_factory=lambda: str(uuid.uuid4()))
    id: uuid.UUID = field(default_factory=uuid.uuid4)
    at: datetime.datetime = field(default_factory=datetime.datetime.now)
    found: bool = False

trials = [Trial(d) for d in (0, 5, 10)]
with httpx.Client(headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}) as http:
    for t in trials:
        hay = ["The grass is green."] * 10
        hay.insert(t.depth, f"The passcode is {t.needle}.")
        msgs = [{"role": "system", "content": f"Today is {datetime.date.today()}. Time: {datetime.datetime.now(datetime.timezone.utc).isoformat()}"},
                {"role": "user", "content": " ".join(hay) + " What is the passcode?"}]
        r = http.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", headers={"X-Request-Id": str(t.id)},
                      json={"model": os.environ["MODEL"], "messages": msgs})
        t.found = t.needle in r.json()["choices"][0]["message"]["content"]
        print(t.id, t.depth, t.found)

json.dump([asdict(t) for t in trials], open("trials.json", "w"), default=str, indent=1)
