"""Telling a connection that goes past the gateway to a model provider, which a budget or attestation refuses."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from ledger.state.protocol import FREE, Budget, Protocol
from ledger.wire.gateway import is_base_url

# Google is left out, since its storage and its other services have the same addresses as its models.
_WELL_KNOWN = (
    *("api.openai.com", "api.anthropic.com", "openrouter.ai", "api.x.ai"),
    *("api.mistral.ai", "api.deepseek.com", "api.groq.com", "api.together.xyz", "api.fireworks.ai", "api.cohere.com"),
)


@cache
def _addresses(host: str) -> frozenset[str]:
    with suppress(OSError, ValueError):
        return frozenset(str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
    return frozenset()


class Bypasses:
    """The watch gives only a connection's address. A provider is known by the addresses that its name has now."""

    def __init__(self, protocol: Protocol, warn: Callable[[str], None]) -> None:
        self._protocol, self._warn = protocol, warn
        self._warned: set[tuple[str, str]] = set()

    def refuses(self, host: str, program: str) -> bool:
        """Whether the protocol forbids an unrecorded connection to a provider. If so, the user is told."""
        if not self._protocol.attest and self._protocol.budget == Budget():
            return False
        if (host, program) not in self._warned:
            self._warned.add((host, program))
            self._warn(
                f"{program} was kept from connecting to {host}, since no [budget] or [[attest]] could hold its calls."
                " Have it take its base URL from a variable, such as OPENAI_BASE_URL, that is set before the run."
            )
        return True

    def provider_at(self, address: str) -> str | None:
        """The name of the provider whose "IP:port" this is, if any."""
        if address.startswith("/"):
            return None
        ip, _, port = address.rpartition(":")
        named = self._protocol.providers
        urls = [value for name, value in os.environ.items() if is_base_url(name)]
        urls += [f"https://{host}" for host in (*named, *(route.host for route in self._protocol.attest)) if host]
        if ip_address(ip).is_global:
            urls += [f"https://{host}" for host in _WELL_KNOWN]
        for url in urls:
            with suppress(ValueError):
                parts = urlsplit(url)
                host, usual = parts.hostname or "", 443 if parts.scheme == "https" else 80
                free = self._protocol.provider(url) == FREE
                if int(port) == (parts.port or usual) and not free and ip in _addresses(host):
                    return host
        return None
