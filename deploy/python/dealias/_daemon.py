"""Talks HTTP to the daemon."""

import contextlib
import email.utils
import http.client
import io
import json
import os
import random
import socket
import time
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from . import _upload
from ._errors import CompileError, Error, Unavailable
from ._job import Json, Method, Options, Outputs
from ._progress import Progress

BUSY = (429, 503)
HEAD_TOO_LONG = (414, 431)
JSON_HEADERS = {"Content-Type": "application/json"}
ARCHIVE_HEADERS = {"Content-Type": "application/zip", "Accept": "multipart/mixed"}

Body = bytes | Iterable[bytes]


@dataclass(frozen=True)
class Reply:
    status: int
    retry_after: str | None
    body: bytes

    def json(self) -> Json:
        """Empty unless the body is a JSON object: a proxy may have answered."""
        try:
            document = json.loads(self.body)
        except ValueError:
            return {}
        return document if isinstance(document, dict) else {}

    def seconds_to_wait(self) -> float:
        value = (self.retry_after or "").strip()
        if value.isdecimal():
            return max(float(value), 0.05)
        date = email.utils.parsedate_tz(value)
        return max(email.utils.mktime_tz(date) - time.time(), 0.05) if date else 1.0


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str, timeout: float) -> None:
        super().__init__("localhost", timeout=timeout)
        self.path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self.path)


class Daemon:
    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        self.url = url
        self.token = (token or os.environ.get("DEALIAS_TOKEN", "")).strip()
        self.timeout = timeout

    # ---- What `Engine` does too ----

    def compile(self, envelope: bytes, options: Options) -> Json:
        """Returns `program` and `diagnostics`."""
        with self.accepted(_route([], options), lambda: envelope, JSON_HEADERS) as response:
            reply = self.read(response)
        output = reply.json()
        if not {"program", "diagnostics"} <= output.keys():
            raise self.error_of(reply)
        return output

    def compile_archive(
        self,
        archive: BinaryIO,
        op_schemas: list[str],
        options: Options,
        outputs: Outputs,
        progress: Progress,
    ) -> Json:
        headers = ARCHIVE_HEADERS | {"Content-Length": str(os.fstat(archive.fileno()).st_size)}
        route = _route(op_schemas, options)
        with self.accepted(route, lambda: _upload.file_chunks(archive, progress), headers) as got:
            return self.download(got, outputs, progress)

    def lower(
        self,
        methods: list[Method],
        op_schemas: list[str],
        options: Options,
        outputs: Outputs,
        progress: Progress,
    ) -> Json:
        if len(methods) == 1 and methods[0].name != "forward":
            options = options | {"method": methods[0].name}
        # These may be too long for a URL.
        options, extra = dict(options), {"op_schemas.json": json.dumps(op_schemas)}
        for name in ("constant_methods", "calibration"):
            if text := options.pop(name, None):
                extra[f"{name}.json"] = text
        with self.accepted(
            _route([], options),
            lambda: _upload.archive_chunks(methods, extra, progress),
            ARCHIVE_HEADERS,
        ) as response:
            return self.download(response, outputs, progress)

    # ---- Replies ----

    def download(
        self, response: http.client.HTTPResponse, outputs: Outputs, progress: Progress
    ) -> Json:
        """The reply has a part with the diagnostics, which are returned, and one for each file."""
        if not (boundary := response.headers.get_boundary()):
            raise self.error_of(self.read(response))
        delimiter = b"\r\n--" + boundary.encode()
        total, done, held = response.length or 0, 0, b""

        def copy_until(end: bytes, output: BinaryIO) -> None:
            nonlocal done, held
            while (at := held.find(end)) < 0:
                ready = max(len(held) - len(end), 0)
                output.write(memoryview(held)[:ready])
                with self.on_the_wire():
                    if not (chunk := response.read(_upload.CHUNK)):
                        raise http.client.IncompleteRead(b"", response.length)
                held, done = held[ready:] + chunk, done + len(chunk)
                progress.show("receiving", done, total)
            output.write(memoryview(held)[:at])
            output.flush()
            held = held[at + len(end) :]

        diagnostics = io.BytesIO()
        for part in (diagnostics, *outputs):
            copy_until(b"\r\n\r\n", io.BytesIO())
            copy_until(delimiter, part)
        with self.on_the_wire():
            if held + response.read() != b"--\r\n":
                raise http.client.IncompleteRead(b"")
        return dict(json.loads(diagnostics.getvalue()))

    def read(self, response: http.client.HTTPResponse) -> Reply:
        with self.on_the_wire():
            return Reply(response.status, response.getheader("Retry-After"), response.read())

    def error_of(self, reply: Reply) -> Error:
        if reply.status >= 400 and "code" in reply.json():
            return CompileError(reply.status, reply.json())
        if reply.status in HEAD_TOO_LONG:
            return Error(
                f"the options are too long for a URL at {self.url}; save `constant_methods` and "
                "`op_schemas` in the archive, as extra/constant_methods.json and "
                "extra/op_schemas.json, or compile without a daemon"
            )
        kind = Unavailable if reply.status >= 500 else Error
        return kind(
            f"{self.url} did not answer as dealias does: {reply.status} {reply.body[:200]!r}"
        )

    # ---- Requests ----

    @contextlib.contextmanager
    def accepted(
        self, route: str, body: Callable[[], Body], headers: dict[str, str]
    ) -> Iterator[http.client.HTTPResponse]:
        """A reply with status 200. While the daemon is busy, a new body is sent."""
        deadline = time.monotonic() + self.timeout
        while True:
            with self.exchange(route, body(), headers) as response:
                if response.status == 200:
                    yield response
                    return
                reply = self.read(response)
            if reply.status not in BUSY:
                raise self.error_of(reply)
            # The spread keeps the jobs of a parallel build from all coming back at once.
            pause = reply.seconds_to_wait() * random.uniform(1.0, 1.25)
            if time.monotonic() + pause > deadline:
                reason = reply.json().get("detail", f"status {reply.status}")
                raise Unavailable(f"{self.url} stayed busy for {self.timeout:g} s: {reason}")
            time.sleep(pause)

    @contextlib.contextmanager
    def exchange(
        self, route: str, body: Body, headers: dict[str, str]
    ) -> Iterator[http.client.HTTPResponse]:
        if self.token:
            headers = headers | {"Authorization": f"Bearer {self.token}"}
        connection, prefix = self.connection()
        with contextlib.closing(connection):
            with self.on_the_wire():
                connection.connect()
                # A server that refuses early stops reading, but has said why.
                with contextlib.suppress(ConnectionError):
                    connection.request("POST", prefix + route, body, headers)
                response = connection.getresponse()
            with response:
                yield response

    @contextlib.contextmanager
    def on_the_wire(self) -> Iterator[None]:
        try:
            yield
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable(
                f"no answer from {self.url} ({error}); start `dealias serve` or set DEALIAS_URL"
            ) from None

    def connection(self) -> tuple[http.client.HTTPConnection, str]:
        """A connection that is not open yet, and the path under which the API lies."""
        if self.url.startswith("unix:"):
            return UnixConnection(self.url.removeprefix("unix:"), self.timeout), ""
        kinds = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
        try:
            parts = urllib.parse.urlsplit(self.url if "://" in self.url else f"http://{self.url}")
            return kinds[parts.scheme](parts.netloc, timeout=self.timeout), parts.path.rstrip("/")
        except (KeyError, ValueError, http.client.InvalidURL):
            raise Error(f"{self.url} is not http://HOST:PORT, https://... or unix:PATH") from None


def _route(op_schemas: list[str], options: Options) -> str:
    pairs = [*options.items(), *(("op_schema", schema) for schema in op_schemas)]
    return f"/v1/compile?{urllib.parse.urlencode(pairs)}"
