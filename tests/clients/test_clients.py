"""Real clients, in scripts that know nothing of the ledger: plain, streamed, and with a tool call."""

from importlib import metadata
from pathlib import Path

import pytest

from tests.clients.server import INPUT, OUTPUT, TEXT, answer
from tests.support.project import KEY

STUDIES = Path(__file__).parent / "studies"
OPENAI = {"OPENAI_BASE_URL": "{}/v1", "OPENAI_API_KEY": KEY}
GEMINI = {"GOOGLE_GEMINI_BASE_URL": "{}", "GEMINI_API_KEY": KEY}
AWS = {
    "AWS_ENDPOINT_URL": "{}",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ACCESS_KEY_ID": "AKIA2DUMMY4TESTS7XYZ",
    "AWS_SECRET_ACCESS_KEY": KEY,
}
QUIET = {"LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1"}


def heavy(*values):
    return pytest.param(*values, marks=pytest.mark.heavy)


CLIENTS = [
    ("openai", "openai", OPENAI),
    ("anthropic", "anthropic", {"ANTHROPIC_BASE_URL": "{}", "ANTHROPIC_API_KEY": KEY}),
    heavy("openai_on_aiohttp", "openai", OPENAI),
    heavy("genai", "google-genai", GEMINI),
    heavy("genai_on_aiohttp", "google-genai", GEMINI),
    heavy("ollama", "ollama", {"OLLAMA_HOST": "{}", "OLLAMA_API_KEY": KEY}),
    heavy("botocore", "botocore", AWS),
    heavy("langchain", "langchain-openai", OPENAI),
    heavy("litellm", "litellm", OPENAI),
    heavy("pydantic_ai", "pydantic-ai-slim", OPENAI),
]


@pytest.mark.parametrize(("study", "package", "variables"), CLIENTS, ids=lambda v: v if isinstance(v, str) else "")
def test_a_client_records_and_replays_with_no_key_and_no_address(study, package, variables, project, provider):
    if not any(metadata.distributions(name=package)):
        pytest.skip(f"{package} isn't installed; `make test-all` installs it")
    provider.handler = answer
    project.write("common.py", (STUDIES / "common.py").read_text())
    project.write("study.py", (STUDIES / f"with_{study}.py").read_text())
    project.bare_env |= {**QUIET, "HOME": str(project.folder.parent)}
    project.env = project.bare_env | {name: value.format(provider.origin) for name, value in variables.items()}

    assert project.run().stdout.splitlines() == [TEXT] * 3
    assert len(provider.requests) == 4
    assert b"sleet in Oslo" in provider.requests[-1].body
    assert [event.payload for event in project.events("intent")] == [each.body for each in provider.requests]
    usage = {} if study == "botocore" else {"input_tokens": INPUT, "output_tokens": OUTPUT}
    assert [event.body["usage"] for event in project.events("return")] == [usage] * 4
    assert not project.events("uncaptured")
    stored = project.stored_bytes()
    assert [name for name, value in variables.items() if "KEY" in name and value.encode() in stored] == []

    receipt = project.replay()
    assert (receipt["findings"], receipt["reconstructed_llm_requests"]) == ([], 4)
    assert len(provider.requests) == 4
