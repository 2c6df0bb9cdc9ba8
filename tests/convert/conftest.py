"""The hub of these tests is a mock on loopback, so that none of them downloads anything."""

import hashlib
import http.server
import os
import tempfile
import threading
from pathlib import Path

import pytest

COMMIT = "0" * 40


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves the folders in `models`. The model `team/gated` is gated."""

    models: dict[str, Path] = {}  # noqa: RUF012

    def do_GET(self):
        name, _, rest = self.path.lstrip("/").partition("/resolve/")
        file = rest.partition("/")[2]
        if name == "team/gated":
            self.reply(401, {"X-Error-Code": "GatedRepo"})
        elif "/tree/" in name:
            self.reply(404, {"X-Error-Code": "EntryNotFound"})
        elif name not in self.models:
            self.reply(404, {"X-Error-Code": "RepoNotFound"})
        elif (path := self.models[name] / file).is_file():
            body = path.read_bytes()
            self.reply(200, {"ETag": f'"{hashlib.sha1(body).hexdigest()}"'}, body)
        else:
            self.reply(404, {"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {
            "Content-Length": len(body),
            "X-Repo-Commit": COMMIT,
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


# The hub's client reads its settings as it is imported.
SERVER = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
HOME = tempfile.TemporaryDirectory()
threading.Thread(target=SERVER.serve_forever, daemon=True).start()
for variable in [name for name in os.environ if name.startswith("HF_")]:
    del os.environ[variable]
os.environ.update(
    HF_ENDPOINT=f"http://127.0.0.1:{SERVER.server_port}",
    HF_HOME=HOME.name,
    HF_HUB_DISABLE_PROGRESS_BARS="1",
    no_proxy="127.0.0.1",
)


@pytest.fixture
def hub():
    yield Hub.models
    Hub.models.clear()
