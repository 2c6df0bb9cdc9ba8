"""Servers on loopback, for the tests and benchmarks that need TCP."""

import contextlib
import http.client
import subprocess
from dataclasses import dataclass


@dataclass
class Server:
    process: subprocess.Popen
    address: str

    @property
    def url(self):
        return f"http://{self.address}"


@contextlib.contextmanager
def running(*command):
    """Runs a command that prints `listening on http://ADDRESS` and little more, until SIGTERM."""
    pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipe) as process:
        try:
            complaint, found, address = process.stdout.readline().partition("listening on http://")
            assert found, complaint
            yield Server(process, address.strip())
        finally:
            process.terminate()


def daemon(binary, *flags, listen="127.0.0.1:0"):
    return running(binary, "serve", "--listen", listen, "--log-format", "none", *flags)


def connect(address):
    return contextlib.closing(http.client.HTTPConnection(address, timeout=60))


def exchange(connection, path, body=None):
    """Posts `body`, or gets if there is none. Returns the response and its content."""
    connection.request("GET" if body is None else "POST", path, body)
    response = connection.getresponse()
    return response, response.read()


def fetch(address, path, body=None):
    with connect(address) as connection:
        response, content = exchange(connection, path, body)
    assert response.status == 200, content
    return content
