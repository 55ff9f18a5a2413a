"""A watched socket that the study wraps in TLS stays watched. A replay makes no handshake."""

from contextlib import suppress
from typing import Any

from ledger.tap.http.watched import release, step_aside, watch, watchable
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps


def patch(recorder: Recorder, ssl: Any) -> None:
    wrap = ssl.SSLContext.wrap_socket
    watchable.add(ssl.SSLSocket)

    @wraps(wrap)
    def wrap_socket(
        self: Any,
        sock: Any,
        server_side: bool = False,
        do_handshake_on_connect: bool = True,
        *more: Any,
        **options: Any,
    ) -> Any:
        if server_side or self.sslsocket_class is not ssl.SSLSocket or (connection := release(sock)) is None:
            return wrap(self, sock, server_side, do_handshake_on_connect, *more, **options)
        secure = wrap(self, sock, False, False, *more, **options)
        connection.secure(self, secure.server_hostname)
        connection.tunnel_answer = None
        watch(secure, connection)
        if not do_handshake_on_connect and secure.gettimeout() == 0:  # the client drives the handshake itself
            step_aside(secure)
        elif do_handshake_on_connect:
            try:
                secure.do_handshake()
            except OSError:
                with suppress(OSError):
                    secure.close()
                raise
        return secure

    ssl.SSLContext.wrap_socket = wrap_socket
