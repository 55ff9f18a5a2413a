"""Where HTTP carries credentials: which headers may be stored, and what an authorization header or a URL holds."""

import binascii
import functools
import re
from collections.abc import Callable, Iterator
from typing import Literal

from ledger.credentials.known import PLACEHOLDER
from ledger.credentials.names import idempotency_name, secret_name
from ledger.credentials.shapes import could_be_key, distinctive, is_an_id, random_token, unlike_prose

_REQUEST_HEADERS = frozenset(
    {"content-type", "content-encoding", "anthropic-version", "anthropic-beta", "openai-beta", "x-amz-target"}
    | {"azureml-model-deployment", "x-ms-model-mesh-model-name", "x-portkey-provider"}  # these choose the model
)
_RESPONSE_HEADERS = (
    r"content-(?!security).*|transfer-encoding|location|link|date|etag|last-modified|accept-ranges|cache-control"
    r"|expires|age|vary|allow|www-authenticate|retry-after.*|x-should-retry|.*rate-?limit.*|.*(?:request|generation)-?id"
    r"|.*processing-(?:ms|time)|server-timing|x-amzn-(?:errortype|bedrock-.*)|openai-(?:model|version)"
    r"|x-litellm-response-cost|x-repo-commit|x-linked-(?:etag|size)|x-error-(?:code|message)|x-total-count"
    r"|x-goog-upload-(?:url|status)"
)
_USERINFO = r"(?<=://)([^/?#\s:]*)(?::([^/?#\s]*))?@"
_PARAMETER = r"""(?<=[?&])([^=&#?\s]+)=([^&#\s"]+)"""
_DOUBTFUL_PARAMETERS = frozenset({"key", "token", "auth", "appid"})
"""Their values are as often ids or words as they are credentials."""
_KEY_WORDS = r"(?i)secret|passw|api.?key|^sk-"
_SIGNING_PARAMETERS = r"x-(?:amz|goog)-(?:signature|credential|date)"
_TAKES_A_KEY = r"\w+://[^/?]*\.googleapis\.com[:/]|[^?]*/v1(?:alpha|beta)?/(?:models|files|cachedContents)\b"
_MODEL_PATH = r"(?i)generate|predict|/model/|/chat|/completions|/messages|/responses|/embed|/invocations"

Odds = Literal["sure", "likely", "unlikely"]
Learn = Callable[[str, Odds], str]
"""Is told a value, and the odds that it is a credential. Returns what to store in its place."""


@functools.lru_cache(maxsize=1024)
def request_header_role(name: str) -> Literal["stored", "proxy", "credential"] | None:
    lower = name.lower()
    if lower in _REQUEST_HEADERS:
        return "stored"
    if lower == "proxy-authorization":
        return "proxy"
    return "credential" if secret_name(lower) and not idempotency_name(lower) else None


@functools.lru_cache(maxsize=1024)
def response_header_kept(name: str) -> bool:
    return re.fullmatch(_RESPONSE_HEADERS, name.lower()) is not None


def may_ask_a_model(url: str, body: bytes) -> bool:
    """A quick guess that errs towards yes. Such a request's text is a prompt, and its reply is a model's own words."""
    return bool(body) and (_is_model_path(url) or body.find(b'"model"') >= 0)


@functools.lru_cache(maxsize=256)
def _is_model_path(url: str) -> bool:
    return re.search(_MODEL_PATH, url.partition("?")[0]) is not None


def header_credentials(name: str, value: str) -> Iterator[tuple[str, bool]]:
    """The parts of a credential header to replace wherever else they occur, and whether each is surely secret."""
    scheme, _, rest = value.strip().partition(" ")
    if name == "cookie":
        for cookie in value.split(";"):
            cookie_name, _, content = cookie.partition("=")
            content = content.strip(' "')
            named = re.search("(?i)sess|sid|auth|token", cookie_name)
            if unlike_prose(content) and (named or len(content) >= 32 or random_token(content)):
                yield content, named is not None
    elif scheme.startswith("AWS4-"):  # its signature is good for this one request only
        yield from ((key_id, True) for key_id in re.findall(r"Credential=([^/]+)", rest) if unlike_prose(key_id))
    else:
        token = rest.strip() if rest and scheme.isalpha() else value.strip()
        parts = [token, _basic_password(token)] if scheme.lower() == "basic" else [token]
        yield from ((part, True) for part in parts if distinctive(part))


def _basic_password(token: str) -> str:
    try:
        user, _, password = binascii.a2b_base64(token).decode(errors="replace").partition(":")
    except ValueError:
        return ""
    return password or user


def clean_url(url: str, learn: Learn, *, configured: bool = False) -> str:
    """Replaces the credentials in a URL's user part and query. It may be given any text that holds URLs.

    A `configured` URL is a service's address, which names no item, so that a `key` in it is a credential.
    """
    from urllib.parse import unquote

    def userinfo(match: re.Match[str]) -> str:
        user, password = match.groups()
        # With no password, an HTTP user name is a token. Elsewhere it is a name, as in ssh://git@host.
        over_http = url.endswith(("http://", "https://"), 0, match.start())
        if user and (random_token(user) or (over_http and not password)):
            user = learn(unquote(user), "sure")
        if not password:
            return f"{user}{'' if password is None else ':'}@"
        return f"{user}:{learn(unquote(password), 'sure')}@"

    def parameter(match: re.Match[str]) -> str:
        name, written = match.groups()
        lower, value = name.lower(), unquote(written)
        if lower in _DOUBTFUL_PARAMETERS:
            if configured or (lower == "key" and re.match(_TAKES_A_KEY, url)):
                return f"{name}={learn(value, 'sure')}"
            worded = len(value) >= 12 and unlike_prose(value) and (lower != "key" or re.search(_KEY_WORDS, value))
            an_id = lower == "key" and is_an_id(value)
            stored = learn(value, "likely" if (worded or could_be_key(value)) and not an_id else "unlikely")
            return match[0] if stored == value else f"{name}={stored}"
        if lower == "signature":
            sure = PLACEHOLDER in value or could_be_key(value)
        elif re.fullmatch(_SIGNING_PARAMETERS, lower):
            if lower.endswith("date"):  # no credential, but it changes with the signature
                return f"{name}={PLACEHOLDER}"
            sure, value = True, value.partition("/")[0] if lower == "x-amz-credential" else value
        else:
            sure = lower in ("sig", "pwd", "awsaccesskeyid") or (secret_name(name) and not idempotency_name(name))
        return f"{name}={learn(value, 'sure')}" if sure else match[0]

    return re.sub(_PARAMETER, parameter, re.sub(_USERINFO, userinfo, url) if "@" in url else url)
