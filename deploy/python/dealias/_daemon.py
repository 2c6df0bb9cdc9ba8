"""Talks HTTP to the daemon."""

import contextlib
import email.utils
import http.client
import json
import os
import random
import socket
import time
import urllib.parse
from dataclasses import dataclass
from typing import Any

from ._errors import CompileError, Error, Unavailable, quoted_statement

Json = dict[str, Any]

DEFAULT_URL = "http://127.0.0.1:8080"
BUSY = (429, 503)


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
    def __init__(self, url: str | None, token: str | None, timeout: float) -> None:
        self.url = url or os.environ.get("DEALIAS_URL") or DEFAULT_URL
        self.token = (token or os.environ.get("DEALIAS_TOKEN", "")).strip()
        self.timeout = timeout

    def compile(
        self,
        program: bytes,
        op_schemas: list[str],
        shared_state: list[str] | None,
        query: dict[str, str],
    ) -> Json:
        """Returns the daemon's answer, with `program` and `diagnostics`."""
        lists = {"op_schemas": op_schemas, "shared_state": shared_state}
        head = "".join(
            f'"{key}": {json.dumps(items)}, ' for key, items in lists.items() if items != []
        )
        body = b'{%s"program": %s}' % (head.encode(), program)
        reply = self.post_patiently(f"/v1/compile?{urllib.parse.urlencode(query)}", body)
        answer = reply.json()
        if reply.status == 200 and {"program", "diagnostics"} <= answer.keys():
            return answer
        if reply.status >= 400 and "code" in answer:
            raise CompileError(
                reply.status, answer, quoted_statement(program, answer.get("source"))
            )
        kind = Unavailable if reply.status >= 500 else Error
        raise kind(
            f"{self.url} did not answer as dealias does: {reply.status} {reply.body[:200]!r}"
        )

    def post_patiently(self, route: str, body: bytes) -> Reply:
        deadline = time.monotonic() + self.timeout
        while (reply := self.post(route, body)).status in BUSY:
            # The spread keeps the jobs of a parallel build from all coming back at once.
            pause = reply.seconds_to_wait() * random.uniform(1.0, 1.25)
            if time.monotonic() + pause > deadline:
                reason = reply.json().get("detail", f"status {reply.status}")
                raise Unavailable(f"{self.url} stayed busy for {self.timeout:g} s: {reason}")
            time.sleep(pause)
        return reply

    def post(self, route: str, body: bytes) -> Reply:
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        connection, prefix = self.connection()
        try:
            connection.connect()
            # A server that refuses early stops reading, but has said why.
            with contextlib.suppress(ConnectionError):
                connection.request("POST", prefix + route, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.getheader("Retry-After"), response.read())
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable(
                f"no answer from {self.url} ({error}); start `dealias serve` or set DEALIAS_URL"
            ) from None
        finally:
            connection.close()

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
