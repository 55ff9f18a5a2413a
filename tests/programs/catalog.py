"""The programs: what to install, the command, what the simulated model says, and where the results are."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field


def the_sum(body, text):
    """Answers the last "What is A + B" of the prompt, wrongly when A is 3."""
    a, b = map(int, (re.findall(r"What is (\d+) \+ (\d+)", text) or [(0, 0)])[-1])
    return str(a + b + (a == 3))


def results_file(folder):
    return json.loads((folder / "results.json").read_text())


@dataclass
class Program:
    """Its project is the folder of its name under studies/. `{url}` in the command stands for the provider."""

    packages: tuple[str, ...]
    say: Callable = the_sum
    command: str = "study.py"
    results: Callable = results_file
    variables: dict = field(default_factory=dict)


def grade(body, text):
    if "[Criterion]" not in text:
        return the_sum(body, text)
    given, right = (re.search(rf"\[{name}\]: (\d+)", text)[1] for name in ("Submission", "Criterion"))
    return f"GRADE: {'C' if given == right else 'I'}"


def inspect_scores(folder):
    [log] = folder.glob("logs/*.json")
    return {each["id"]: each["scores"]["model_graded_qa"]["value"] for each in json.loads(log.read_text())["samples"]}


def lm_eval_scores(folder):
    [results] = folder.glob("out/*/results_*.json")
    return json.loads(results.read_text())["results"]


def dspy_fields(body, text):
    thought = "plan" if "`plan`" in text else "reasoning"
    if "JSON object" in text:
        return json.dumps({thought: "Add.", "answer": the_sum(body, text)})
    return f"[[ ## {thought} ## ]]\nAdd.\n\n[[ ## answer ## ]]\n{the_sum(body, text)}\n\n[[ ## completed ## ]]"


def add_with_a_tool(body, text):
    if (last := body["messages"][-1])["role"] == "tool":
        return f"It is {last['content']}."
    a, b = map(int, re.findall(r"What is (\d+) \+ (\d+)", text)[-1])
    return "add", {"a": a, "b": b}


def fix_calc(body, text):
    commands = [
        "ls -la",
        "python -c 'import calc; print(calc.add(2, 3))'",
        "sed -i 's/a - b/a + b/' calc.py",
        "python -c 'import calc; print(calc.add(2, 3))' | tee answer.txt",
        "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    ]
    return "bash", {"command": commands[sum(message["role"] == "assistant" for message in body["messages"])]}


PROGRAMS = {
    "inspect": Program(
        ("inspect-ai", "openai"),
        grade,
        "inspect eval evals/sums.py --model openai/gpt-4o-mini --log-format json",
        inspect_scores,
    ),
    "lm_eval": Program(
        ("lm-eval[api]",),
        command="lm_eval --model local-chat-completions --tasks sums --include_path . --apply_chat_template"
        " --model_args model=m,base_url={url}/chat/completions,num_concurrent=2 --output_path out --log_samples",
        results=lm_eval_scores,
    ),
    "dspy": Program(("dspy",), dspy_fields),
    "langgraph": Program(("langgraph", "langgraph-checkpoint-sqlite", "langchain-openai"), add_with_a_tool),
    "llama_index": Program(("llama-index-core", "llama-index-llms-openai", "llama-index-embeddings-openai")),
    "mini_swe": Program(
        ("mini-swe-agent",),
        fix_calc,
        "mini --model openai/gpt-4o-mini --task Fix-calc.add --yolo --exit-immediately --output trajectory.json",
        lambda folder: [(folder / name).read_text() for name in ("calc.py", "answer.txt")],
        {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"},
    ),
    "hydra": Program(
        ("hydra-core", "datasets", "openai"),
        command="study.py temperature=0.5",
        results=lambda folder: [results_file(each) for each in folder.glob("outputs/*/*")],
    ),
    "smolagents": Program(
        ("smolagents[openai]",),
        lambda body, text: f"Thought: add.\n<code>\nfinal_answer({the_sum(body, text)})\n</code>",
    ),
    "openai_agents": Program(("openai-agents",), add_with_a_tool),
    "autogen": Program(("autogen-agentchat", "autogen-ext[openai]")),
    "haystack": Program(("haystack-ai",)),
    "pydantic_evals": Program(("pydantic-evals", "pydantic-ai-slim[openai]")),
    "deepeval": Program(
        ("deepeval",), lambda body, text: json.dumps({"score": int(the_sum(body, text)), "reason": "."})
    ),
    "llm": Program(("llm",), command="bash run.sh", results=lambda folder: (folder / "answers.txt").read_text()),
    "optuna": Program(("optuna", "instructor"), lambda body, text: ("Sum", {"total": int(the_sum(body, text))})),
    "crewai": Program(
        ("crewai",),
        lambda body, text: f"Thought: add.\nFinal Answer: {the_sum(body, text)}",
        variables={
            "CREWAI_DISABLE_TELEMETRY": "true",
            "CREWAI_TRACING_ENABLED": "false",
            "CREWAI_DISABLE_VERSION_CHECK": "true",
        },
    ),
    "agno": Program(("agno", "openai", "sqlalchemy[asyncio]")),
    "mlflow": Program(
        ("mlflow-skinny", "alembic", "numpy", "openai", "sqlalchemy"), variables={"MLFLOW_DISABLE_TELEMETRY": "true"}
    ),
}
