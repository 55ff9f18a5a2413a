"""Messages of Amazon's binary event stream."""

import json
import struct
import zlib


def aws_event(kind, data, exception=False):
    sort = "exception" if exception else "event"
    fields = {":message-type": sort, f":{sort}-type": kind, ":content-type": "application/json"}
    head = b"".join(
        bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode() for k, v in fields.items()
    )
    body = json.dumps(data).encode()
    prelude = struct.pack(">II", len(head) + len(body) + 16, len(head))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))
