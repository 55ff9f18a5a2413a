"""What a name says: of a variable, flag, header, field or file. Nothing here keeps state."""

import functools
import itertools
import re


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SECRET_WORDS = _set(
    "apikey apikeys apitoken accesstoken authtoken authorization bearer cookie credential credentials"
    " passphrase passwd password pgpassword secret secretkey secrets"
)
_SECRET_ENDINGS = _set("auth pass pat pw pwd")  # only after another word: PWD is a folder
_NOT_SECRET = _set("first_pass second_pass single_pass two_pass multi_pass google_application_credentials")
_KEY_OWNERS = _set(
    "access account admin anthropic api app auth azure claude client cohere deepseek encryption fal fireworks"
    " functions gemini google groq hf license master mistral oai openai openrouter private replicate role"
    " serpapi service signing subscription together virtual wandb xai"
)
_TEXT_TOKENS = _set(
    "answer best bos by cls continuation delta end eos eot first image last mask max min next no pad padding page"
    " pagination per predicted sep special start stop sync target think top unk yes"
)
_SWITCHES = _set("allow ask disable enable has max min no num require show skip use with without")
_DESCRIPTIONS = _set(
    "backend budget code cost count dir enabled endpoint env expiry file folder format header host len length"
    " limit message method mode model name number path phrase policy prefix prompt provider region size sock"
    " source timeout ttl type uri url var version word words"
)
_OTHER_KEYS = _set(
    "answer bucket cache citation doc example foreign group hash id idempotency item lookup object partition primary"
    " pub public question row run sample site sort task unique"
)
_IDEMPOTENCY = _set("idempotencykey idempotencytoken clienttoken clientrequesttoken clientrequestid requestid")
_IDENTIFIERS = _set("checksum commit digest dir file folder hash id model path rev revision run seed sha uuid version")

_FILE_QUALIFIERS = _KEY_OWNERS | _set(
    "application aws bearer db default dev gcp git github gitlab huggingface local my oauth personal prod refresh"
    " secret slack staging user"
)
_KEY_FILE_SUFFIXES = _set("txt json toml yaml yml ini cfg conf") | {""}
_LAST_WORDS = _SECRET_WORDS | _set("key keys token")
_COMPARISONS = _set("by per vs versus and of for")

# Patterns stay text until they are first used, because every study process imports this module.
_compiled = functools.cache(re.compile)  # quicker than the cache in `re`, for the test of each file that a study opens
_ANY_LAST_WORD = "|".join(_LAST_WORDS)
_SECRET_FILE = (
    r"\.env(?:rc|[._-].*)?|.*\.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|token|secrets?)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|[._]netrc|\.(?:pgpass|pypirc|npmrc|htpasswd|git-credentials)"
    r"|(?:client_secret|service[_-]account).*\.json|kaggle\.json"
)
_SDK_SETTING = (
    r"(?:.*_)?(?:BASE_URL|API_BASE|API_URL|API_HOST|ENDPOINT|ENDPOINT_URL|API_VERSION|API_TYPE)|OLLAMA_HOST"
    r"|AWS_(?:ENDPOINT_URL.*|(?:DEFAULT_)?REGION(?:_NAME)?|MAX_ATTEMPTS|RETRY_MODE|USE_\w+_ENDPOINT)"
    r"|GOOGLE_(?:GENAI_.*|CLOUD_(?:PROJECT|LOCATION|REGION))|VERTEX(?:AI)?_(?:PROJECT|LOCATION)|CLOUD_ML_REGION"
    r"|GOOGLE_APPLICATION_CREDENTIALS|AWS_(?:PROFILE|CONFIG_FILE|SHARED_CREDENTIALS_FILE|ROLE_ARN)"
    r"|AWS_WEB_IDENTITY_TOKEN_FILE|AZURE_(?:TENANT_ID|CLIENT_ID|AUTHORITY_HOST)"
    r"|ANTHROPIC_(?:VERTEX_PROJECT_ID|FOUNDRY_RESOURCE)|AZURE_OPENAI_DEPLOYMENT(?:_NAME)?"
)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


@functools.lru_cache(maxsize=1024)
def secret_name(name: str) -> bool:
    """Whether the name of a variable, flag or header says that its value is a credential."""
    words = words_of(name)
    if not words or words[0] in _SWITCHES or words[-1] in _DESCRIPTIONS:
        return False
    if "disable" in words or "_".join(words) in _NOT_SECRET:
        return False
    if not _SECRET_WORDS.isdisjoint(words) or (len(words) > 1 and words[-1] in _SECRET_ENDINGS):
        return True
    return any(
        (word in ("key", "keys") and before in _KEY_OWNERS)
        or (word == "token" and (before in _KEY_OWNERS or (word == words[-1] and before not in _TEXT_TOKENS)))
        for before, word in itertools.pairwise(["", *words])
    )


@functools.lru_cache(maxsize=1024)
def key_name(name: str) -> bool:
    """Whether the name is that of an API key or the like, which unlike a "secret" or a "token" is never data."""
    words = words_of(name)
    if not secret_name(name):
        return False
    if words[-1] in ("key", "token", "secret") and len(words) > 1:
        return words[-2] in _KEY_OWNERS or words[-2] in ("secret", "refresh", "bearer", "security", "session", "id")
    return words[-1] in ("apikey", "apitoken", "accesstoken", "authtoken", "secretkey", "authorization", "bearer")


def any_key_name(name: str) -> bool:
    """Whether the name may be that of some service's key, as `tavily_key` may be and `cache_key` isn't."""
    words = words_of(name)
    return bool(words) and words[-1] in ("key", "keys") and _OTHER_KEYS.isdisjoint(words)


def service_name(name: str) -> bool:
    """Whether a setting of this name shows that the settings around it are a service's."""
    return name.lower() in _KEY_OWNERS - {"role", "license", "private", "account"} or sdk_setting(name.upper())


@functools.lru_cache(maxsize=1024)
def idempotency_name(name: str) -> bool:
    """Whether clients draw this field anew for each request, so that the server can tell a retry."""
    return "".join(words_of(name)).removeprefix("x") in _IDEMPOTENCY


def secret_file(name: str) -> bool:
    """Whether a file's name or path says that it holds credentials, so that it must never be stored."""
    base = name.rpartition("/")[2].lower()
    if _compiled(_SECRET_FILE).fullmatch(base):
        return not base.endswith(".py") and base not in ("answer.key", "answers.key")
    stem, _, suffix = base.lstrip(".").partition(".")
    suffix = suffix.rpartition(".")[2]
    if suffix not in _KEY_FILE_SUFFIXES or not _compiled(_ANY_LAST_WORD).search(stem):  # quicker than `words_of`
        return False
    *before, last = words_of(stem)
    if stem == "key":
        return True
    if not secret_name(stem) or last not in _LAST_WORDS:
        return False
    if _FILE_QUALIFIERS.issuperset(before):
        return True
    # Results have such names too: acc_by_token.json, leaked_secrets.json, top_token.txt.
    one_word_of_text = len(before) == 1 and last == "token" and suffix in ("", "txt")
    return _COMPARISONS.isdisjoint(before) and (key_name(stem) or last == "credentials" or one_word_of_text)


def sdk_setting(name: str) -> bool:
    """Whether SDKs read this variable to shape a request's URL or body."""
    return re.fullmatch(_SDK_SETTING, name) is not None and not secret_name(name)


def identifier_name(name: str) -> bool:
    """Whether the name says that a random-looking value is public, as with RUN_ID or MODEL_REVISION."""
    return not _IDENTIFIERS.isdisjoint(words_of(name))
