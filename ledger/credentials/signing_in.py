"""Signing in: telling a token exchange from other requests, and taking the credentials out of its reply.

A sign-in is no call of the study's. It is made afresh whenever the study runs live, so that no expired token is
fed back. Only the outline of its reply is kept, from which a replay is answered.
"""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ledger.credentials.known import PLACEHOLDER
from ledger.credentials.names import secret_name, words_of
from ledger.credentials.secrets import Secrets
from ledger.credentials.shapes import could_be_key, distinctive, known_key

MAX_REQUEST_BYTES = 32 << 10

_CUES = ("token", "oauth", "login", "sign", "auth", "credentials", "secret", "openid", "discovery", "identity")
_PATH = (
    r"/\.well-known/openid-configuration$|/common/discovery/instance$|/oauth2?/(?:[^/]+/)*(?:token|device_?code)$"
    r"|/serviceAccounts/[^/]+:(?:generateAccessToken|generateIdToken|signJwt)$"
    r"|^/computeMetadata/v1/instance/service-accounts/[^/]+/(?:token|identity)$"
    r"|^/latest/(?:api/token|meta-data/iam/security-credentials/.+)$|^/federation/credentials$|^/msi/token$"
    r"|/secrets/[^/]+/versions/[^/]+:access$|/xet-(?:read|write)-token/|/installations/\d+/access_tokens$"
)
_LOGIN_PATH = r"(?i)/(?:log_?in|sign[_-]?in|authenticate|auth|(?:access[_-]?|issue)?tokens?)$"
_AWS_ACTION = r"AssumeRole\w*|Get(?:Session|Federation)Token"
_AWS_TARGETS = (".GetSecretValue", ".GetAuthorizationToken", ".GetCredentialsForIdentity")
_SUBJECTS = ("SecretId", "RoleArn", "scope", "resource", "audience", "username")
_PROOFS = ("assertion", "client_assertion", "code", "device_code", "code_verifier")
_PROGRAM = (
    r"gcloud .*\b(?:print-(?:access|identity)-token|config-helper|secrets versions access)\b"
    r"|az .*\b(?:get-access-token|keyvault secret show)\b|(?:gh|hf|azd|databricks) auth token\b"
    r"|aws .*\b(?:assume-role|get-(?:session-|federation-)?token|export-credentials|get-login-password)"
    r"|aws .*\bget-secret-value"
    r"|op read\b|pass show\b|security find-\w+-password\b|vault (?:print token|kv get)\b|git credential fill\b"
)

_FAR_FUTURE_S = 4102444800
_UNSIGNED_TOKEN = f"eyJhbGciOiJub25lIn0.eyJleHAiOjQxMDI0NDQ4MDAsInN1YiI6IiJ9.{PLACEHOLDER}"
"""Stands for a JSON web token, which clients open to read its expiry. This one expires in 2100."""
_EXPIRY = r"""(?i)([<"](?:expir(?:ation|es_?on|e_?time|es_?at|y)|refresh_on)(?:>|": ?"?))(\d{4}-[\w:.+ -]+|[\d.E+]+)"""
_ANY_REPLY = {"access_token": PLACEHOLDER, "token_type": "Bearer", "expires_in": 3600}


@lru_cache(256)
def _has_cue(url: str) -> bool:
    lower = url.lower()
    return any(cue in lower for cue in ("action=", *_CUES))


def subject(url: str, headers: dict[str, str], body: bytes) -> str | None:
    """What is signed in to, such as a role or a scope; "" if the request doesn't say. None if it is no sign-in."""
    target = headers.get("x-amz-target", "").endswith(_AWS_TARGETS)
    granted = len(body) <= MAX_REQUEST_BYTES and (b"grant" in body or b"Action=" in body)
    if len(body) > MAX_REQUEST_BYTES or not (target or granted or _has_cue(url)):
        return None
    host, _, path = url.partition("?")[0].partition("://")[2].partition("/")
    path, fields = f"/{path}".rstrip("/"), _fields(url, body)
    if not {"model", "messages", "prompt", "inputs", "contents"}.isdisjoint(fields):
        return None
    if not (
        target
        or "grant_type" in fields
        or "grantType" in fields
        or re.fullmatch(_AWS_ACTION, fields.get("Action", ""))
        or re.search(_PATH, path)
        or (host.endswith(".vault.azure.net") and path.startswith("/secrets/"))
        or (body and re.search(_LOGIN_PATH, path) and any(secret_name(name) for name in fields.keys() - {"token"}))
    ):
        return None
    return next((fields[name] for name in _SUBJECTS if name in fields), "")


def _fields(url: str, body: bytes) -> dict[str, str]:
    from urllib.parse import parse_qsl

    fields = dict(parse_qsl(url.partition("?")[2]))
    if not body.lstrip().startswith(b"{"):
        return fields | dict(parse_qsl(body.decode(errors="replace")))
    try:
        return fields | {name: value if isinstance(value, str) else "" for name, value in json.loads(body).items()}
    except (ValueError, RecursionError):
        return fields


def learn_request(secrets: Secrets, url: str, body: bytes) -> None:
    """Learns what a sign-in offers as its proof: a password, a client's secret, a refresh token."""
    for name, value in _fields(url, body).items():
        if (_holds_credential(name) or name in _PROOFS) and distinctive(value):
            secrets.learn(value)


def _holds_credential(name: str) -> bool:
    words = words_of(name)
    described = bool(words) and words[-1] in ("arn", "at", "expiration", "id", "in", "on", "stages", "supported")
    return (secret_name(name) and not described) or name.lower() in ("jwt", "accesskeyid", "signedjwt", "device_code")


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def outline(secrets: Secrets, content: bytes) -> str:
    """Learns the credentials in a sign-in's reply or a program's output, and returns it with placeholders."""

    def hide(value: str, *, named: bool) -> str:
        if value.startswith("{") and _is_json(value):  # a secret that is itself JSON
            return outline(secrets, value.encode(errors="replace"))
        if not (value and (named or known_key(value))):
            return value
        if distinctive(value):
            secrets.learn(value)
        return _UNSIGNED_TOKEN if value.startswith("eyJ") and value.count(".") == 2 else PLACEHOLDER

    def walk(tree: Any, name: str) -> Any:
        if isinstance(tree, dict):
            return {key: walk(value, key) for key, value in tree.items()}
        if isinstance(tree, list):
            return [walk(value, name) for value in tree]
        if isinstance(tree, str):
            unnamed = name in ("", "value", "data", "key") and could_be_key(tree)
            return hide(tree, named=unnamed or _holds_credential(name))
        return tree

    text = content.decode(errors="replace")
    try:
        text = json.dumps(walk(json.loads(text), ""))
    except (ValueError, RecursionError):
        if len(words := text.split()) == 1 and not re.search("[<=].", words[0].rstrip("=")):
            text = text.replace(words[0], hide(words[0], named=distinctive(words[0])))
        else:  # XML, a form, or a shell's assignments
            pair = r"(\w+)(>|=)([^<&\s]+)"
            text = re.sub(pair, lambda m: m[1] + m[2] + hide(m[3], named=_holds_credential(m[1])), text)
    return secrets.scrub_text(text)


def stand_in(secrets: Secrets, outlined: str | None) -> bytes:
    """The reply for a replay, which never expires. With no outline, as when the run had a token cached, OAuth's."""

    def postponed(match: re.Match[str]) -> str:
        if match[2][4:5] == "-":
            return f"{match[1]}2100-01-01{match[2][10:]}"
        in_milliseconds = len(match[2].partition(".")[0]) > 11
        return f"{match[1]}{_FAR_FUTURE_S * (1000 if in_milliseconds else 1)}"

    secrets.known.add(_UNSIGNED_TOKEN, PLACEHOLDER)  # as the real token was, if the study prints it
    return re.sub(_EXPIRY, postponed, json.dumps(_ANY_REPLY) if outlined is None else outlined).encode()


def prints_token(argv: Sequence[str]) -> bool:
    """Whether this is a well-known command that prints a credential. Its output goes through `outline`."""
    return bool(argv) and re.match(_PROGRAM, " ".join([argv[0].rpartition("/")[2], *argv[1:]])) is not None
