"""Makes each request that the server lists, and prints the digest of its reply."""

import base64
import hashlib
import json
import sys

from stacks import call, run


async def main():
    for each in json.loads((await call(f"{sys.argv[2]}/list", method="GET"))[1]):
        body = base64.b64decode(each["body"])
        status, content = await call(sys.argv[2] + each["target"], body, method=each["method"], headers=each["headers"])
        print(status, hashlib.sha256(content).hexdigest())


run(main)
