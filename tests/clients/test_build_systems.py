"""The examples of deploy/build-systems, each built in a folder of its own as a user would."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import dealias

EXAMPLES = Path(__file__).parent.parent.parent / "deploy/build-systems"

# The rule needs no module from the registry, so Bazel is kept off the network.
BAZEL = (
    'touch WORKSPACE && JAVA_HOME="$BAZEL_PREFIX/lib/jvm" "$BAZEL_PREFIX/bin/bazel" '
    '--batch --output_base="$PWD/../bazel-base" build --noenable_bzlmod '
    "--experimental_repository_disable_download //..."
)
BUILDS = {
    "make": ("make", "."),
    "cmake": ("cmake -B build && cmake --build build", "build"),
    "bazel": (BAZEL, "bazel-bin"),
}


class Project:
    def __init__(self, system, folder, tools):
        self.folder = shutil.copytree(EXAMPLES / system, folder / "project")
        self.command, outputs = BUILDS[system]
        self.outputs, self.tools = self.folder / outputs, tools

    def build(self, model, url, *more_tools):
        shutil.copyfile(model, self.folder / "model.pt2")
        path = os.pathsep.join(map(str, [self.tools, *more_tools, "/usr/bin", "/bin"]))
        environment = os.environ | {"PATH": path, "DEALIAS_URL": url, "MAKEFLAGS": ""}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(self.command, shell=True, cwd=self.folder, env=environment, **options)

    def assert_compiled(self, run):
        assert run.returncode == 0, run.stdout
        with zipfile.ZipFile(self.outputs / "model.opaque.pt2") as archive:
            diagnostics = json.loads(archive.read("example/extra/dealias.json"))
        assert diagnostics["target"] == "opaque"
        assert diagnostics["before"]["writes"] > diagnostics["after"]["writes"] == 0
        expected = self.folder.parent / "expected.pte"
        plan = dealias.compile_file(self.folder / "model.pt2", expected)["plan"]["forward"]
        assert (self.outputs / "model.pte").read_bytes() == expected.read_bytes()
        kernels = ",".join(plan["kernels"])
        assert kernels and (self.outputs / "model.kernels").read_text() == f"{kernels}\n"
        assert "cmake" not in self.command or f"Kernels: {kernels}\n" in run.stdout

    def assert_failed(self, run, message):
        assert run.returncode != 0
        assert message in run.stdout
        for pattern in ("*.pte", "*.kernels", "*.opaque.pt2", "*.partial"):
            assert not list(self.outputs.glob(pattern))


@pytest.fixture(params=BUILDS)
def project(request, tmp_path, installed):
    return Project(request.param, tmp_path, installed)


def test_builds(project, fixtures, where):
    project.assert_compiled(project.build(fixtures / "example.pt2", where))


def test_refusal_fails_the_build_with_the_source_line(project, fixtures, url, binary):
    run = project.build(fixtures / "tied_buffers.pt2", url, binary.parent)
    project.assert_failed(run, "model.py:94: error: ")
    assert "self.whole.add_(x)" in run.stdout
    assert "instead\n" not in run.stdout, "a refusal is no reason to fall back"


def test_falls_back_on_the_binary(project, fixtures, nobody, binary):
    project.assert_compiled(project.build(fixtures / "example.pt2", nobody, binary.parent))


def test_refusal_by_the_fallback_fails_the_build(project, fixtures, nobody, binary):
    run = project.build(fixtures / "tied_buffers.pt2", nobody, binary.parent)
    project.assert_failed(run, "model.py:94: error: ")


def test_fails_with_neither_daemon_nor_binary(project, fixtures, nobody):
    project.assert_failed(project.build(fixtures / "example.pt2", nobody), "start `dealias serve`")
