import msgspec
import pytest

from ledger.state.protocol import Attest, Budget, Price, Protocol, StopRules
from ledger.state.protocol_file import parse_protocol
from seals.errors import Unusable

FULL = """
question = "Ça marche ?"
limitations = ["one model"]
sources = ["prompts/**"]

[budget]
input_tokens = 1_600_000
cost_usd = 20

[stop]
on_ambiguous = "freeze"
max_retries = 0

[[attest]]
via = "checks.routes:lookup"
host = "localhost:11434"
poll = [0, 0.5]
models = { "a" = "a-1" }

[prices."gpt-4.1"]
input = 2
output = 8
"""
ROUTE = '[[attest]]\nvia = "response"\nmodels = { a = "b" }\n'


@pytest.mark.parametrize("data", [FULL.encode(), FULL.replace("\n", "\r\n").encode("utf-8-sig")], ids=["lf", "bom"])
def test_a_full_file_is_read_and_survives_storage(data):
    protocol = parse_protocol(data)
    assert protocol == Protocol(
        question="Ça marche ?",
        limitations=["one model"],
        sources=("prompts/**",),
        budget=Budget(input_tokens=1_600_000, cost_usd=20),
        stop=StopRules(on_ambiguous="freeze", max_retries=0),
        attest=(Attest(via="checks.routes:lookup", host="localhost:11434", poll=(0, 0.5), models={"a": "a-1"}),),
        prices={"gpt-4.1": Price(input=2, output=8)},
    )
    assert msgspec.json.decode(msgspec.json.encode(protocol), type=Protocol) == protocol


def test_an_empty_file_is_the_default_protocol_and_stores_as_nothing():
    assert parse_protocol(b"") == Protocol()
    assert msgspec.json.encode(parse_protocol(b"")) == b"{}"


@pytest.mark.parametrize("text", ["", "[budget]\n[stop]", ROUTE + "[prices.a]\ninput = 1", FULL])
def test_storing_a_protocol_twice_gives_the_same_protocol(text):
    protocol = parse_protocol(text.encode())
    assert msgspec.convert(msgspec.to_builtins(protocol), Protocol) == protocol


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\nquestion = what", "line 3"),
        ('questoin = "a"', "unknown key 'questoin'. Did you mean 'question'?"),
        ("[budgets]", "Did you mean 'budget'?"),
        ("[budget]\nmax_calls = 1", "in budget. Did you mean 'calls'?"),
        ("[budget]\nzzz = 1", "Use one of: calls, input_tokens"),
        ("[budget]\nmax_retries = 1", "It belongs under [stop]."),
        ('[budget]\nsources = ["a"]', "It belongs at the top of the file"),
        ("calls = 1", "It belongs under [budget]."),
        ('[budget]\ncalls = "9"', "budget.calls must be a whole number, not the text '9'"),
        ("[budget]\ncalls = 1.5", "a whole number, not 1.5"),
        ("[budget]\ncalls = true", "a whole number, not true"),
        ("[budget]\ncalls = -1", "0 or more, not -1"),
        ("[budget]\ncalls = 0x" + "f" * 5000, "not one so large"),
        ("[budget]\ncost_usd = nan", "a finite number"),
        ("[budget]\nseconds = inf", "Leave the key out"),
        ('[stop]\non_ambiguous = "freez"', "Did you mean 'freeze'?"),
        ('sources = "a"', "sources must be a list"),
        ("limitations = [1]", "limitations[1] must be text"),
        ('sources = ["a/../../b"]', "leaves the project"),
        ('private = ["/data/**"]', "leaves the project"),
        ('volatile = [""]', "empty pattern"),
        ('[attest]\nvia = "ollama"', "headed [[attest]]"),
        ("[[attest]]", "attest[1] has no 'via'"),
        ('[[attest]]\nvia = "OpenRouter"', "Did you mean 'openrouter'?"),
        ('[[attest]]\nvia = "ollama"', "models must name"),
        ('[[attest]]\nvia = "ollama"\nmodels = { llama3.2 = "x" }', "write 'llama3.2'"),
        (ROUTE + "poll = []", "ascending"),
        (ROUTE + "poll = [0, 5, 5]", "ascending"),
        (ROUTE + "poll = [-1]", "attest[1].poll[1] must be a finite number"),
        (ROUTE + 'host = "https://a.example/v1"', "a name with an optional port"),
        (ROUTE + 'host = "a:99999"', "a name with an optional port"),
        (ROUTE + ROUTE, "cover every host"),
        (f'{ROUTE}host = "a"\n{ROUTE}host = "A"', "cover the host 'A'"),
        ("[prices.gpt-4.1]\ninput = 1", "write 'gpt-4.1'"),
        ("[prices.a]\noutput = 1", "has no 'input'"),
        ("[prices]\na = 1", "must be a table (its keys: input, output, cached_input, cache_write)"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * (2**20 + 1), "larger than 1 MiB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_is_named_with_its_remedy(text, message):
    with pytest.raises(Unusable, match=r"^ledger\.toml: ") as raised:
        parse_protocol(text.encode())
    assert message in str(raised.value)


def test_another_encoding_is_named():
    with pytest.raises(Unusable, match="Save it as UTF-8"):
        parse_protocol(FULL.encode("utf-16"))


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("http://api.example:8080/v1", "api.example:8080"),
        ("https://user:pw@API.example/v1", "Api.Example"),
        ("https://secure.example/v1", "secure.example:443"),
        ("http://secure.example/v1", None),
        ("http://[::1]:9/v1", "[::1]"),
        ("https://api.example.other/api.example", None),
        ("http://api.example:bad/", None),
    ],
)
def test_the_narrowest_route_wins(url, host):
    hosts = [None, "Api.Example", "api.example:8080", "secure.example:443", "[::1]"]
    assert Protocol(attest=tuple(Attest(via="response", host=h) for h in hosts)).route(url).host == host


def test_a_url_outside_every_route_has_none():
    assert Protocol(attest=(Attest(via="response", host="a"),)).route("http://b/") is None
    assert Protocol().route("http://b/") is None
