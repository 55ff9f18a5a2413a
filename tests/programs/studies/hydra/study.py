import json
import logging
from pathlib import Path

import hydra
from datasets import load_dataset
from hydra.core.hydra_config import HydraConfig
from openai import OpenAI

log = logging.getLogger(__name__)


@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(config):
    client = OpenAI()

    def answer(row):
        messages = [{"role": "user", "content": row["question"]}]
        reply = client.chat.completions.create(model=config.model, temperature=config.temperature, messages=messages)
        return {"right": reply.choices[0].message.content == str(row["answer"])}

    rows = load_dataset("csv", data_files=config.data, split="train").shuffle(seed=0).map(answer)
    log.info("%d of %d are right", sum(rows["right"]), len(rows))
    Path(HydraConfig.get().runtime.output_dir, "results.json").write_text(json.dumps(rows.to_list()))


if __name__ == "__main__":
    main()
