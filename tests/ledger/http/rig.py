"""Loopback servers and a certificate for the tests of the HTTP stacks."""

import datetime
import ipaddress
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.project import Project

STACKS = ["httpx", "httpx-async", "httpx2", "httpx2-async", "requests", "urllib3", "aiohttp", "urllib", "http.client"]
SOME_HEAVY = [
    each if each in ("httpx", "requests", "aiohttp", "urllib") else pytest.param(each, marks=pytest.mark.heavy)
    for each in STACKS
]
"""One stack for each adapter, and the others as heavy tests."""
STUDIES = Path(__file__).parent / "studies"


def certify(folder):
    """A server's TLS context for 127.0.0.1, and its self-signed certificate as text."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    certificate = builder.add_extension(host, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "server.pem").write_bytes(private + certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return context, certificate.decode()


def project_for(folder, study, certificate):
    project = Project(folder / "project", "", folder / "keys")
    project.env = dict(project.bare_env)
    project.write("stacks.py", (STUDIES / "stacks.py").read_text())
    project.write("study.py", (STUDIES / study).read_text())
    project.write("certificate.crt", certificate)
    return project


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError, IndexError):
            data = self.request.recv(65536)
            self.server.lines.append(data.split(b"\r\n")[0].decode())
            port = int(data.split()[1].split(b":")[-1].split(b"/")[0])
            if port not in self.server.ports:
                self.request.sendall(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
                return
            with socket.create_connection(("127.0.0.1", port)) as origin:
                if data.startswith(b"CONNECT"):
                    self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    origin.sendall(data)
                other = {origin: self.request, self.request: origin}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)


class Proxy(socketserver.ThreadingTCPServer):
    """Forwards and tunnels to these providers, and denies every other target. `lines` are its request lines."""

    daemon_threads = True

    def __init__(self, *providers):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.ports, self.lines = {int(each.origin.rpartition(":")[2]) for each in providers}, []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
