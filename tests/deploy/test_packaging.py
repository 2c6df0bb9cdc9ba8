"""`make install`, `make dist` and `make image`."""

import json
import os
import signal
import tarfile
from pathlib import Path

import loopback
import pytest


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_install_honours_prefix_and_destdir(make, run, tmp_path):
    stage = tmp_path / "a stage"
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/tools")
    prefix = stage / "opt/tools"
    assert all(name.startswith("opt/tools/") for name in files_under(stage))
    assert run(prefix / "bin/dealias", "--version").startswith("dealias ")
    assert (prefix / "share/doc/dealias/deployment.md").exists()
    unit = (prefix / "lib/systemd/system/dealias.service").read_text()
    assert "ExecStart=/opt/tools/bin/dealias serve" in unit

    make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/tools")
    assert not files_under(stage)


def test_tarball_builds_outside_the_checkout(make, run, deploy, compiled_example, tmp_path):
    tarball = deploy.parent / make("dist").split()[-1]
    run("tar", "-xf", tarball, "-C", tmp_path)
    (source,) = tmp_path.iterdir()
    assert f"{source.name}.tar.gz" == tarball.name
    assert not (source / "build").exists()

    run("make", f"-j{os.cpu_count()}", "CFLAGS=-O0", cwd=source)
    command = "build/dealias", "compile", "tests/fixtures/example.json", "--quiet"
    assert run(*command, cwd=source).encode() == compiled_example

    again = source / run("make", "dist", cwd=source).split()[-1]
    with tarfile.open(tarball) as first, tarfile.open(again) as second:
        assert set(first.getnames()) == set(second.getnames())


@pytest.fixture
def private_storage(monkeypatch, tmp_path):
    settings = tmp_path / "storage.conf"
    settings.write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{tmp_path}/images"\nrunroot = "{tmp_path}/run"\n'
    )
    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(settings))


def innermost_child(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    children = [child for task in tasks for child in (task / "children").read_text().split()]
    return innermost_child(int(children[0])) if children else pid


@pytest.mark.skipif(os.geteuid() != 0, reason="buildah's chroot isolation needs root")
def test_image_serves_and_checks_its_health(make, run, private_storage, example, compiled_example):
    make("image", "IMAGE=dealias-test")
    config = json.loads(run("buildah", "inspect", "dealias-test"))["Docker"]["config"]
    container = run("buildah", "from", "--pull-never", "dealias-test").strip()
    root = Path(run("buildah", "mount", container).strip())
    assert {name for name in files_under(root) if ".so" not in name and "gconv" not in name} == {
        "usr/bin/dealias"
    }
    size = sum((root / name).stat().st_size for name in files_under(root))
    print(f"The image holds {size / 1e6:.1f} MB.")

    def inside(address, command):
        settings = "--isolation", "chroot", "--env", f"DEALIAS_LISTEN={address}"
        return "buildah", "run", *settings, container, "--", *command

    form, *health_check = config["Healthcheck"]["Test"]
    assert form == "CMD"
    with loopback.running(*inside("127.0.0.1:0", config["Entrypoint"] + config["Cmd"])) as server:
        daemon = innermost_child(server.process.pid)
        try:
            assert "Uid:\t65532\t65532" in Path(f"/proc/{daemon}/status").read_text()
            answer = loopback.fetch(server.address, "/v1/compile?output=program", example)
            assert answer == compiled_example
            wide = example.decode().encode("utf-16")
            assert loopback.fetch(server.address, "/v1/compile?output=program", wide) == answer
            run(*inside(server.address, health_check))
        finally:
            os.kill(daemon, signal.SIGTERM)
        assert server.process.wait(30) == 0
