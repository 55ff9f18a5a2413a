import json
from pathlib import Path

import mlflow
from openai import OpenAI

mlflow.set_tracking_uri("sqlite:///mlflow.db")
mlflow.set_experiment("sums")
mlflow.openai.autolog()
client, answers = OpenAI(), []
with mlflow.start_run():
    for n in range(4):
        messages = [{"role": "user", "content": f"What is {n} + 4?"}]
        answers.append(client.chat.completions.create(model="m", messages=messages).choices[0].message.content)
        mlflow.log_metric("right", answers[-1] == str(n + 4), step=n)
Path("results.json").write_text(json.dumps(answers))
