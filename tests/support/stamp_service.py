"""A real RFC 3161 time-stamp service on loopback, made of `openssl ts`. Its root is new, and its clock is yours."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

CONFIG = """\
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
[signer]
extendedKeyUsage = critical, timeStamping
[tsa]
default_tsa = service
[service]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256, sha384, sha512
ess_cert_id_alg = sha256
"""


class StampService:
    """`root` is the file for `--tsa-cert`. Set `answer` to change what a request gets: bytes, or None for a 503."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "openssl.cnf").write_text(CONFIG)
        new = "req -x509 -config openssl.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        self._openssl(f"{new} -subj /CN=root -extensions root -keyout root.key -out root.pem")
        issued = "-CA root.pem -CAkey root.key"
        self._openssl(f"{new} -subj /CN=signer -extensions signer -keyout signer.key -out signer.pem {issued}")
        self.root, self.answer = self.folder / "root.pem", self.stamp
        self._server = HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.service = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stamp(self, query):
        (self.folder / "query.tsq").write_bytes(query)
        return self._openssl("ts -reply -config openssl.cnf -queryfile query.tsq")

    def _openssl(self, arguments):
        return subprocess.run(["openssl", *arguments.split()], cwd=self.folder, capture_output=True, check=True).stdout

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = self.server.service.answer(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(503 if reply is None else 200)
        self.send_header("content-type", "application/timestamp-reply")
        self.end_headers()
        self.wfile.write(reply or b"")

    def log_message(self, *_):
        pass
