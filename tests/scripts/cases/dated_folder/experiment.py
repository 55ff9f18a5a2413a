import csv, json, os, shutil, time
from datetime import datetime
from pathlib import Path
import requests

cfg = {"model": os.environ["MODEL"], "styles": ["formal", "casual", "pirate"], "started": time.strftime("%Y-%m-%d %H:%M:%S")}
run_dir = Path("runs") / datetime.now().strftime("%Y%m%d_%H%M%S")
run_dir.mkdir(parents=True)
shutil.copy(__file__, run_dir / "script_backup.py")
(run_dir / "config.json").write_text(json.dumps(cfg))

with open(run_dir / "outputs.csv", "w", newline="") as f:
    w = csv.writer(f)
    w.writerow(["style", "words", "text"])
    for s in cfg["styles"]:
        j = requests.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
            json={"model": cfg["model"], "messages": [{"role": "user", "content": f"Decline a meeting, {s} style"}]}).json()
        text = j["choices"][0]["message"]["content"]
        w.writerow([s, len(text.split()), text])

latest = Path("runs/latest")
latest.unlink(missing_ok=True)
latest.symlink_to(run_dir.name)
print("saved to", run_dir)
