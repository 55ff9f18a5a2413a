import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import openai
import pytest

from samples.simulated_provider import Faults, SimulatedProvider

REQUEST = {"model": "simulated/echo", "messages": [{"role": "user", "content": "one two three"}]}


def chat(url, **options):
    client = openai.OpenAI(base_url=url, api_key="dummy", max_retries=0)
    return client.chat.completions.create(**{**REQUEST, **options})


def test_plain_and_streamed_replies_agree_and_say_that_they_are_simulated():
    with SimulatedProvider() as provider:
        plain = chat(provider.base_url)
        *chunks, last = chat(provider.base_url, stream=True, stream_options={"include_usage": True})
    assert plain.choices[0].message.content == "[simulated] one two three"
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "[simulated] one two three"
    assert last.usage == plain.usage


def test_the_output_cap_cuts_a_reply():
    with SimulatedProvider() as provider:
        reply = chat(provider.base_url, max_tokens=2)
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 2)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"model": "simulated/absent"}, openai.NotFoundError),
        ({"model": "another"}, openai.NotFoundError),
        ({"messages": []}, openai.BadRequestError),
    ],
)
def test_a_bad_request_gets_a_providers_error(options, error):
    with SimulatedProvider() as provider, pytest.raises(error):
        chat(provider.base_url, **options)


def test_a_generation_record_comes_late_and_resolves_the_alias():
    with SimulatedProvider(Faults(record_delay_s=math.inf)) as provider:
        reply = chat(provider.openrouter_url)
        url = f"{provider.openrouter_url}/generation?id={reply.id}"
        assert httpx.get(url).status_code == 404
        provider.faults.record_delay_s = 0
        record = httpx.get(url).json()["data"]
    assert (reply.model, record["model"]) == ("simulated/echo", "simulated/echo-20260709")
    assert record["total_cost"] == reply.usage.cost > 0


def test_a_dying_route_drops_one_reply_and_then_refuses_connections():
    with SimulatedProvider(Faults(drop=(2,), refuse_after=2)) as provider, httpx.Client() as client:
        url = provider.base_url + "/chat/completions"
        assert client.post(url, json=REQUEST).status_code == 200
        with pytest.raises(httpx.RemoteProtocolError):
            client.post(url, json=REQUEST)
        with pytest.raises(httpx.ConnectError):
            client.post(url, json=REQUEST)
    assert provider.chats == 2


def test_many_chats_are_held_at_once():
    with SimulatedProvider(Faults(gather=64)) as provider, httpx.Client() as client:

        def chats_taken_by_my_reply(_):
            client.post(provider.base_url + "/chat/completions", json=REQUEST).raise_for_status()
            return provider.chats

        with ThreadPoolExecutor(64) as pool:
            assert set(pool.map(chats_taken_by_my_reply, range(64))) == {64}


def test_the_command_prints_a_url_that_answers():
    command = [sys.executable, "-S", "-m", "samples.simulated_provider", "--port", "0"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert chat(server.stdout.readline().strip()).system_fingerprint == "simulated"
        finally:
            server.terminate()
