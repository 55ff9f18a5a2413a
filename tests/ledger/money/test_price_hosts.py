"""The price list is imported only for a host that it knows."""

import subprocess
import sys

import pytest
from genai_prices.data_snapshot import get_snapshot

from ledger.providers import price_hosts

PROGRAM = """
import sys
from ledger.state.protocol import Protocol
from ledger.state.tariffs import tariff
print(tariff(Protocol(), sys.argv[1], "gpt-4o") is not None, "genai_prices" in sys.modules)
"""


def test_the_patterns_are_those_of_the_table():
    assert price_hosts.patterns() == [provider.api_pattern for provider in get_snapshot().providers]


@pytest.mark.parametrize(("host", "known"), [("api.openai.com", True), ("llm.university.example", False)])
def test_an_unknown_host_imports_no_table(host, known):
    command = [sys.executable, "-c", PROGRAM, f"https://{host}/v1/chat/completions"]
    assert subprocess.check_output(command, text=True).split() == [str(known)] * 2
