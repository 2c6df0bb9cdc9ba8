import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent


@pytest.fixture
def run():
    """Runs a command at the top of the checkout, which must succeed. Returns its output."""

    def run(*command, cwd=ROOT):
        # A make that we start must not take the flags of the make that started us.
        environment = os.environ | {"MAKEFLAGS": "--no-print-directory"}
        done = subprocess.run(
            command,
            cwd=cwd,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    return run


@pytest.fixture
def make(run, binary):
    return lambda *arguments: run(
        "make", f"BUILD={os.path.relpath(binary.parent, ROOT)}", *arguments
    )


@pytest.fixture
def deploy():
    return ROOT / "deploy"


@pytest.fixture
def example(fixtures):
    return (fixtures / "example.json").read_bytes()


@pytest.fixture
def compiled_example(binary, example):
    command = [binary, "compile", "-", "--quiet"]
    return subprocess.run(command, input=example, capture_output=True, check=True).stdout
