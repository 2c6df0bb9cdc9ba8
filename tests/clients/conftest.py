import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """`install(NAME=VALUE...)` builds the package with these variables set, puts it into an
    environment with nothing else in it, and returns its bin/."""

    def in_new_environment(**variables):
        folder = tmp_path_factory.mktemp("environment")
        litter = shutil.ignore_patterns(".*", "build", "_native", "*.egg-info")
        package = shutil.copytree(ROOT, folder / "checkout", ignore=litter) / "deploy/python"
        venv.create(folder, symlinks=True)
        pip, offline = [sys.executable, "-m", "pip", "-q"], ["--no-index", "--no-build-isolation"]
        environment = os.environ | {"MAKEFLAGS": ""} | variables
        subprocess.run(
            [*pip, "wheel", *offline, "-w", folder, package], check=True, env=environment
        )
        (wheel,) = folder.glob("dealias-*.whl")
        into = ["--python", folder / "bin/python"]
        subprocess.run([*pip, *into, "install", "--no-index", wheel], check=True)
        return folder / "bin"

    return in_new_environment


@pytest.fixture(scope="session")
def installed(install):
    """On a machine without a compiler. Its engine is the one that DEALIAS_LIBRARY names."""
    return install(CC="no-such-compiler")


@pytest.fixture
def nobody(tmp_path_factory):
    """The address of a daemon that is down."""
    return f"unix:{tmp_path_factory.mktemp('down')}/socket"


@pytest.fixture(params=["engine", "daemon"])
def where(request):
    """A value of `url` for each of the two places where the work may be done."""
    return request.getfixturevalue("url") if request.param == "daemon" else ""


@pytest.fixture
def source(fixtures):
    return fixtures / "example.pt2"


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/compiled.pt2"
