"""Which certificates a request trusts, so that the lookup that attests its reply can trust the same ones."""

import os
from typing import Any

from ledger.tap.position import MUTED, at
from ledger.tap.wrappers import wraps
from ledger.wire.trust import Trust

_LOADED = "_sealtrail_loaded"


def patch(ssl: Any) -> None:
    """Notes the certificates that are loaded into each SSL context, which has no way to tell that later."""
    load = ssl.SSLContext.load_verify_locations

    @wraps(load)
    def load_verify_locations(self: Any, /, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        load(self, cafile, capath, cadata)
        loaded = vars(self).setdefault(_LOADED, {})
        loaded.update((os.path.abspath(os.fsdecode(path)), True) for path in (cafile, capath) if path)
        if cadata:
            loaded[cadata if isinstance(cadata, str) else ssl.DER_cert_to_PEM_cert(bytes(cadata))] = False

    ssl.SSLContext.load_verify_locations = load_verify_locations


def trust_of(context: Any, *paths: Any, verifies: bool = True) -> Trust:
    """What a client trusts. `context` may be None. `paths` name the files or folders that it loads as it connects."""
    context = getattr(context, "_ctx", context)  # truststore wraps the real one
    loaded = getattr(context, _LOADED, {})
    with at(MUTED):
        paths += (os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    return Trust(
        verifies=verifies and bool(getattr(context, "verify_mode", True)),
        paths=[*(os.path.abspath(os.fsdecode(path)) for path in paths if path), *filter(loaded.get, loaded)],
        certificates=[text for text, is_path in loaded.items() if not is_path],
    )
