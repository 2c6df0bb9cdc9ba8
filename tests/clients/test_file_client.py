"""From file to file without PyTorch, in the process and through a daemon."""

import json
import os
import pickle
import pty
import shutil
import signal
import struct
import subprocess
import time
import zipfile

import pytest

import dealias

GRAPH = "example/models/model.json"


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_gives_what_the_command_line_gives(source, output, where, binary, tmp_path):
    diagnostics = dealias.compile_file(source, output, "executorch", url=where)
    command = [binary, "compile", source, "-o", tmp_path / "local.pt2", "--target", "executorch"]
    subprocess.run(command, check=True)
    ours, theirs = entries(output), entries(tmp_path / "local.pt2")
    for name in (GRAPH, "example/extra/dealias.json"):
        assert json.loads(ours.pop(name)) == json.loads(theirs.pop(name))
    assert ours == theirs
    assert diagnostics["mutated_inputs"] == [{"kind": "buffer", "name": "cache"}]


def test_entries_are_stored_and_aligned(source, output, where):
    dealias.compile_file(source, output, url=where)
    with zipfile.ZipFile(output) as archive:
        for entry in archive.infolist():
            lengths = struct.unpack_from("<HH", output.read_bytes(), entry.header_offset + 26)
            assert entry.compress_type == zipfile.ZIP_STORED
            assert (entry.header_offset + 30 + sum(lengths)) % 64 == 0


def test_compiles_a_file_onto_itself(source, output, where):
    shutil.copyfile(source, output)
    dealias.compile_file(output, output, url=where)
    assert dealias.compile_file(output, output, url=where)["before"]["writes"] == 0
    with zipfile.ZipFile(output) as archive:
        assert len(archive.namelist()) == len(entries(source)) + 1


def test_refusal_shows_the_source_and_keeps_the_old_output(fixtures, output, where):
    output.write_text("old")
    with pytest.raises(dealias.CompileError) as raised:
        dealias.compile_file(fixtures / "tied_buffers.pt2", output, url=where)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.status, error.code, error.source) == (422, "shared_state_written", "model.py:94")
    assert str(error).endswith("\n    self.whole.add_(x)")
    assert [path.read_text() for path in output.parent.iterdir()] == ["old"]


def test_damaged_weights_leave_no_output(source, output, where, tmp_path):
    weights = entries(source)["example/data/weights/weight_0"]
    (tmp_path / "damaged.pt2").write_bytes(source.read_bytes().replace(weights, weights[::-1]))
    with pytest.raises(dealias.Error, match="weight_0 cannot be read"):
        dealias.compile_file(tmp_path / "damaged.pt2", output, url=where)
    assert not list(output.parent.iterdir())


@pytest.mark.parametrize(
    ("name", "flags", "status", "message"),
    [
        ("example.pt2", ["--verify"], 0, ""),
        ("tied_buffers.pt2", [], 1, "[shared_state_written, node add_]"),
        ("example.pt2", ["--target", "metal"], 2, "vulkan"),
        ("example.pt2", ["--url", "ftp://"], 2, "is not http://"),
        ("example.json", [], 2, "is not a .pt2 archive"),
        ("example.pt2", ["--kernels", "list"], 2, "ends in .pte"),
        ("example.pt2", ["--no-such-option", "1"], 2, "no_such_option"),
        ("example.pt2", ["--op-schemas", "file"], 2, "unrecognized"),
        ("example.pt2", ["--print-after=dce", "--opset", "core"], 0, ""),
        ("missing.pt2", [], 2, "No such file"),
    ],
)
def test_exit_status(installed, fixtures, output, where, name, flags, status, message):
    command = [installed / "dealias-client", fixtures / name, "-o", output, "--url", where, *flags]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, output.exists()) == (status, status == 0), run.stderr
    assert message in run.stderr and "Traceback" not in run.stderr


def test_lowers_as_the_command_line_does(source, where, binary, tmp_path):
    ours, theirs = tmp_path / "ours.pte", tmp_path / "theirs.pte"
    options = {"delegate": "none", "constant_methods": {"get_eos_ids": (1, 2)}}
    diagnostics = dealias.compile_file(source, ours, url=where, **options)
    flags = ["--delegate=none", '--constant-methods={"get_eos_ids": [1, 2]}']
    subprocess.run([binary, "compile", source, "-o", theirs, *flags], check=True)
    assert ours.read_bytes() == theirs.read_bytes()
    assert diagnostics["plan"]["forward"]["state_bytes"] > 0


def test_a_pte_never_replaces_its_archive(source, output):
    shutil.copyfile(source, output)
    with pytest.raises(dealias.Error, match="would replace"):
        dealias.compile_file(output, output, format="pte")
    assert output.read_bytes() == source.read_bytes()


def test_engine_and_daemon_report_a_refusal_alike(fixtures, output, url):
    problems = []
    for place in ("", url):
        with pytest.raises(dealias.CompileError) as raised:
            dealias.compile_file(fixtures / "tied_buffers.pt2", output, url=place)
        problems.append(raised.value.problem)
    assert problems[0].items() <= problems[1].items()
    assert {"status", "code", "title", "detail", "node", "source"} <= problems[0].keys()


def test_writes_through_a_link_and_names_a_missing_folder(source, output, tmp_path):
    (tmp_path / "link.pt2").symlink_to(output)
    dealias.compile_file(source, tmp_path / "link.pt2")
    assert zipfile.is_zipfile(output)
    with pytest.raises(FileNotFoundError, match=r"nowhere/out\.pte"):
        dealias.compile_file(source, tmp_path / "nowhere/out.pte")


def test_shows_progress_on_a_terminal_and_stops_at_ctrl_c(installed, source, where, tmp_path):
    """The output is a pipe, so the work goes only as fast as this test reads."""
    size, large, pipe = 64 << 20, tmp_path / "large.pt2", tmp_path / "pipe"
    with zipfile.ZipFile(shutil.copyfile(source, large), "a") as archive:
        archive.writestr("example/extra/ballast", bytes(size))
    os.mkfifo(pipe)
    screen, terminal = pty.openpty()
    # A background job ignores SIGINT, and its children would too.
    command = ["env", "--default-signal=INT", installed / "dealias-client"]
    command += [large, "-o", pipe, "--url", where]
    with subprocess.Popen(command, stderr=terminal) as client, open(pipe, "rb") as result:
        result.read(1 << 20)
        time.sleep(0.2)
        result.read(8 << 20)
        client.send_signal(signal.SIGINT)
        time.sleep(0.2)
        while piece := result.read(1 << 20):
            size -= len(piece)
            time.sleep(0.05)
    assert client.returncode == 130
    assert size > 16 << 20, "the work went on to its end"
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        text = shown.read(1 << 16)
    assert b" of 67 MB (" in text and text.endswith(b"\r\033[K")


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_an_output_keeps_its_permissions(source, output, where, mode):
    output.touch()
    output.chmod(mode)
    dealias.compile_file(source, output, url=where)
    assert (output.stat().st_mode & 0o777, zipfile.is_zipfile(output)) == (mode, True)


@pytest.mark.parametrize(
    ("number", "setup"),
    [(signal.SIGTERM, ""), (signal.SIGKILL, ""), (signal.SIGTERM, "_files.DESCRIPTORS = ''")],
)
def test_a_signal_leaves_no_partial_file(installed, output, number, setup):
    script = f"""from dealias import _files; import signal, sys; {setup}
with _files.replacing(sys.argv[1]) as file:
    file.write(bytes(1 << 20))
    signal.raise_signal({int(number)})"""
    output.write_text("old")
    assert subprocess.run([installed / "python", "-c", script, output]).returncode == -number
    assert [path.read_text() for path in output.parent.iterdir()] == ["old"]


def test_options_that_are_too_long_for_a_url_are_named(source, url, tmp_path):
    methods = {"get_vocabulary": list(range(50_000))}
    with pytest.raises(dealias.Error, match=r"extra/constant_methods\.json"):
        dealias.compile_file(source, tmp_path / "a.pte", url=url, constant_methods=methods)
