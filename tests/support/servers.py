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
from urllib.parse import parse_qsl, unquote, urlsplit

_RULES, _LOG = ".rules.json", ".requests.log"


@dataclass(frozen=True)
class Server:
    url: str
    folder: Path

    def behave(self, **rules):
        """Set how it answers from now on.

        drop_every=N cuts every Nth response with a body short, and busy=N answers the next N
        requests with 503. password="user:secret" and query="key=secret" are demanded of clients.
        fail=[[pattern, status, N]] answers N requests whose "METHOD /path?query" match with a
        status. replace=[old, new] moves one file onto another after the first response with a body.
        unsized=True sends JSON without its length.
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
def bucket_server(folder, monkeypatch):
    """Serve each subfolder as a bucket, and point s3://, gs:// and az:// there and nowhere else."""
    with http_server(folder) as server:
        for name in list(os.environ):
            if name.startswith(("AWS_", "CPL_AWS_", "GS_", "GOOGLE_", "AZURE_")):
                monkeypatch.delenv(name)
        azure = "DefaultEndpointsProtocol=http;AccountName=dummy;AccountKey=ZHVtbXk=;BlobEndpoint="
        settings = {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_ENDPOINT_URL": server.url,
            "GS_ACCESS_KEY_ID": "dummy",
            "GS_SECRET_ACCESS_KEY": "dummy",
            "CPL_GS_ENDPOINT": f"{server.url}/",
            "AZURE_STORAGE_CONNECTION_STRING": f"{azure}{server.url};",
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield server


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
        status = self._failure(rules, folder) or status
        if status == 404 and file.is_dir() and file.parent == folder:
            status, body = 200, _page(file, dict(parse_qsl(address.query)))
        if not status:
            status, headers, body = self._content(file)
            if self.command == "GET" and rules.get("replace"):
                os.replace(*(folder / name for name in reversed(rules.pop("replace"))))  # noqa: PTH105
                (folder / _RULES).write_text(json.dumps(rules))
        sent = b"" if self.command == "HEAD" else body
        _Handler.bodies += bool(sent)
        if sent and rules.get("drop_every") and _Handler.bodies % rules["drop_every"] == 0:
            sent, self.close_connection = sent[: len(sent) // 2], True
        with (folder / _LOG).open("a") as log:
            print(json.dumps([self.command, address.path, len(sent)]), file=log)
        self.send_response(status)
        if rules.get("unsized") and file.suffix == ".json":
            headers, self.close_connection = {}, True
        else:
            headers |= {"Content-Length": len(body)}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(sent)

    do_HEAD = do_GET

    def _failure(self, rules, folder):
        for rule in rules.get("fail", ()):
            if rule[2] and re.search(rule[0], f"{self.command} {unquote(self.path)}"):
                rule[2] -= 1
                (folder / _RULES).write_text(json.dumps(rules))
                return rule[1]
        return None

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


def _page(bucket, query):
    """Three keys of a subfolder's listing, as S3 and Google give it, or else as Azure does."""
    prefix = query.get("prefix", "")
    names = (file.relative_to(bucket).as_posix() for file in bucket.rglob("*") if file.is_file())
    keys = sorted(key for key in names if key.startswith(prefix) and key > query.get("marker", ""))
    more = f"<NextMarker>{keys[2]}</NextMarker>" if len(keys) > 3 else ""
    if query.get("comp") == "list":
        blobs = "".join(f"<Blob><Name>{key}</Name><Properties/></Blob>" for key in keys[:3])
        page = f"<Prefix>{prefix}</Prefix><Blobs>{blobs}</Blobs>{more}"
        return f"<EnumerationResults>{page}</EnumerationResults>".encode()
    objects = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys[:3])
    page = f"<Prefix>{prefix}</Prefix><IsTruncated>{bool(more)}</IsTruncated>{more}{objects}"
    return f"<ListBucketResult>{page}</ListBucketResult>".encode()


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
