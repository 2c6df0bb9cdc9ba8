"""Where the engine cannot be built, the package is a client, and says what is missing."""

import subprocess

import pytest

import dealias


def run(*command, path=""):
    return subprocess.run(command, capture_output=True, text=True, env={"PATH": str(path)})


def test_uses_the_daemon_that_it_is_given(installed, source, output, url):
    client = run(installed / "dealias-client", source, "-o", output, "--url", url)
    assert (client.returncode, output.exists()) == (0, True), client.stderr


def test_says_why_there_is_no_engine_and_opens_no_socket(installed, source, output):
    script = "import socket; del socket.socket; from dealias.__main__ import main; exit(main())"
    client = run(installed / "python", "-c", script, source, "-o", output)
    for failed in (client, run(installed / "dealias", "serve", "--help", path=installed)):
        assert failed.returncode == 2
        assert "`no-such-compiler` was not found" in failed.stderr
        assert "build-essential" in failed.stderr and "Traceback" not in failed.stderr


def test_keeps_the_message_of_a_failed_build(install):
    tools = install(CPPFLAGS="-include no-such-header.h")
    assert "no-such-header.h" in run(tools / "dealias", "--version").stderr


def test_command_does_not_hide_an_installed_binary(installed, binary):
    found = run(installed / "dealias", "--version", path=f"{installed}:{binary.parent}")
    assert found.stdout == run(binary, "--version").stdout != ""


def test_library_that_does_not_load(source, output, monkeypatch):
    monkeypatch.setenv("DEALIAS_LIBRARY", str(source))
    with pytest.raises(dealias.Unavailable, match="cannot load the engine"):
        dealias.compile_file(source, output)


def test_has_its_types_and_the_version_of_the_program(installed, binary):
    (package,) = installed.parent.glob("lib/*/site-packages/dealias")
    assert (package / "py.typed").exists()
    release = run(binary, "--version").stdout.split()[-1]
    assert (package.parent / f"dealias-{release}.dist-info").exists()
