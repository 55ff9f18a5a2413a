"""Every HTTP stack behind one `call`, for the studies beside this file. The first argument names the stack.

`call` is a coroutine so that each study is written once. Those of a blocking stack never suspend.
"""

import os
import ssl
import sys
from importlib import import_module
from urllib.parse import urlsplit

STACK = sys.argv[1]
CERTIFICATE = "certificate.crt"


class Form:
    """A multipart upload of one file."""

    def __init__(self, content):
        self.content = content

    def by_hand(self, headers):
        boundary = os.urandom(8).hex()
        headers["content-type"] = f"multipart/form-data; boundary={boundary}"
        part = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n'
        return part.encode() + self.content + f"\r\n--{boundary}--\r\n".encode()


def context(trust):
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if trust:
        made.load_verify_locations(CERTIFICATE)
    return made


async def each(chunks):
    for chunk in chunks:
        yield chunk


class Httpx:
    def __init__(self, proxy, trust):
        self.client = import_module(STACK).Client(proxy=proxy, verify=context(trust), follow_redirects=True)

    def request(self, method, url, body, headers, timeout):
        content = {"files": {"file": ("a.txt", body.content)}} if isinstance(body, Form) else {"content": body}
        return self.client.build_request(method, url, headers=headers, timeout=timeout, **content)

    async def open(self, *request):
        response = self.client.send(self.request(*request), stream=True)
        return response, response.status_code, each(response.iter_bytes())

    async def release(self, response):
        response.close()


class AsyncHttpx(Httpx):
    def __init__(self, proxy, trust):
        library = import_module(STACK.removesuffix("-async"))
        self.client = library.AsyncClient(proxy=proxy, verify=context(trust), follow_redirects=True)

    async def open(self, method, url, body, *more):
        body = body if isinstance(body, bytes | Form | None) else each(body)
        response = await self.client.send(self.request(method, url, body, *more), stream=True)
        return response, response.status_code, response.aiter_bytes()

    async def release(self, response):
        await response.aclose()


class Requests(Httpx):
    def __init__(self, proxy, trust):
        self.session = import_module("requests").Session()
        self.options = {"proxies": {"all": proxy} if proxy else {}, "verify": CERTIFICATE if trust else True}

    async def open(self, method, url, body, headers, timeout):
        content = {"files": {"file": ("a.txt", body.content)}} if isinstance(body, Form) else {"data": body}
        response = self.session.request(
            method, url, headers=headers, timeout=timeout, stream=True, **content, **self.options
        )
        return response, response.status_code, each(response.iter_content(None))


class Urllib3(Httpx):
    def __init__(self, proxy, trust):
        urllib3 = import_module("urllib3")
        options = {"ssl_context": context(trust), "retries": urllib3.Retry(connect=0, read=0, other=0, redirect=3)}
        self.pool = urllib3.ProxyManager(proxy, **options) if proxy else urllib3.PoolManager(**options)

    async def open(self, method, url, body, headers, timeout):
        content = {"fields": {"file": ("a.txt", body.content)}} if isinstance(body, Form) else {"body": body}
        response = self.pool.request(method, url, headers=headers, timeout=timeout, preload_content=False, **content)
        return response, response.status, each(response.stream(None, decode_content=True))

    async def release(self, response):
        response.close()


class Aiohttp:
    def __init__(self, proxy, trust):
        self.aiohttp = import_module("aiohttp")
        self.session = self.aiohttp.ClientSession(proxy=proxy, connector=self.aiohttp.TCPConnector(ssl=context(trust)))

    async def open(self, method, url, body, headers, timeout):
        if isinstance(body, Form):
            body, content = self.aiohttp.FormData(), body.content
            body.add_field("file", content, filename="a.txt")
        elif not (isinstance(body, bytes | None) or hasattr(body, "read")):
            body = each(body)
        timeout = self.aiohttp.ClientTimeout(sock_read=timeout, sock_connect=timeout)
        response = await self.session.request(method, url, data=body, headers=headers, timeout=timeout)
        return response, response.status, response.content.iter_any()

    async def release(self, response):
        response.release()


class Urllib(Httpx):
    def __init__(self, proxy, trust):
        self.library, self.proxy = import_module("urllib.request"), proxy
        proxies = self.library.ProxyHandler({"http": proxy, "https": proxy} if proxy else {})
        self.opener = self.library.build_opener(proxies, self.library.HTTPSHandler(context=context(trust)))

    async def open(self, method, url, body, headers, timeout):
        body = body.by_hand(headers) if isinstance(body, Form) else body
        try:
            response = self.opener.open(self.library.Request(url, body, headers, method=method), timeout=timeout)
        except self.library.HTTPError as error:
            response = error
        return response, response.status, self.lines(response)

    async def lines(self, response):
        while "stream" in response.headers["content-type"] and (chunk := response.read1()):
            yield chunk
        rest = response.read()
        yield import_module("gzip").decompress(rest) if response.headers["content-encoding"] == "gzip" else rest


class HttpClient(Urllib):
    def __init__(self, proxy, trust):
        self.library, self.proxy, self.context = import_module("http.client"), proxy, context(trust)
        self.idle = {}

    def connect(self, url, timeout):
        target = urlsplit(self.proxy) if self.proxy else url
        if url.scheme == "http":
            return self.library.HTTPConnection(target.netloc, timeout=timeout)
        connection = self.library.HTTPSConnection(target.netloc, timeout=timeout, context=self.context)
        if self.proxy:
            connection.set_tunnel(url.netloc)
        return connection

    async def open(self, method, url, body, headers, timeout):
        body, parts = body.by_hand(headers) if isinstance(body, Form) else body, urlsplit(url)
        connection = self.idle.pop((parts.netloc, timeout), None) or self.connect(parts, timeout)
        forwarded = self.proxy and parts.scheme == "http"
        connection.request(method, url if forwarded else url.split(parts.netloc, 1)[1], body, headers)
        response = connection.getresponse()
        response.home = (parts.netloc, timeout), connection
        return response, response.status, self.lines(response)

    async def release(self, response):
        if response.isclosed() and not (response.length or response.chunked):
            self.idle.update([response.home])
        response.close()


KINDS = {"requests": Requests, "urllib3": Urllib3, "aiohttp": Aiohttp, "urllib": Urllib, "http.client": HttpClient}
clients = {}


async def begin(url, body=b"{}", *, method="POST", headers=(), timeout=30, proxy=None, trust=True):
    if (proxy, trust) not in clients:
        clients[proxy, trust] = KINDS.get(STACK, AsyncHttpx if "async" in STACK else Httpx)(proxy, trust)
    client = clients[proxy, trust]
    return client, *await client.open(method, url, None if method in ("GET", "HEAD") else body, dict(headers), timeout)


async def call(url, body=b"{}", *, on_chunk=None, **options):
    """The status and the body. Reading stops when `on_chunk` returns True."""
    client, response, status, chunks = await begin(url, body, **options)
    content = b""
    try:
        async for chunk in chunks:
            content += chunk
            if on_chunk and await on_chunk(chunk):
                break
    finally:
        await client.release(response)
    return status, content


def run(main):
    async def and_close():
        try:
            await main()
        finally:
            for client in clients.values() if STACK == "aiohttp" else ():
                await client.session.close()

    if STACK == "aiohttp" or "async" in STACK:
        import_module("asyncio").run(and_close())
    else:
        for _ in and_close().__await__():
            raise RuntimeError("a blocking stack tried to suspend")
