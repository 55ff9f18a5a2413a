"""Who reads an ambient value: which place in the code, and whether it may be given a recorded value.

The standard library only passes a value on, so the reader is the first caller outside it. Plumbing, such as an
event loop or an HTTP stack, always gets real values: it reads very often, and what it reads shows in no result.
"""

import re
from binascii import crc32
from types import CodeType, FrameType

from ledger.tap.frames import LIBRARY, LOGGING, OURS, STDLIB, STUDY, owner


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


PLUMBING = _set(
    # the standard library
    "asyncio concurrent http importlib _frozen_importlib _frozen_importlib_external multiprocessing platform queue"
    " selectors socket socketserver ssl subprocess threading urllib uuid"
    # event loops, pools and locks
    " anyio billiard distributed eventlet filelock gevent ipykernel jupyter_client loky multiprocess psutil"
    " pebble tornado trio uvloop zmq"
    # HTTP stacks, and the core that many SDKs are generated from
    " aiohappyeyeballs aiohttp grpc h2 httpcore httpcore2 httpx httpx2 requests urllib3 websockets _base_client"
    # progress bars, cryptography, and what replaces the clock itself
    " tqdm Crypto Cryptodome OpenSSL bcrypt cryptography nacl paramiko time_machine"
)
_JOBLIB = ("joblib.parallel", "joblib._parallel_backends")
_SIGNING = _set(
    "auth authenticate authorization credential credentials expiration expired expires expiry hmac jwt msal nonce"
    " oauth oauth2 oauthlib presign presigned sign signer signers signing sigv4"
)
_PACING = _set("aiolimiter bucket limiter limiters pacer ratelimit ratelimiter throttle throttler")
_IDS = _set("cuid cuid2 guid ksuid nanoid objectid typeid ulid uuid uuid4 uuid6 uuid7")
_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
_MAX_REMEMBERED = 50_000


class Reader:
    """`site` names the place, and stays the same when lines move. `names` are those that its function uses."""

    __slots__ = (
        "code",
        "makes_ids",
        "names",
        "names_a_process",
        "owner",
        "paces",
        "plumbing",
        "signs",
        "site",
        "through",
    )

    def __init__(self, frame: FrameType) -> None:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        self.code: CodeType = code  # keeping it keeps its id unique
        self.owner, self.plumbing = owner(frame), is_plumbing(frame)
        name = code.co_qualname if self.owner == STUDY else f"{module} {code.co_qualname}"
        self.site = _short(name)
        self.names = frozenset(code.co_names)
        words = [word.lower() for word in _WORD.findall(name)]
        uses_signing = code.co_name != "<module>" and not self.names.isdisjoint(("hmac", "jwt"))
        self.signs = uses_signing or not _SIGNING.isdisjoint(words)
        self.paces = not _PACING.isdisjoint(words) or "rate limit" in " ".join(words)
        self.makes_ids = not _IDS.isdisjoint(words)
        self.names_a_process: bool | None = None
        self.through: dict[int, Reader] = {}

    def called_by(self, caller: "Reader") -> "Reader":
        """A helper such as `utc_now()` is another reader for each function that calls it."""
        if (both := self.through.get(id(caller.code))) is None:
            both = Reader.__new__(Reader)
            both.code, both.owner, both.plumbing, both.names = caller.code, self.owner, False, self.names
            both.signs, both.paces = self.signs or caller.signs, self.paces or caller.paces
            both.makes_ids = self.makes_ids or caller.makes_ids
            both.site = _short(self.site + caller.site)
            self.through[id(caller.code)] = both
        return both


_readers: dict[int, Reader] = {}


def _short(name: str) -> str:
    return f"{crc32(name.encode(errors='replace')) & 0xFFFFFF:x}"


def is_plumbing(frame: FrameType) -> bool:
    if (found := owner(frame)) in (OURS, STUDY):
        return found == OURS
    parts = str(frame.f_globals.get("__name__")).split(".")
    if len(parts) > 2 and parts[1] in ("_vendor", "externals"):
        parts = parts[2:]
    return parts[0] in PLUMBING or parts[-1] == "_base_client" or ".".join(parts) in _JOBLIB


def of(frame: FrameType) -> Reader:
    """The frame's own function, whoever called it."""
    if (reader := _readers.get(id(frame.f_code))) is None:
        if len(_readers) > _MAX_REMEMBERED:
            _readers.clear()
        reader = _readers[id(frame.f_code)] = Reader(frame)
    return reader


def find(frame: FrameType | None) -> Reader | None:
    """The reader of a value that `frame` asks for, or None if the value is to be left alone."""
    logging, first = False, frame
    while frame is not None:
        reader = of(frame)
        if reader.owner != OURS or frame is first:  # further out, ours only wrap what somebody else called
            if reader.plumbing and not logging:  # a log line shows its time, whoever logs it
                return None
            if reader.owner in (STUDY, LIBRARY) or reader.plumbing:
                break
        logging = logging or reader.owner == LOGGING
        frame = frame.f_back
    else:
        return None
    if reader.owner == STUDY or frame.f_code.co_name == "<module>":
        return reader
    while (frame := frame.f_back) is not None:
        if (caller := of(frame)).owner not in (STDLIB, LOGGING, OURS):
            return reader.called_by(caller) if caller.owner == LIBRARY and not caller.plumbing else reader
        if caller.plumbing and caller.owner == STDLIB:  # an event loop or a thread started it
            break
    return reader
