import os, requests
import numpy as np
import matplotlib
matplotlib.use("Agg")
import matplotlib.pyplot as plt

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
H = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}

shots = [0, 1, 2, 4, 8]
used = []
for k in shots:
    prompt = "".join(f"{i}+{i}={2*i}\n" for i in range(k)) + "21+21="
    r = requests.post(URL, headers=H, json={"model": os.environ["MODEL"], "messages": [{"role": "user", "content": prompt}]})
    used.append(r.json()["usage"]["total_tokens"])

slope, icpt = np.polyfit(shots, used, 1)
plt.figure(figsize=(4, 3))
plt.plot(shots, used, "o")
plt.plot(shots, slope * np.array(shots) + icpt, "--")
plt.xlabel("shots"); plt.ylabel("tokens")
plt.tight_layout()
os.makedirs("figs", exist_ok=True)
plt.savefig("figs/tokens.png", dpi=80)
plt.savefig("figs/tokens.pdf")
print("tokens per shot: %.2f" % slope)
