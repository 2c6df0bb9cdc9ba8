"""What the client sends to a daemon, and how it takes replies that are late, cut or foreign."""

import contextlib
import email.utils
import http.server
import json
import threading
import time

import pytest

import dealias

PARTS = {"Content-Type": "multipart/mixed; boundary=edge"}
FILE = "bytes\r\n--edg\r\n\r\nthat begin like a boundary"  # none holds a whole one
ANSWER = f'--edge\r\nA: b\r\n\r\n{{"passes": []}}\r\n--edge\r\nA: b\r\n\r\n{FILE}\r\n--edge--\r\n'
BUSY = json.dumps({"code": "queue_full", "detail": "the queue is full"})


@contextlib.contextmanager
def scripted_server(*replies):
    """Gives these (status, headers, body) in turn. Yields its URL and the requests that it got."""
    requests, script = [], iter(replies)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            status, headers, body = next(script)
            self.send_response(status)
            for header in {"Content-Length": len(body), **headers}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else body.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(time, "sleep", (asked := []).append)
    return asked


def test_sends_the_archive_and_options(source, output):
    with scripted_server((200, PARTS, ANSWER)) as (url, requests):
        options = {"op_schemas": ["a::f() -> ()"], "skip": ["cse", "dce"], "verify": True}
        diagnostics = dealias.compile_file(source, output, url=f"{url}/behind/proxy/", **options)
    query = "skip=cse%2Cdce&verify=true&op_schema=a%3A%3Af%28%29+-%3E+%28%29"
    assert requests == [(f"/behind/proxy/v1/compile?{query}", source.read_bytes())]
    assert (diagnostics, output.read_bytes()) == ({"passes": []}, FILE.encode())


def test_waits_as_long_as_retry_after_says(source, output, pauses):
    date = email.utils.formatdate(time.time() + 30, usegmt=True)
    busy = [(429, {"Retry-After": "7"}, BUSY), (503, {"Retry-After": date}, BUSY), (503, {}, "")]
    with scripted_server(*busy, (200, PARTS, ANSWER)) as (url, requests):
        dealias.compile_file(source, output, url=url)
    assert [body for _, body in requests] == [source.read_bytes()] * 4
    assert 7 <= pauses[0] <= 9 and 20 <= pauses[1] <= 38 and 1 <= pauses[2] <= 2


def test_gives_up_when_the_wait_is_too_long(source, output, pauses):
    with (
        scripted_server((429, {"Retry-After": "60"}, BUSY)) as (url, _),
        pytest.raises(dealias.Unavailable, match="the queue is full"),
    ):
        dealias.compile_file(source, output, url=url, timeout=10)
    assert not pauses


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ((502, {}, "<h1>Bad Gateway</h1>"), dealias.Unavailable),
        ((200, PARTS | {"Content-Length": 9999}, ANSWER), dealias.Unavailable),
        ((200, PARTS, ANSWER[:-3]), dealias.Unavailable),
        ((200, PARTS, ANSWER[:20]), dealias.Unavailable),
        ((200, {}, "<h1>Welcome</h1>"), dealias.Error),
    ],
)
def test_answers_of_others_are_errors(source, output, reply, error):
    with scripted_server(reply) as (url, _), pytest.raises(dealias.Error) as raised:
        dealias.compile_file(source, output, url=url)
    assert raised.type is error
    assert not list(output.parent.iterdir())


def test_url_and_token_come_from_the_environment(source, output, serve, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("a-token-of-some-length\n")
    with serve("--token-file", tmp_path / "token") as url:
        monkeypatch.setenv("DEALIAS_URL", url)
        with pytest.raises(dealias.CompileError) as raised:
            dealias.compile_file(source, output)
        assert raised.value.status == 401
        monkeypatch.setenv("DEALIAS_TOKEN", "a-token-of-some-length")
        assert dealias.compile_file(source, output)["after"]["writes"] == 0
