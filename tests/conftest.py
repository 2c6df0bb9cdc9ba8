"""What all tests in Python share: the binary under test, and a daemon."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def binary():
    return Path(os.environ.get("DEALIAS_BINARY", ROOT / "build/dealias")).resolve()


@pytest.fixture(scope="session")
def fixtures():
    return ROOT / "tests/fixtures"


def accepts(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


@pytest.fixture(scope="session")
def serve(binary):
    """`with serve(flags...) as url` runs a daemon on a socket of its own."""

    @contextlib.contextmanager
    def running(*flags):
        with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w") as log:
            url = f"unix:{folder}/socket"
            command = [binary, "serve", "--listen", url, *flags]
            with subprocess.Popen(command, stdout=log, stderr=log) as daemon:
                try:
                    deadline = time.monotonic() + 30
                    while not accepts(f"{folder}/socket"):
                        alive = daemon.poll() is None and time.monotonic() < deadline
                        assert alive, Path(log.name).read_text()
                        time.sleep(0.01)
                    yield url
                finally:
                    daemon.terminate()
            assert daemon.returncode == 0, Path(log.name).read_text()[-4000:]

    return running


@pytest.fixture(scope="session")
def url(serve):
    with serve() as url:
        yield url


@pytest.fixture(autouse=True)
def no_settings_of_the_user(monkeypatch, binary):
    monkeypatch.setenv("DEALIAS_LIBRARY", str(binary.parent / "libdealias.so"))
    for name in ("DEALIAS_URL", "DEALIAS_TOKEN"):
        monkeypatch.delenv(name, raising=False)
