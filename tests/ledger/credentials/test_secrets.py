import base64
import json
import random
import string
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, quote_plus

import pytest

from ledger.credentials import PLACEHOLDER as HIDDEN
from ledger.credentials import Secrets, sdk_setting, secret_file, secret_name
from ledger.credentials.known import placeholder_for


def token(length, seed=0, alphabet=string.ascii_letters + string.digits):
    """Made here, so that no file of the project holds anything shaped like a key."""
    return "".join(random.Random(seed).choices(alphabet, k=length))


KEY = "sk-" + token(40)
URL = "http://127.0.0.1:9/v1"


@pytest.mark.parametrize(
    ("test", "yes", "no"),
    [
        (
            secret_name,
            "OPENAI_API_KEY HF_TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID DB_PASSWORD PGPASSWORD"
            " ANTHROPIC_AUTH_TOKEN OPENAI_KEY OPENAI_API_KEY_2 API_KEYS apiKey TOKEN MYSQL_PWD"
            " AWS_BEARER_TOKEN_BEDROCK",
            "MAX_TOKENS TOKENIZERS_PARALLELISM SORT_KEY SSH_AUTH_SOCK PWD OLDPWD EOS_TOKEN TOKEN_LIMIT"
            " API_KEY_FILE HF_TOKEN_PATH GOOGLE_APPLICATION_CREDENTIALS PRICE_PER_TOKEN SECRET_WORD"
            " HF_HUB_DISABLE_IMPLICIT_TOKEN PAD_TOKEN_ID KEYWORDS FIRST_PASS _",
        ),
        (
            secret_file,
            ".env sub/.env.local prod.env a.pem tls.key id_rsa id_ed25519 .netrc api_key.txt credentials.json"
            " .streamlit/secrets.toml openai_key.txt token.txt .api_key client_secret_1.json"
            " hf_token.json wandb_token.txt tavily_token.txt tavily_api_key.json gcp_credentials.json",
            "answer_key.csv answer_key.txt tokenizer.json keywords.txt secrets.py api_key.py id_rsa.pub"
            " special_tokens_map.json added_tokens.json secret_words.txt environment.yml monkey.txt"
            " acc_by_token.json loss_per_token.txt top_token.txt attack_token.json leaked_secrets.json"
            " spend_by_api_key.json .envelope.json",
        ),
        (
            sdk_setting,
            "OPENAI_BASE_URL OPENAI_API_BASE AZURE_OPENAI_ENDPOINT OLLAMA_HOST AWS_ENDPOINT_URL_S3"
            " AWS_REGION AWS_DEFAULT_REGION AWS_MAX_ATTEMPTS OPENAI_API_VERSION"
            " GOOGLE_GENAI_USE_VERTEXAI",
            "HTTPS_PROXY NO_PROXY OPENAI_API_KEY GOOGLE_GENAI_API_KEY PATH HOST DATABASE_URL",
        ),
    ],
    ids=["variables", "files", "settings"],
)
def test_names_are_told_apart(test, yes, no):
    assert [name for name in yes.split() if not test(name)] == []
    assert [name for name in no.split() if test(name)] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MODEL", "meta-llama/Llama-3.3-70B-Instruct-Turbo"),
        ("JUDGE", "Qwen3-235B-A22B-Instruct-2507-FP8"),
        ("JUDGE", "nvidia/Llama3ChatQA15Nemotron70BInstruct"),
        ("JUDGE", "us.anthropic.claude-3-5-sonnet-20241022-v2:0"),
        ("JUDGE", "ft:gpt-4o-2024-08-06:lab::A1b2C3d4"),
        ("OUT", f"/tmp/{token(32)}/out"),
        ("OUT", f"runs/{token(32)}"),
        ("OUT", f"{token(32)}.jsonl"),
        ("OUT", "results/Run2026/GPT4o/Temp07/Seed1"),
        ("MODEL_REVISION", token(40, alphabet="0123456789abcdef")),
        ("PROMPT", "Answer in one word. What is the key: value of a token?"),
        ("REMOTE", "ssh://git@host/repo"),
        ("SORT_KEY", "score"),
        ("OPENAI_API_KEY", ""),
    ],
)
def test_an_ordinary_variable_is_stored_as_it_is(name, value):
    secrets = Secrets({})
    assert secrets.variable(name, value) == secrets.scrub_text(value) == value


@pytest.mark.parametrize(
    ("name", "value", "stored", "secret"),
    [
        ("HF_TOKEN", "dummy-key-abc\n", HIDDEN, "dummy-key-abc"),
        ("API_KEYS", f"{KEY},{token(32, 1)}", HIDDEN, token(32, 1)),
        ("DB", "postgres://me:p%40ss-w0rd@db/x", f"postgres://me:{HIDDEN}@db/x", "p@ss-w0rd"),
        ("DB", "redis://:p@ss-w0rd@db", f"redis://:{HIDDEN}@db", "p@ss-w0rd"),
        ("X_BASE_URL", f"{URL}?key=dummy-key-abc", f"{URL}?key={HIDDEN}", "dummy-key-abc"),
        ("SLACK_WEBHOOK_URL", f"{URL}/{token(24)}", f"{URL}/{HIDDEN}", token(24)),
    ],
)
def test_a_secret_variable_is_hidden_and_learned(name, value, stored, secret):
    secrets = Secrets({name: value})
    assert secrets.scrub_text(f"echo {secret}.") == f"echo {HIDDEN}."
    assert secrets.variable(name, value) == secrets.variable(name, stored) == stored


def test_nearly_all_random_tokens_are_recognised_under_any_name():
    secrets = Secrets({})
    values = [token(32, seed) for seed in range(99)] + [token(32, alphabet="0123456789abcdef")]
    assert sum(secrets.variable("THING", value) == placeholder_for(value) for value in values) >= 98


def test_a_variable_used_as_a_credential_becomes_secret():
    secrets = Secrets({"THING": "dummy-key-abc"})
    assert secrets.variable("THING", "dummy-key-abc") == "dummy-key-abc"
    _, _, credentials = secrets.request(URL, [("X-Api-Key", "dummy-key-abc")])
    assert (secrets.variable("THING", "dummy-key-abc"), secrets.name_of(credentials)) == (HIDDEN, "THING")


def test_a_request_is_split_into_what_is_stored_and_what_is_secret():
    secrets = Secrets({"OPENAI_API_KEY": KEY})
    headers = [
        ("Content-Type", "application/json"),
        ("Authorization", f"Bearer {KEY}"),
        ("Proxy-Authorization", "Bearer proxy-key-123"),
        ("Idempotency-Key", "request-0001"),
        ("User-Agent", "sdk"),
    ]
    url, stored, credentials = secrets.request(URL, headers)
    assert (url, stored) == (URL, {"content-type": "application/json"})
    assert credentials == {"authorization": f"Bearer {KEY}"}
    assert secrets.name_of(credentials) == "OPENAI_API_KEY"
    assert secrets.name_of({"authorization": "Bearer other"}) is None
    assert secrets.scrub(b"proxy-key-123 request-0001") == f"{HIDDEN} request-0001".encode()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("authorization", "sk-dummy-123"),
        ("Authorization", "Basic " + base64.b64encode(b"me:sk-dummy-123").decode()),
        (
            "Authorization",
            "AWS4-HMAC-SHA256 Credential=sk-dummy-123/2026/x, SignedHeaders=host, Signature=ab",
        ),
        ("api-key", "sk-dummy-123"),
        ("x-goog-api-key", "sk-dummy-123"),
        ("Ocp-Apim-Subscription-Key", "sk-dummy-123"),
        ("X-Amz-Security-Token", "sk-dummy-123"),
        ("Cookie", "zone=America/Los_Angeles; session=sk-dummy-123"),
    ],
)
def test_a_headers_credential_is_scrubbed_from_an_echo(name, value):
    secrets = Secrets({})
    secrets.request(URL, [(name, value)])
    assert secrets.scrub_text("sk-dummy-123 America/Los_Angeles") == f"{HIDDEN} America/Los_Angeles"


@pytest.mark.parametrize("key", ["x", KEY, HIDDEN])
@pytest.mark.parametrize(
    "url",
    [
        URL + "/models/gemini:generateContent?alt=sse&key={0}&page_token=abc&max_tokens=5",
        URL + "?apiKey={0}&access_token={0}&sig={0}#top",
        URL + "?X-Amz-Date={0}&X-Amz-Credential={0}&X-Amz-Signature={0}",
        "http://me:{0}@127.0.0.1/a@b",
        "http://{0}@127.0.0.1/",
    ],
)
def test_a_url_is_stored_the_same_whatever_its_credential(url, key):
    assert Secrets({}).request(url.format(key), [])[0] == url.format(HIDDEN)


def test_response_headers_come_from_an_allow_list():
    kept = [("Content-Type", "a"), ("Retry-After-Ms", "1"), ("x-ratelimit-remaining-tokens", "2")]
    kept += [("X-Generation-Id", "gen-1"), ("request-id", "r"), ("x-should-retry", "false")]
    dropped = [("Set-Cookie", "a=b"), ("openai-organization", "lab"), ("X-Echo", KEY)]
    links = [("Location", URL + "?sig={}"), ("Link", f'<{URL}?access_token={{}}>; rel="next"')]
    headers = kept + dropped + [(name, value.format("abc")) for name, value in links]
    assert Secrets({}).response_headers(headers) == kept + [(n, value.format(HIDDEN)) for n, value in links]


@pytest.mark.parametrize(
    "spell",
    [
        str,
        quote,
        quote_plus,
        lambda s: json.dumps(s)[1:-1],
        lambda s: json.dumps(s)[1:-1].replace("/", "\\/"),
    ],
)
def test_every_spelling_of_a_secret_is_scrubbed(spell):
    secret = 'pä/ss "w0rd"+1'
    secrets = Secrets({"DB_PASSWORD": secret})
    assert secrets.scrub(f"<{spell(secret)}>".encode()) == f"<{HIDDEN}>".encode()
    assert secrets.scrub_tree({"a": [1, {spell(secret): spell(secret)}]}) == {"a": [1, {HIDDEN: HIDDEN}]}


@pytest.mark.parametrize("dummy", ["test", "ollama", "EMPTY", "not-needed", "anything", "placeholder", HIDDEN])
def test_a_dummy_key_that_is_a_word_leaves_text_alone(dummy):
    secrets = Secrets({"OPENAI_API_KEY": dummy, "HF_TOKEN": KEY})
    secrets.request(f"{URL}?key={dummy}", [("Authorization", f"Bearer {dummy}")])
    text = f"this is {dummy} here"
    data, tree = text.encode(), {"a": [text]}
    assert secrets.variable("OPENAI_API_KEY", dummy) == HIDDEN
    assert secrets.scrub_text(text) is text
    assert secrets.scrub(data) is secrets.scrub_file(data) is data
    assert secrets.scrub_tree(tree) is tree


def test_a_secret_inside_another_leaves_no_remnant():
    assert Secrets({"A_TOKEN": KEY[:20], "B_TOKEN": KEY}).scrub_text(KEY) == HIDDEN


def test_no_credential_is_forgotten_however_many_follow():
    secrets = Secrets({"DATA_URL": f"{URL}?access_token=dummy-key-abc"})
    steady = [("Authorization", f"Bearer {KEY}"), ("Cookie", "sid=steady-cookie-1")]
    for n in range(100):
        secrets.request(URL, [("Cookie", f"sid=cookie-{n:04}")])
        secrets.request(URL, steady)
        assert secrets.scrub_text(f"steady-cookie-1 cookie-{n:04}") == f"{HIDDEN} {HIDDEN}"
    assert secrets.scrub_text(f"{KEY} dummy-key-abc cookie-0000") == f"{HIDDEN} {HIDDEN} {HIDDEN}"


def test_every_key_of_a_list_is_found():
    keys = [token(32, seed) for seed in range(3)]
    for text in (f"API_KEYS = {keys}", "api_keys:\n" + "".join(f"  - {key}\n" for key in keys)):
        assert Secrets({}).scrub_file(text.encode()).count(HIDDEN.encode()) == 3


def test_threads_lose_no_key():
    secrets = Secrets({})
    keys = [token(30, seed) for seed in range(100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: secrets.request(URL, [("x-api-key", key)]), keys))
    assert {secrets.scrub_text(key) for key in keys} == {HIDDEN}


def test_a_command_line_loses_only_its_credentials():
    line = "study.py --api-key {0} --token={0} llm.api_key={0} {1} --key {1} --db pg://me:{0}@db --max-tokens 5"
    line += f" --key score --use-auth-token data.csv --password --verbose --revision {token(40, 1)}"
    secrets = Secrets({})
    stored = secrets.command(line.format("abc", KEY).split())
    assert stored == secrets.command(stored) == line.format(HIDDEN, HIDDEN).split()
    assert secrets.scrub_text(KEY) == HIDDEN


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ('client = OpenAI(api_key="{}")', KEY),
        ("# was {}", "sk-ant-api03-" + token(90, alphabet=string.ascii_letters + string.digits + "-_")),
        ("use({!r})", "hf_" + token(34, alphabet=string.ascii_letters)),
        ("get('/v1?key={}')", "AIza" + token(35)),
        ("id\\n{}", "AKIA" + token(16, alphabet=string.ascii_uppercase)),
        ('os.environ["MISTRAL_API_KEY"] = "{}"', token(32)),
        ('API_KEY: str = "{}"', token(32)),
        ('{{"password": "{}"}}', token(32)),
        ("token: {}", token(32)),
        ('"{}"', "-----BEGIN {0}-----\\n{1}\\n-----END {0}-----".format("PRIVATE KEY", token(64))),
        ('KEY = "{}"', token(32)),
        ("tavily_key: {}", token(32)),
        ('API_KEYS = [\n    "{}",\n]', token(32)),
        ('client = Client(api_key=(\n    "{}"\n))', token(32)),
        ("git+https://{}@host.test/lab/tools.git", token(40, alphabet="0123456789abcdef")),
        ("--index-url https://me:{}@host.test/simple", "horse-battery-9"),
        ('"source": ["api_key = \\"{}\\"\\n"]', "horse-battery"),
        ("azure: {{key: {}}}", token(32, alphabet="0123456789abcdef")),
        ("judge:\n  endpoint: https://host.test\n  key: {}", token(14, 1)),
        ('os.getenv("X_API_KEY", "{}")', "horse-battery"),
        ('os.environ.get("X_API_KEY") or "{}"', token(16, 1)),
        ('parser.add_argument("--api-key", type=str, default="{}")', token(32)),
        ("X_API_KEY=${{X_API_KEY:-{}}}", token(32)),
        ('api_key <- "{}"', token(32)),
        ("curl -H 'Authorization: Bearer {}'", token(32)),
        ("<SecretAccessKey>{}</SecretAccessKey>", token(18) + "/" + token(21, 1)),
        ("AccountName=lab;AccountKey={};", token(86) + "=="),
        ("https://host.test/a.png?sv=2&sig={}&sp=r", token(43)),
        ("cached {}", f"eyJ{token(30)}.eyJ{token(30)}.{token(43)}"),
    ],
    ids=range(29),
)
def test_a_key_in_a_file_is_replaced_and_every_other_byte_kept(line, secret):
    hidden = placeholder_for(secret.replace("\\n", "\n"))
    before, after = (b"\xff\xc3\xa9\r\n" + line.format(value).encode() + b"\r\n" for value in (secret, hidden))
    assert Secrets({}).scrub_file(before) == Secrets({}).scrub_file(after) == after


@pytest.mark.parametrize(
    "line",
    [
        'api_key = os.environ["OPENAI_API_KEY"]',
        'api_key = "sk-your-openai-api-key-goes-here"',
        "from huggingface_hub import hf_hub_download_with_retries_v2",
        'token = "<|reserved_special_token_123|>"',
        "AKIAIOSFODNN7EXAMPLE",
        f"task-{token(30)}",
        f'{{"id": "{token(32)}", "key": "{token(32)}", "sha": "{token(40)}"}}',
        f'{{"model": "openai/gpt-4o", "key": "{token(32)}"}}',
        f'{{"next_page_token": "{token(32)}", "clientRequestToken": "{token(32)}"}}',
        'fields = ["api_key", "max_output_tokens"]',
        "client = Client(api_key=settings.openai_api_key_2, token=loadTokenFromDisk2024())",
        "git+https://${GITHUB_TOKEN}@host.test/lab/tools.git https://organisation@host.test/tools",
        '{"secret": "the_butler_did_it", "password": "correct-horse-battery"}',
        f'cache_key = "{token(32)}"; rows = [{{"question_key": "{token(32)}"}}]',
        'marker = "-----BEGIN PRIVATE KEY-----"',
    ],
)
def test_a_file_without_a_key_is_untouched(line):
    data = line.encode()
    assert Secrets({}).scrub_file(data) is data
