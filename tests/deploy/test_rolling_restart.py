"""Three replicas behind HAProxy are restarted one after another, and no request fails."""

import collections
import contextlib
import os
import re
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import loopback

CLIENTS = 8
REQUESTS_OF_A_CLIENT = 10_000


def reserve_port(stack):
    """The socket never listens, so a replica may bind beside it, but nobody else gets the port."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return "{}:{}".format(*holder.getsockname())


@contextlib.contextmanager
def haproxy(configuration, replicas):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        environment = {f"DEALIAS_REPLICA_{i}": address for i, address in enumerate(replicas, 1)}
        environment["DEALIAS_FRONTEND"] = f"fd@{listener.fileno()}"
        with subprocess.Popen(
            ["haproxy", "-q", "-f", configuration],
            env=os.environ | environment,
            pass_fds=[listener.fileno()],
        ) as process:
            try:
                yield "{}:{}".format(*listener.getsockname())
            finally:
                process.terminate()


def send_until(stop, address, body, expected, keep_alive):
    """Counts the outcomes. It never retries, and a broken connection raises."""
    outcomes = collections.Counter()
    with loopback.connect(address) as connection:
        while outcomes.total() < REQUESTS_OF_A_CLIENT and not stop.wait(0.005):
            response, answer = loopback.exchange(connection, "/v1/compile?output=program", body)
            outcomes["right" if answer == expected else f"status {response.status}"] += 1
            if not keep_alive:
                connection.close()
    return outcomes


def wait_for_traffic(replica):
    deadline = time.monotonic() + 30
    served = rb'route="/v1/compile",status="200"[^}]*} \d{2,}'
    while not re.search(served, loopback.fetch(replica.address, "/metrics")):
        assert time.monotonic() < deadline, f"{replica.address} gets no requests"
        time.sleep(0.05)


def test_no_request_fails(binary, deploy, example, compiled_example):
    # HAProxy cannot replay a body that outgrows its buffer, so only draining can save a request.
    assert len(example) > 16384

    with contextlib.ExitStack() as stack:

        def start(address):
            return stack.enter_context(
                loopback.daemon(binary, "--drain-delay", "2", listen=address)
            )

        addresses = [reserve_port(stack) for _ in range(3)]
        replicas = [start(address) for address in addresses]
        front = stack.enter_context(haproxy(deploy / "haproxy/haproxy.cfg", addresses))
        pool = stack.enter_context(ThreadPoolExecutor(CLIENTS))
        stop = threading.Event()
        stack.callback(stop.set)
        clients = [
            pool.submit(send_until, stop, front, example, compiled_example, keep_alive=i % 2 == 0)
            for i in range(CLIENTS)
        ]

        for replica in replicas:
            wait_for_traffic(replica)
            replica.process.terminate()
            assert replica.process.wait(30) == 0
            wait_for_traffic(start(replica.address))

        stop.set()
        outcomes = sum((client.result() for client in clients), collections.Counter())
    assert set(outcomes) == {"right"}, outcomes
    print(f"{outcomes['right']} requests from {CLIENTS} clients, all answered rightly.")
