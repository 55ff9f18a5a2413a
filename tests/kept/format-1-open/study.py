"""A study that was killed half way, with a thread pool and children. Its replies were simulated."""

import json
import os
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen


def ask(topic):
    messages = [{"role": "user", "content": f"{topic} {uuid.uuid4()}"}]
    body = json.dumps({"model": "m", "messages": messages}).encode()
    with urlopen(Request("http://provider.invalid/v1/chat/completions", body)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def half(name):
    with ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(ask, [f"{name} pool {n} {os.environ['TOPIC']}" for n in range(2)]))
    child = f'"{sys.executable}" study.py'
    replies.append(os.popen(f"{child} {name}-popen").read())
    os.system(f"{child} {name}-system > /dev/null" if name == "first" else "true")
    direct = [sys.executable, "study.py", f"{name}-direct"]
    replies.append(subprocess.check_output(direct, env=os.environ | {"ARM": name}, text=True))
    with open("results.txt", "a", encoding="utf-8") as results:
        print(replies, file=results)


if sys.argv[1:]:
    print(ask(f"{sys.argv[1]} {os.environ['ARM'] if 'direct' in sys.argv[1] else ''}"))
else:
    half("first")
    if os.path.exists("../kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    half("second")
