"""Ways to measure one server. Times are in seconds, and sizes in bytes."""

import ctypes
import re
import resource
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import loopback

COMPILE = "/v1/compile?verify=false"
LOAD_SECONDS = 1
LOAD_CONNECTIONS = 8


@dataclass
class Timing:
    round_trip: float
    stages: dict


class Load(NamedTuple):
    rate: float
    p99: float
    # The CPU time that each spends on one request.
    loop: float
    workers: float
    client: float


def time_request(connection, path, body):
    start = time.perf_counter()
    response, answer = loopback.exchange(connection, path, body)
    round_trip = time.perf_counter() - start
    assert response.status == 200, answer
    stages = re.findall(r"([\w-]+);dur=([\d.]+)", response.getheader("Server-Timing", ""))
    return Timing(round_trip, {stage: float(duration) / 1000 for stage, duration in stages})


def processor_time(path, server, body, count):
    """The CPU time that all threads of the server spend on one of `count` requests."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(server.process.pid, ctypes.byref(clock)) == 0
    start = time.clock_gettime(clock.value)
    for _ in range(count):
        loopback.fetch(server.address, path, body)
    return (time.clock_gettime(clock.value) - start) / count


def median(timings):
    stages = {
        stage: statistics.median(timing.stages[stage] for timing in timings)
        for stage in timings[0].stages
    }
    return Timing(statistics.median(timing.round_trip for timing in timings), stages)


def take_turns(action, cases, rounds, seconds):
    """The results of `action(*case)` for each case. Turns spread a slow spell over all of them."""
    results, deadline = [], time.monotonic() + seconds
    while len(results) < rounds and (len(results) < 2 or time.monotonic() < deadline):
        results.append([action(*case) for case in cases])
    return list(zip(*results))


def thread_times(server):
    """The CPU time so far of the loop, and of the other threads together."""
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    times = {int(task.name): int((task / "schedstat").read_text().split()[0]) for task in tasks}
    return times.pop(server.process.pid) / 1e9, sum(times.values()) / 1e9


def client_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def load(server, path, body):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(body)
        script = Path(__file__).with_name("post.lua")
        command = ["wrk", "-t1", f"-c{LOAD_CONNECTIONS}", f"-d{LOAD_SECONDS}", "-s", script]
        before = *thread_times(server), client_time()
        report = subprocess.check_output([*command, server.url + path, "--", file.name])
        after = *thread_times(server), client_time()
    count, seconds, p99, failures = map(float, report.split()[-4:])
    assert not failures, report
    return Load(count / seconds, p99, *((end - start) / count for start, end in zip(before, after)))


def peak_memory(binary, warm_up, body):
    """How far one request raises the peak resident memory of a fresh daemon, its body included."""

    def peak_after(request):
        loopback.fetch(server.address, COMPILE, request)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    with loopback.daemon(binary, "--workers", "1") as server:
        idle = peak_after(warm_up)
        return peak_after(body) - idle


def time_process(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start
