"""The gateway's addresses. Each stands in for a base URL, and says which one.

With the prefix `http://127.0.0.1:21870/sealtrail`, the base URL `https://api.openai.com/v1` becomes
`http://127.0.0.1:21870/sealtrail/https/api.openai.com/v1`.
"""

import re
from collections.abc import Callable, MutableMapping

_SUFFIXES = ("_BASE_URL", "_API_BASE", "AZURE_OPENAI_ENDPOINT")
_PROXIES = ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "https_proxy", "HTTPS_PROXY")
_NO_PROXY = ("no_proxy", "NO_PROXY")
_DIRECT = "127.0.0.1,sealtrail.invalid"
"""Keeps a program from sending the gateway's requests to a proxy. The second name marks the addition as ours."""


def is_base_url(name: str) -> bool:
    """Whether the gateway stands in for this variable's URL. It can't for AWS, whose signatures cover the address."""
    return f"_{name}".endswith(_SUFFIXES) and {"AWS", "BEDROCK", "S3"}.isdisjoint(name.split("_"))


def through(prefix: str, url: str) -> str:
    """The gateway's address for an HTTP URL. Any other text comes back as it is."""
    found = re.fullmatch(r"(https?)://([^/?#\s]*@)?([^/?#\s]+)(\S*)", url)
    if found is None or prefix.removeprefix("http://") in url:
        return url
    scheme, user, host, rest = found.groups("")
    host = host.replace("[", "%5B").replace("]", "%5D")
    return f"http://{user}{prefix.removeprefix('http://')}/{scheme}/{host}{rest}"


def real(prefix: str, text: str) -> str:
    """The text, with each of the gateway's addresses turned back into the URL that it stands for."""
    address = prefix.removeprefix("http://")
    if address not in text:
        return text

    def original(found: re.Match[str]) -> str:
        user, scheme, host = found.groups("")
        return f"{scheme}://{user}{host.replace('%5B', '[').replace('%5D', ']')}"

    return re.sub(rf"http://([^/?#\s]*@)?{re.escape(address)}/(https?)/([^/?#\s]+)", original, text)


def route(prefix: str, environment: MutableMapping[str, str], skip: Callable[[str], bool] | None = None) -> None:
    """Points the base URLs that are set at the gateway, but for those to `skip`. It sets none that isn't set."""
    names = [name for name in environment if is_base_url(name) and not (skip and skip(environment[name]))]
    for name in names:
        environment[name] = through(prefix, environment[name])
    if names and any(name in environment for name in _PROXIES):
        for name in [name for name in _NO_PROXY if name in environment] or _NO_PROXY:
            if (hosts := environment.get(name, "")) != "*" and _DIRECT not in hosts:
                environment[name] = f"{hosts},{_DIRECT}" if hosts else _DIRECT


def unroute(prefix: str, environment: MutableMapping[str, str]) -> None:
    """Undoes `route`, also in the variables that a shell has made from those."""
    for name, value in list(environment.items()):
        if name in _NO_PROXY and value == _DIRECT:
            del environment[name]
        elif name in _NO_PROXY and _DIRECT in value:
            environment[name] = value.replace(f",{_DIRECT}", "").removeprefix(f"{_DIRECT},")
        elif (original := real(prefix, value)) != value:
            environment[name] = original
