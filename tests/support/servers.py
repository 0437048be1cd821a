"""File servers on loopback. Each has its own process, as GDAL may hold the GIL while it waits."""

import base64
import hashlib
import json
import os
import re
import ssl
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

_RULES, _LOG = ".rules.json", ".requests.log"


@dataclass(frozen=True)
class Server:
    url: str
    folder: Path

    def behave(self, **rules):
        """Set how it answers from now on.

        drop_every=N cuts every Nth response with a body short, and busy=N answers the next N
        requests with 503. password="user:secret" and query="key=secret" are demanded of clients.
        """
        (self.folder / _RULES).write_text(json.dumps(rules))

    @property
    def requests(self):
        """(method, path, bytes sent) of each request so far."""
        return [json.loads(line) for line in (self.folder / _LOG).read_text().splitlines()]


@contextmanager
def _running(*arguments):
    """This file as a server; gives its address."""
    command = [sys.executable, __file__, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield f"127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


@contextmanager
def http_server(folder, certificate=None):
    """Serve a folder with range requests and ETags; over TLS, given a PEM file with its key."""
    (folder / _LOG).write_text("")
    (folder / _RULES).write_text("{}")
    with _running("http", folder, certificate or "") as address:
        yield Server(f"{'https' if certificate else 'http'}://{address}", folder)


@contextmanager
def s3_server(monkeypatch):
    """Start moto and point GDAL at it, and at nothing else. Gives a boto3 client."""
    import boto3

    with _running("s3") as address:
        for name in [name for name in os.environ if name.startswith(("AWS_", "CPL_AWS_"))]:
            monkeypatch.delenv(name)
        settings = {
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_S3_ENDPOINT": address,
            "AWS_HTTPS": "NO",
            "AWS_VIRTUAL_HOSTING": "FALSE",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "CPL_AWS_EC2_API_ROOT_URL": f"http://{address}",
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield boto3.Session().client("s3", endpoint_url=f"http://{address}")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    bodies = 0

    def do_GET(self):
        folder, address = Path(sys.argv[2]), urlsplit(self.path)
        rules = json.loads((folder / _RULES).read_text())
        file = folder / unquote(address.path).lstrip("/")
        status, headers, body = self._refusal(rules, file, address.query), {}, b""
        if rules.get("busy"):
            (folder / _RULES).write_text(json.dumps(rules | {"busy": rules["busy"] - 1}))
        if not status:
            status, headers, body = self._content(file)
        sent = b"" if self.command == "HEAD" else body
        _Handler.bodies += bool(sent)
        if sent and rules.get("drop_every") and _Handler.bodies % rules["drop_every"] == 0:
            sent, self.close_connection = sent[: len(sent) // 2], True
        with (folder / _LOG).open("a") as log:
            print(json.dumps([self.command, address.path, len(sent)]), file=log)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(sent)

    do_HEAD = do_GET

    def _refusal(self, rules, file, query):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        given = base64.b64decode(token).decode() if scheme == "Basic" else ""
        if rules.get("busy"):
            return 503
        if given != rules.get("password", given) or query != rules.get("query", query):
            return 403
        return None if file.is_file() else 404

    def _content(self, file):
        body = file.read_bytes()
        headers = {
            "Accept-Ranges": "bytes",
            "ETag": f'"{hashlib.sha1(body).hexdigest()}"',
            "Last-Modified": self.date_time_string(file.stat().st_mtime),
        }
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return 200, headers, body
        first, last = int(span[1]), min(int(span[2] or len(body)), len(body) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
        return 206, headers, body[first : last + 1]


def _serve(kind):
    if kind == "http":
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        if sys.argv[3]:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(sys.argv[3])
            server.socket = context.wrap_socket(server.socket, server_side=True)
    else:
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
    print(server.server_address[1], flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve(sys.argv[1])
