"""One read-only lookup of what served a call."""

import os
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

import msgspec

from ledger.credentials import PLACEHOLDER, Secrets
from ledger.providers.encoding import decode_content
from ledger.providers.frames import header
from ledger.providers.identity import Identity, lookup_url, read_identity
from ledger.state import records as r
from ledger.text import storable
from ledger.wire.trust import TRUST_KEY, Trust
from seals.errors import Unusable

if TYPE_CHECKING:
    import ssl

TIMEOUT_S = 20
MAX_RECORD_BYTES = 4 << 20
BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")

Function = Callable[[dict[str, Any]], Any]


def load_function(via: str, source: Callable[[str], bytes | None]) -> Function:
    """The user's "module:function". A module of the project is compiled from what `source` gives for its path."""
    import importlib

    name, _, attribute = via.partition(":")
    path = f"{name.replace('.', '/')}.py"
    sys.dont_write_bytecode = True
    if "" not in sys.path:
        sys.path.append("")
    try:
        if (code := source(path)) is None:
            module = importlib.import_module(name)
        else:
            module = sys.modules.setdefault(f"_attest_{name}", ModuleType(f"_attest_{name}"))
            module.__file__ = path
            exec(compile(code, path, "exec"), vars(module))
        function: Function = getattr(module, attribute)
    except Exception as error:
        raise Unusable(f'[[attest]] via = "{via}" can\'t be loaded: {error!r}. Mend it in ledger.toml.') from None
    return function


def look_up(
    via: str | Function,
    intent: r.Intent,
    ending: r.Ending,
    reply: bytes,
    credentials: Mapping[str, str],
    secrets: Secrets,
) -> tuple[r.Metadata, bytes]:
    """The record, and the body that it came in. A lookup that fails is a record that wasn't found."""
    headers = [(name.lower(), value) for name, value in ending.headers]
    model, generation = (ending.model, ending.id) if isinstance(ending, r.Return) else (None, None)
    generation = generation or header(headers, "x-generation-id") or None
    body = b""
    try:
        if via == "response":
            identity = Identity(model) if model else None
        elif isinstance(via, str):
            body = _get(lookup_url(via, intent.url, generation), credentials)
            identity = read_identity(via, intent.model, body)
        else:
            content = decode_content(reply, header(headers, "content-encoding") or "")
            call = {
                "url": intent.url,
                "model": intent.model,
                "id": generation,
                "served": model,
                "body": content,
            }
            found = via(call)
            identity = Identity(found) if isinstance(found, str) else msgspec.convert(found, Identity | None)
        record = r.Metadata(found=True, **msgspec.structs.asdict(identity)) if identity else r.Metadata()
        return r.read(r.Metadata, secrets.scrub(r.encode(record))), secrets.scrub(body)
    except Exception as error:
        problem = secrets.scrub_text(f"{type(error).__name__}: {error}")
        return r.Metadata(problem=storable(problem)[:500]), b""


def _get(url: str | None, credentials: Mapping[str, str]) -> bytes:
    import urllib.request

    if url is None or not url.startswith(("http://", "https://")):
        raise ValueError("the reply names no generation, or its route has no such lookup")

    class StayAtTheOrigin(urllib.request.HTTPRedirectHandler):
        def redirect_request(self, *_: object) -> None:
            return None

    headers = {name: value for name, value in credentials.items() if PLACEHOLDER not in value}
    trust = headers.pop(TRUST_KEY, "{}")
    headers["User-Agent"] = "sealtrail"  # some firewalls turn urllib's own away
    handlers = [urllib.request.HTTPSHandler(context=_context(trust))] if url.startswith("https://") else []
    opener = urllib.request.build_opener(StayAtTheOrigin, *handlers)
    with opener.open(urllib.request.Request(url, headers=headers), timeout=TIMEOUT_S) as response:
        return bytes(response.read(MAX_RECORD_BYTES))


@lru_cache(16)
def _context(encoded_trust: str) -> "ssl.SSLContext":
    """Trusts what the call trusted. `ledger lookup` comes after the study has ended, and has only the variables."""
    import ssl

    trust, context = msgspec.json.decode(encoded_trust, type=Trust), ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # not every client is strict, and the call has already passed
    if not trust.verifies:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    for path in trust.paths or filter(None, map(os.environ.get, BUNDLE_VARIABLES)):
        if os.path.exists(path):
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
    for certificate in trust.certificates:
        context.load_verify_locations(cadata=certificate)
    return context
