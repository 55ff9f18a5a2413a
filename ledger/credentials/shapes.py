"""What a secret looks like: by its name, its file's name, or its own shape. Nothing here keeps state."""

from __future__ import annotations

import functools
import itertools
import re

PLACEHOLDER = "sealtrail-placeholder"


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
    "answer bos cls continuation end eos eot first image last mask max min next no pad padding page per sep"
    " special start stop target think unk yes"
)
_SWITCHES = _set("allow ask disable enable has max min no num require show skip use with without")
_DESCRIPTIONS = _set(
    "backend budget code cost count dir enabled endpoint env expiry file folder format header host len length"
    " limit message method mode model name number path phrase policy prefix prompt provider region size sock"
    " source timeout ttl type uri url var version word words"
)
_IDENTIFIERS = _set("checksum commit digest dir file folder hash id model path rev revision run seed sha uuid version")

# Patterns stay text until first used: every study process imports this module.
KEY_SHAPE = (
    r"(?:sk-|sk_live_|rk_live_|gsk_|xai-|pplx-|nvapi-|tvly-|r8_|hf_|gh[opsu]_|github_pat_|glpat-|xox[abps]-"
    r"|lsv2_|ya29\.|AIza)[A-Za-z0-9_-]{20,}|A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])"
)
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[A-Za-z0-9+/=\s]|\\[nr/]){60,20000}+"
    r"-----END [A-Z ]{0,20}PRIVATE KEY-----"
)
_LITERAL = r"""[=:][ \t]{0,40}(["']?)([A-Za-z0-9_+/.-]{20,}+={0,2})\1(?![(\[])"""
_WRITTEN_OUT = (
    r"""(?:api|API|[Aa]pi)[_-]?(?i:key|token)["']?\]?(?:: str)? ?[=:] ?["']([\w+/.=-]{12,})(?=["'])""",
    r"""Bearer (?<=["']Bearer )([\w+/.=-]{12,})(?=["'])""",
    r"""://[\w.-]{0,64}:([\w+.!~*-]{12,200})(?=@)""",
)
_DUMMY = (
    r"(?:sk)?(?:(?:api)?key)?(?:is)?(?:no|not|un|doesnt|doesnot)(?:(?:api)?key|auth|token)?"
    r"(?:needed|required|necessary|applicable|used|provided|matter|authenticated)"
    r"|(?:sk)?(?:dummy|fake|test|placeholder)(?:api)?(?:key|token)|(?:sk)?your.*(?:key|token|here)"
)
_ASSIGNED_NAME = r"""([\w-]+)["'\]\s]*(?::\s*str\s*)?\Z"""
_SECRET_FILE = (
    r"\.env(?:rc|[._-].*)?|.*\.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|token|secrets?)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|[._]netrc|\.(?:pgpass|pypirc|npmrc|htpasswd|git-credentials)"
    r"|(?:client_secret|service[_-]account).*\.json|kaggle\.json"
)
_SDK_SETTING = (
    r"(?:.*_)?(?:BASE_URL|API_BASE|API_URL|API_HOST|ENDPOINT|ENDPOINT_URL|API_VERSION|API_TYPE)|OLLAMA_HOST"
    r"|AWS_(?:ENDPOINT_URL.*|(?:DEFAULT_)?REGION(?:_NAME)?|MAX_ATTEMPTS|RETRY_MODE|USE_\w+_ENDPOINT)"
    r"|GOOGLE_(?:GENAI_.*|CLOUD_(?:PROJECT|LOCATION|REGION))|VERTEX(?:AI)?_(?:PROJECT|LOCATION)|CLOUD_ML_REGION"
    r"|ANTHROPIC_(?:VERTEX_PROJECT_ID|FOUNDRY_RESOURCE)|AZURE_OPENAI_DEPLOYMENT(?:_NAME)?"
)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


@functools.lru_cache(maxsize=1024)
def secret_name(name: str) -> bool:
    """Whether the name of a variable, flag or header says that its value is a credential."""
    words = _words(name)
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


def secret_file(name: str) -> bool:
    """Whether a file's name or path says that it holds credentials, so that it must never be stored."""
    base = name.rpartition("/")[2].lower()
    stem, _, suffix = base.lstrip(".").partition(".")
    if base.endswith(".py") or base in ("answer.key", "answers.key"):
        return False
    if re.fullmatch(_SECRET_FILE, base):
        return True
    if suffix.rpartition(".")[2] not in ("", "txt", "json", "toml", "yaml", "yml", "ini", "cfg", "conf"):
        return False
    words = _words(stem)
    last = words[-1] if words else ""
    return stem == "key" or (secret_name(stem) and (last in _SECRET_WORDS or last in ("key", "keys", "token")))


def sdk_setting(name: str) -> bool:
    """Whether SDKs read this variable to shape a request's URL or body."""
    return re.fullmatch(_SDK_SETTING, name) is not None and not secret_name(name)


def identifier_name(name: str) -> bool:
    """Whether the name says that a random-looking value is public, as with RUN_ID or MODEL_REVISION."""
    return not _IDENTIFIERS.isdisjoint(_words(name))


def random_token(value: str) -> bool:
    """Whether the whole value looks drawn at random, unlike a model's name, a path or a phrase."""
    if re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", value):
        return True
    if re.fullmatch(r"[A-Za-z0-9+][A-Za-z0-9+/]{31,}={0,2}", value) and re.search("[A-Z]", value):
        has_folder = any(re.fullmatch(r"[A-Z]?[a-z]{3,}[0-9]*", part) for part in value.split("/"))
        return not has_folder and _jumbled(re.sub("[+/=]", "", value))
    if not re.fullmatch(r"[A-Za-z0-9_-][A-Za-z0-9_.-]{19,}={0,2}", value) or re.search(r"\.[a-z]\w{0,10}$", value):
        return False
    return any(map(_jumbled, re.findall(r"[A-Za-z0-9]{16,}", value)))


def _jumbled(run: str) -> bool:
    """Letters' cases and digits alternate far more often than they do in words and numbers."""
    if re.fullmatch(r"[0-9a-f]{20,}", run):
        return not run.isdigit()
    changes = re.findall(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])", run)
    return len(changes) >= len(run) / 4


def known_key(value: str) -> bool:
    """Whether the value is shaped like a well-known provider's key, and isn't a stand-in from a manual."""
    if not re.fullmatch(KEY_SHAPE, value) or "EXAMPLE" in value or PLACEHOLDER in value:
        return False
    return value.startswith(("AKIA", "ASIA")) or random_token(value) or _mixed_case_noise(value)


def _mixed_case_noise(value: str) -> bool:
    """After a known prefix, less is enough: some keys are letters alone, or are broken up by dashes."""
    return len(re.findall(r"[a-z][A-Z]", value)) >= 4 and len(re.findall(r"[A-Z]{2}", value)) >= 2


def distinctive(value: str) -> bool:
    """Whether the value, if a request carries it as its credential, is then replaced wherever it occurs."""
    return unlike_prose(value) or real_credential(value)


def unlike_prose(value: str) -> bool:
    """Whether a credential can be replaced wherever it occurs, as "ollama" and "not-needed" can't."""
    if len(value) < 8 or value in PLACEHOLDER or PLACEHOLDER in value:
        return False
    word = r"(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,15})"
    return not re.fullmatch(rf"(?!sk-){word}(?:[ _-]{word})?|{word}(?: {word}){{2}}|[0-9]{{1,11}}", value)


def real_credential(value: str) -> bool:
    """Whether a value that serves as a credential is long enough to be a real one, even if it is made of words."""
    if len(value) < 12 or value in PLACEHOLDER or PLACEHOLDER in value:
        return False
    return not re.fullmatch(_DUMMY, re.sub("[^a-z0-9]", "", value.lower()))


def hide_keys(text: str) -> str:
    """Replaces what is surely a key: well-known shapes, private key blocks, secret names' random values, and
    what is written out as an API key, a bearer token or a URL's password."""

    def written_out(match: re.Match[str]) -> str:
        value = match[1]
        refers = re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+|[/.].*|.*\.[a-z]{2,5}", value)  # to a variable, or to a file
        if refers or not real_credential(value):
            return match[0]
        return match[0][: match.start(1) - match.start()] + PLACEHOLDER

    def shaped(match: re.Match[str]) -> str:
        before = text[max(0, match.start() - 2) : match.start()]
        inside_a_word = re.search(r"(?<!\\)[A-Za-z0-9_+/-]\Z", before)
        return PLACEHOLDER if not inside_a_word and known_key(match[0]) else match[0]

    def assigned(match: re.Match[str]) -> str:
        if not random_token(match[2]):
            return match[0]
        name = re.search(_ASSIGNED_NAME, match.string[max(0, match.start() - 80) : match.start()])
        return match[0].replace(match[2], PLACEHOLDER) if name and secret_name(name[1]) else match[0]

    hidden = re.sub(_PRIVATE_KEY, PLACEHOLDER, re.sub(KEY_SHAPE, shaped, text))
    for pattern in _WRITTEN_OUT:
        hidden = re.sub(pattern, written_out, hidden)
    return re.sub(_LITERAL, assigned, hidden)
