"""The client from file to file, where there is no PyTorch."""

import contextlib
import email.utils
import http.server
import json
import pickle
import shutil
import struct
import subprocess
import threading
import time
import zipfile

import pytest

import dealias

GRAPH = "example/models/model.json"
ANSWER = json.dumps({"program": {}, "diagnostics": {"passes": []}})
BUSY = json.dumps({"code": "queue_full", "detail": "the queue is full"})


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def source(fixtures):
    return fixtures / "example.pt2"


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/compiled.pt2"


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
            self.wfile.write(body.encode())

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


def test_gives_what_the_command_line_gives(source, output, url, binary, tmp_path):
    diagnostics = dealias.compile_file(source, output, "executorch", url=url)
    command = [binary, "compile", source, "-o", tmp_path / "local.pt2", "--target", "executorch"]
    subprocess.run(command, check=True)
    ours, theirs = entries(output), entries(tmp_path / "local.pt2")
    for name in (GRAPH, "example/extra/dealias.json"):
        assert json.loads(ours.pop(name)) == json.loads(theirs.pop(name))
    assert ours == theirs
    assert diagnostics["mutated_inputs"] == [{"kind": "buffer", "name": "cache"}]


def test_entries_are_stored_and_aligned(source, output, url):
    dealias.compile_file(source, output, url=url)
    with zipfile.ZipFile(output) as archive:
        for entry in archive.infolist():
            lengths = struct.unpack_from("<HH", output.read_bytes(), entry.header_offset + 26)
            assert entry.compress_type == zipfile.ZIP_STORED
            assert (entry.header_offset + 30 + sum(lengths)) % 64 == 0


def test_compiles_a_file_onto_itself(source, output, url):
    shutil.copyfile(source, output)
    dealias.compile_file(output, output, url=url)
    assert dealias.compile_file(output, output, url=url)["before"]["writes"] == 0
    with zipfile.ZipFile(output) as archive:
        assert len(archive.namelist()) == len(entries(source)) + 1


def test_sends_the_graph_and_options_and_nothing_else(source, output):
    schemas = ["mylib::f(Tensor x) -> Tensor"]
    with scripted_server((200, {}, ANSWER)) as (url, requests):
        options = {"op_schemas": schemas, "skip": ["cse", "dce"], "verify": True}
        dealias.compile_file(source, output, url=f"{url}/behind/proxy/", **options)
    ((path, body),) = requests
    assert path == "/behind/proxy/v1/compile?target=opaque&skip=cse%2Cdce&verify=true"
    assert json.loads(body) == {
        "op_schemas": schemas,
        "program": json.loads(entries(source)[GRAPH]),
    }


def test_waits_as_long_as_retry_after_says(source, output, pauses):
    date = email.utils.formatdate(time.time() + 30, usegmt=True)
    busy = [(429, {"Retry-After": "7"}, BUSY), (503, {"Retry-After": date}, BUSY), (503, {}, "")]
    with scripted_server(*busy, (200, {}, ANSWER)) as (url, _):
        dealias.compile_file(source, output, url=url)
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
        ((200, {"Content-Length": 9999}, ANSWER), dealias.Unavailable),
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


def test_refusal_shows_the_source_and_keeps_the_old_output(fixtures, output, url):
    output.write_text("old")
    with pytest.raises(dealias.CompileError) as raised:
        dealias.compile_file(fixtures / "tied_buffers.pt2", output, url=url)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.status, error.code, error.source) == (422, "shared_state_written", "model.py:94")
    assert str(error).endswith("\n    self.whole.add_(x)")
    assert [path.read_text() for path in output.parent.iterdir()] == ["old"]


def test_damaged_weights_leave_no_output(source, output, url, tmp_path):
    weights = entries(source)["example/data/weights/weight_0"]
    (tmp_path / "damaged.pt2").write_bytes(source.read_bytes().replace(weights, weights[::-1]))
    with pytest.raises(dealias.Error, match="is damaged"):
        dealias.compile_file(tmp_path / "damaged.pt2", output, url=url)
    assert not list(output.parent.iterdir())


@pytest.mark.parametrize(
    ("name", "flags", "status", "message"),
    [
        ("example.pt2", ["--verify"], 0, ""),
        ("tied_buffers.pt2", [], 1, "[shared_state_written, node add_]"),
        ("example.pt2", ["--target", "metal"], 2, "vulkan"),
        ("example.pt2", ["--url", "ftp://"], 2, "is not http://"),
        ("example.json", [], 2, "is not a .pt2 archive"),
        ("missing.pt2", [], 2, "No such file"),
    ],
)
def test_exit_status(installed, fixtures, output, url, name, flags, status, message):
    command = [installed / "dealias-client", fixtures / name, "-o", output, "--url", url, *flags]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, output.exists()) == (status, status == 0), run.stderr
    assert message in run.stderr and "Traceback" not in run.stderr


def test_installs_from_a_git_url_with_its_types(install, checkout, binary):
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "*.py", "*.toml", "*.typed"], ["commit", "-m", "Add"]):
        subprocess.run([*git, *command], check=True)
    tools = install(f"git+file://{checkout}#subdirectory=deploy/python")
    (package,) = tools.parent.glob("lib/*/site-packages/dealias")
    assert (package / "py.typed").exists()
    release = subprocess.check_output([binary, "--version"], text=True).split()[-1]
    assert (package.parent / f"dealias-{release}.dist-info").exists()
