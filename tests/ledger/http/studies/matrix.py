"""Prints one line for each kind of request, with what the stack returned or raised."""

import gc
import json
import re
import zlib

from stacks import Form, begin, call, run

with open("addresses.json") as file:
    AT = json.load(file)
PLAIN, TLS = AT["plain"], AT["tls"]


async def show(name, url, body=b"{}", **options):
    try:
        status, content = await call(f"{url}/{name}", body, **options)
        seen = status, content if len(content) < 200 else zlib.crc32(content)
    except Exception as error:
        reason = getattr(error, "reason", None) or getattr(next(iter(error.args), None), "reason", None)
        details = [getattr(error, detail, None) for detail in ("errno", "port", "partial")]
        seen = type(error), type(reason), type(error.__cause__), *details, str(error)
    print(name, re.sub("0x[0-9a-f]+", "0x", repr(seen)))


async def acknowledge(chunk):
    if b"first" in chunk:
        await call(f"{PLAIN}/acknowledge")


async def stop(chunk):
    return True


async def main():
    for name in ("plain", "again", "empty", "limited", "gzip", "large", "until-close", "see-other", "temporary"):
        await show(name, PLAIN)
    await show("head", PLAIN, method="HEAD")
    await show("streamed", PLAIN, on_chunk=acknowledge)
    await show("streamed-gzip", PLAIN)
    await show("stopped", PLAIN, on_chunk=stop)
    print("dropped", (await begin(f"{PLAIN}/dropped"))[2])
    gc.collect()

    await show("form", PLAIN, Form(b"a form's file"))
    with open("upload.txt", "rb") as file:
        await show("file", PLAIN, file)
    await show("generator", PLAIN, (piece for piece in (b"one ", b"", b"two")))

    await show("secure", TLS)
    await show("forwarded", PLAIN, proxy=AT["proxy"])
    await show("tunnelled", TLS, proxy=AT["proxy"])
    await show("tunnelled-again", TLS, proxy=AT["proxy"])

    await show("refused", AT["closed"])
    await show("untrusted", TLS, trust=False)
    await show("handshake-stalled", AT["silent"], timeout=0.2)
    await show("proxy-down", TLS, proxy=AT["closed"])
    await show("proxy-down-plain", PLAIN, proxy=AT["closed"])
    await show("proxy-denies", TLS, proxy=AT["denying"])

    for name in ("hung-up", "reset", "garbage", "cut", "cut-stream"):
        await show(name, PLAIN)
    await show("tunnelled-hung-up", TLS, proxy=AT["proxy"])
    await show("stalled", PLAIN, timeout=0.3)
    await show("stalled-body", PLAIN, timeout=0.3)
    await show("last", PLAIN)


run(main)
