"""Starts the real binary, named by $DEALIAS, and talks to it as a client does."""

import http.client
import json
import os
import re
import socket
import ssl
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BINARY = str(Path(os.environ.get("DEALIAS", "build/dealias")).resolve())
PATIENCE = 60  # seconds; only a failing test waits this long
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("DEALIAS_")}


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.01)


def run(*arguments: str | Path, **options: Any) -> subprocess.CompletedProcess[bytes]:
    options = {"env": ENVIRONMENT, "timeout": PATIENCE, "capture_output": True, **options}
    return subprocess.run([BINARY, *arguments], check=False, **options)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @staticmethod
    def of(response: http.client.HTTPResponse) -> "Reply":
        with response:
            return Reply(response.status, response.headers, response.read())

    @staticmethod
    def read(connection: socket.socket) -> "Reply":
        response = http.client.HTTPResponse(connection)
        response.begin()
        return Reply.of(response)

    def json(self) -> Any:
        return json.loads(self.body.decode("utf-8"))


def post_head(length: int, *headers: str, query: str = "") -> bytes:
    lines = [f"POST /v1/compile{query} HTTP/1.1", "Host: x", f"Content-Length: {length}", *headers]
    return "".join(f"{line}\r\n" for line in [*lines, ""]).encode()


class Daemon:
    def __init__(
        self, folder: Path, *flags: str | Path, environment: Mapping[str, str], stderr: Any = None
    ) -> None:
        self.tls: ssl.SSLContext | None = None
        descriptor, name = tempfile.mkstemp(".log", dir=folder)
        self.log_file = Path(name)
        self.process = subprocess.Popen(
            [BINARY, "serve", *flags],
            env={**ENVIRONMENT, "DEALIAS_LISTEN": "127.0.0.1:0", **environment},
            stdout=subprocess.PIPE,
            stderr=stderr or descriptor,
        )
        os.close(descriptor)
        assert self.process.stdout
        with self.process.stdout:
            found = re.search(r'listening on ([^"\n]+)', self.process.stdout.readline().decode())
        assert found, f"the daemon did not start: {self.log()}"
        self.url = found[1]
        self.address = self.url.split("://")[-1]

    def log(self) -> str:
        return self.log_file.read_text(encoding="utf-8")

    def connect(self) -> socket.socket:
        host, _, port = self.address.partition(":")
        connection = socket.socket(socket.AF_UNIX if host == "unix" else socket.AF_INET)
        connection.settimeout(PATIENCE)
        try:
            connection.connect(port if host == "unix" else (host, int(port)))
        except OSError:
            connection.close()
            raise
        return self.tls.wrap_socket(connection, server_hostname=host) if self.tls else connection

    def request(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        client = http.client.HTTPConnection("localhost")
        with self.connect() as client.sock:
            client.request(method, path, body, headers or {})
            return Reply.of(client.getresponse())

    def get(self, path: str, headers: Mapping[str, str] | None = None) -> Reply:
        return self.request("GET", path, None, headers)

    def compile(
        self,
        body: bytes | Iterable[bytes],
        query: str = "",
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        return self.request("POST", f"/v1/compile?{query}", body, headers)

    def metrics(self) -> dict[str, float]:
        lines = self.get("/metrics").body.decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix("dealias_"): float(value) for name, value in samples}

    def wait_for_gauges(self, **wanted: int) -> None:
        wait_for(lambda: wanted.items() <= self.metrics().items(), f"the metrics show {wanted}")

    def stop(self) -> None:
        """A sanitizer's finding, a leak included, shows as another exit status."""
        if self.process.returncode is not None:
            return
        self.process.terminate()
        self.expect_exit(0)

    def expect_exit(self, wanted: int) -> None:
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        assert status == wanted, f"exit status {status}:\n{self.log()[-8000:]}"


class ServiceTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name: str, content: bytes) -> Path:
        path = self.folder / name
        path.write_bytes(content)
        return path

    def serve(self, *flags: str | Path, **environment: str) -> Daemon:
        daemon = Daemon(self.folder, *flags, environment=environment)
        self.addCleanup(daemon.stop)
        return daemon

    def send(self, daemon: Daemon, data: bytes) -> socket.socket:
        connection = daemon.connect()
        self.addCleanup(connection.close)
        connection.sendall(data)
        return connection

    def start_compile(self, daemon: Daemon, body: bytes) -> socket.socket:
        return self.send(daemon, post_head(len(body)) + body)

    def assert_ok(self, reply: Reply) -> Reply:
        self.assertEqual(reply.status, 200, reply.body[:500])
        return reply

    def assert_problem(self, reply: Reply, status: int, code: str, words: str = "") -> None:
        self.assertEqual(reply.status, status, reply.body[:500])
        self.assertEqual(reply.headers["Content-Type"], "application/problem+json")
        self.assertEqual((reply.json()["status"], reply.json()["code"]), (status, code))
        self.assertIn(words, reply.json()["detail"])
        self.assertEqual("Retry-After" in reply.headers, status in (429, 503))
