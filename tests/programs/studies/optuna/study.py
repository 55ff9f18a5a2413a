import json
from pathlib import Path

import instructor
import optuna
from openai import OpenAI
from pydantic import BaseModel


class Sum(BaseModel):
    total: int


client = instructor.from_openai(OpenAI())


def objective(trial):
    temperature = trial.suggest_float("temperature", 0, 1)
    messages = [{"role": "user", "content": f"What is {trial.number} + 4?"}]
    options = {"model": "gpt-4o-mini", "temperature": temperature, "messages": messages}
    return client.chat.completions.create(response_model=Sum, **options).total


study = optuna.create_study(storage="sqlite:///trials.db", direction="maximize")
study.optimize(objective, n_trials=6)
Path("results.json").write_text(json.dumps([trial.value for trial in study.trials]))
