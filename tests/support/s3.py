"""An S3-compatible server on loopback, and a proxy that records what is asked of it.

The server is SeaweedFS if `weed` is on the PATH, and otherwise moto.
"""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

HOST = "127.0.0.1"
BUCKET = "graphs"
KEY, SECRET, REGION = "test-key", "test-secret", "us-east-1"


@dataclass
class S3:
    port: int

    @property
    def storage_options(self):
        """Complete, so that nothing looks for cloud credentials or a region."""
        return {
            "endpoint": f"http://{HOST}:{self.port}",
            "allow_http": "true",
            "access_key_id": KEY,
            "secret_access_key": SECRET,
            "region": REGION,
        }

    def uri(self, name):
        return f"s3://{BUCKET}/{name}"

    def client(self, retries=0):
        return boto3.client(
            "s3",
            endpoint_url=self.storage_options["endpoint"],
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name=REGION,
            config=Config(retries={"max_attempts": retries}, proxies={}),
        )


def reopen(graph, server, version=None):
    return type(graph).open(graph.uri, version, storage_options=server.storage_options)


@contextmanager
def s3_server(folder):
    """Run a server with one empty bucket, keeping its files in `folder`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    ports = _free_ports(8)
    weed = shutil.which("weed")
    command = (
        _seaweedfs(weed, folder, ports) if weed else [sys.executable, "-P", __file__, str(ports[0])]
    )
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder)
    try:
        server = S3(ports[0])
        _wait_until_writable(server, process, log)
        yield server
    finally:
        process.kill()
        process.wait()


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [opened.getsockname()[1] for opened in sockets]


def _seaweedfs(weed, folder, ports):
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List", "Tagging"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("s3", "master", "volume", "filer")
    listeners = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    return [
        weed,
        "server",
        "-s3",
        f"-dir={folder}",
        f"-ip={HOST}",
        f"-s3.config={folder / 's3.json'}",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.electionTimeout=1s",
        "-volume.max=64",
        *(f"-{name}={port}" for name, port in zip(listeners, ports, strict=True)),
    ]


def _wait_until_writable(server, process, log):
    client = server.client()
    deadline = time.monotonic() + 180
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if not client.list_buckets().get("Buckets"):
                client.create_bucket(Bucket=BUCKET)
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
            return
        except (BotoCoreError, ClientError):
            time.sleep(0.2)
    raise RuntimeError(f"the S3 server did not start:\n{log.read_text()[-2000:]}")


@dataclass
class Request:
    method: str
    path: str
    received: int
    """Bytes in the answer's body."""


@dataclass
class Proxy(S3):
    requests: list[Request] = field(default_factory=list)
    most_in_flight: int = 0
    delay: float = 0.0
    """Seconds that each request waits, as it would on a network."""
    spoil: object = None
    """Given (method, path), the status to answer with after the server has done the work."""

    ignores_conditions: bool = False
    """Whether to behave as the stores do that ignore If-None-Match."""

    def reset(self):
        self.requests.clear()
        self.most_in_flight = 0

    @property
    def received(self):
        return sum(request.received for request in self.requests)


@contextmanager
def recording_proxy(server):
    """Another way into `server`, which records each request."""
    in_flight = set()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def forward(self):
            in_flight.add(self)
            proxy.most_in_flight = max(proxy.most_in_flight, len(in_flight))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            time.sleep(proxy.delay)
            if proxy.ignores_conditions:
                del self.headers["If-None-Match"]
            upstream = HTTPConnection(HOST, server.port)
            upstream.request(self.command, self.path, body, dict(self.headers))
            answer = upstream.getresponse()
            content = answer.read()
            upstream.close()
            proxy.requests.append(Request(self.command, self.path, len(content)))
            in_flight.remove(self)

            spoiled = proxy.spoil and proxy.spoil(self.command, self.path)
            self.send_response_only(spoiled or answer.status)
            headers = {name.lower(): value for name, value in answer.getheaders()}
            headers.setdefault("content-length", len(content))
            for name in headers.keys() - {"transfer-encoding", "connection"}:
                self.send_header(name, headers[name])
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server((HOST, 0), Handler) as listener:
        proxy = Proxy(listener.server_port)
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            listener.shutdown()


def _serve_moto(port):
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import run_simple

    moto = DomainDispatcherApplication(create_backend_app)
    lock = threading.Lock()

    def one_at_a_time(environ, start_response):
        # moto tests a write's condition and then writes, in two steps. S3 does it in one.
        with lock:
            return moto(environ, start_response)

    run_simple(HOST, port, one_at_a_time, threaded=True)


if __name__ == "__main__":
    _serve_moto(int(sys.argv[1]))
