import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent.parent / "deploy/python"


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """`install(requirement)` makes an environment with nothing else in it, and returns its bin/."""

    def in_new_environment(requirement):
        folder = tmp_path_factory.mktemp("environment")
        venv.create(folder, symlinks=True)
        pip, offline = [sys.executable, "-m", "pip", "-q"], ["--no-index", "--no-build-isolation"]
        subprocess.run([*pip, "wheel", *offline, "-w", folder, requirement], check=True)
        (wheel,) = folder.glob("dealias-*-py3-none-any.whl")
        into = ["--python", folder / "bin/python"]
        subprocess.run([*pip, *into, "install", "--no-index", wheel], check=True)
        return folder / "bin"

    return in_new_environment


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A copy of the package's part of the repository, for pip to litter."""
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(PACKAGE, folder / "deploy/python")
    return folder


@pytest.fixture(scope="session")
def installed(install, checkout):
    return install(checkout / "deploy/python")


@pytest.fixture
def nobody(tmp_path_factory):
    """The address of a daemon that is down."""
    return f"unix:{tmp_path_factory.mktemp('down')}/socket"
