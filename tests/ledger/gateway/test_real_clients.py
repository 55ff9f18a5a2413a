"""SDKs of other languages and a coding agent, each recorded, killed, resumed and replayed with only loopback."""

import json
import os
import shutil
import subprocess

import pytest

from tests.ledger.gateway.rig import kill_at, needs_node, ran_on_loopback_alone
from tests.support.project import KEY

pytestmark = pytest.mark.heavy


def killed_resumed_and_replayed(project, provider, *command, arrived=2):
    """Returns what the resume printed."""
    kill_at(project, provider, command, arrived=arrived)
    project.ledger("run", *command, code=3)
    ended = {event.ref for event in project.events("return")}
    project.ledger("resolve", "--resend", *(event.seq for event in project.events("intent") if event.seq not in ended))
    done = project.ledger("run", *command)
    assert "ncaptured" not in done.stderr
    assert KEY.encode() not in project.stored_bytes()
    sent = len(provider.requests)
    assert project.replay()["findings"] == []
    assert len(provider.requests) == sent
    return done.stdout


@needs_node
def test_the_openai_package_on_node(project, provider, request, tmp_path):
    install = ["npm", "install", "--silent", "--prefix", tmp_path, "openai"]
    if "SEALTRAIL_TEST_PACKAGES" not in os.environ and (not shutil.which("npm") or subprocess.run(install).returncode):
        pytest.skip("needs the openai package from npm")
    if ran_on_loopback_alone(request, SEALTRAIL_TEST_PACKAGES=str(tmp_path / "node_modules")):
        return
    shutil.copytree(os.environ["SEALTRAIL_TEST_PACKAGES"], project / "node_modules")
    study = """
        import OpenAI from "openai";
        const client = new OpenAI();
        for (const content of ["one", "two", "three"]) {
          const reply = await client.chat.completions.create({model: "m", messages: [{role: "user", content}]});
          console.log(reply.choices[0].message.content);
        }
    """
    project.write("study.mjs", study)
    assert killed_resumed_and_replayed(project, provider, "node", "study.mjs") == "re: one\nre: two\nre: three\n"
    assert provider.prompts == ["one", "two", "two", "three"]

    provider.handler = lambda request, reply: None  # the SDK would try three times
    project.ledger("run", "--new", "node", "study.mjs", code=3)
    assert provider.prompts[4:] == ["one"]


def test_ellmer_on_r(project, provider, request):
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(ellmer)"], capture_output=True).returncode
    ):
        pytest.skip("needs R with ellmer")
    if ran_on_loopback_alone(request):
        return
    provider.handler = lambda request, reply: reply.chat(f"turn {len(request.json['messages'])}")
    study = """
        chat <- ellmer::chat_openai_compatible(base_url = Sys.getenv("OPENAI_BASE_URL"), model = "m", echo = "none")
        for (word in c("one", "two", "three")) cat(chat$chat(word), "\\n")
    """
    project.write("study.R", study)
    printed = killed_resumed_and_replayed(project, provider, "Rscript", "study.R")
    assert printed.split() == ["turn", "1", "turn", "3", "turn", "5"]
    assert len(provider.requests) == 4


def claude(path):
    """A simulated model that reads the file, edits it, and says so."""
    steps = [
        {"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {"file_path": path}},
        {
            "type": "tool_use",
            "id": "toolu_2",
            "name": "Edit",
            "input": {"file_path": path, "old_string": "a - b", "new_string": "a + b"},
        },
        {"type": "text", "text": "It adds now."},
    ]

    def handler(request, reply):
        if not request.path.partition("?")[0].endswith("/messages"):
            return reply.send(b"", 404)
        block = dict(steps[request.body.count(b'"tool_use_id"') if request.json.get("tools") else 2])
        if block["type"] == "text":
            delta, block["text"] = {"type": "text_delta", "text": block["text"]}, ""
        else:
            delta, block["input"] = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}, {}
        message = {"id": f"msg_{request.number}", "role": "assistant", "model": request.json["model"], "content": []}
        ending = {"stop_reason": "end_turn" if block["type"] == "text" else "tool_use"}
        events = [
            {"type": "message_start", "message": {**message, "usage": {"input_tokens": 100, "output_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 20}},
            {"type": "message_stop"},
        ]
        reply.begin()
        for event in events:
            reply.chunk(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        reply.end()

    return handler


def test_claude_code_edits_a_file(project, provider, request, tmp_path):
    pytest.importorskip("claude_agent_sdk")
    if ran_on_loopback_alone(request):
        return
    provider.handler = claude(str(project / "calc.txt"))
    (tmp_path / "home").mkdir()
    project.bare_env |= {"HOME": str(tmp_path / "home"), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    project.env = project.bare_env | {"ANTHROPIC_BASE_URL": provider.origin, "ANTHROPIC_API_KEY": KEY}
    project.write("calc.txt", "sum = a - b\n")
    study = """
        import asyncio
        from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

        async def main():
            options = ClaudeAgentOptions(allowed_tools=["Read", "Edit"])
            async for message in query(prompt="Mend calc.txt.", options=options):
                if isinstance(message, ResultMessage):
                    print(message.result)

        asyncio.run(main())
        print(open("calc.txt").read(), end="")
    """
    project.write("study.py", study)
    assert killed_resumed_and_replayed(project, provider, "study.py") == "It adds now.\nsum = a + b\n"
    answered = [event.body["usage"] for event in project.events("return") if event.body.get("whole")]
    assert all("within" in event.body for event in project.events("intent") if "url" in event.body)
    assert [command.split()[0] for command in project.replay()["programs"]["recorded"]] == ["claude"]
    assert len(answered) == 3 and all(usage["output_tokens"] == 20 for usage in answered)
