"""Small requests beside long lowerings. Prints Markdown. Usage: fairness.py DEALIAS."""

import concurrent.futures
import io
import os
import statistics
import sys
import threading
import time
import zipfile
from pathlib import Path

import loopback
import synthetic

DEALIAS = sys.argv[1]
EXAMPLE = (Path(__file__).parent.parent / "fixtures/example.json").read_bytes()
WORKERS = 2
LONG_CLIENTS = 2 * WORKERS
LONG_NODES = 120_000
SECONDS = 8
PAUSE = 0.005  # between two small requests


def long_program():
    graph = synthetic.Graph()
    x = graph.input(4, 4)
    for i in range(LONG_NODES):
        x = graph.compute(("softmax.int", "cumsum")[i % 2], x, dim=1)
    return graph.request(x)


def archive_of(program, method):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        archive.writestr("m/models/model.json", program)
    return buffer.getvalue()


def post_until(stop, address, path, body, pause=0.0):
    """The time of each request. The one in progress at the stop is finished."""
    times = []
    with loopback.connect(address) as connection:
        while not times or not stop.wait(pause):
            start = time.perf_counter()
            response, content = loopback.exchange(connection, path, body)
            assert response.status == 200, content
            times.append(time.perf_counter() - start)
    return times


def metrics_of(address):
    lines = loopback.fetch(address, "/metrics").decode().splitlines()
    samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name.removeprefix("dealias_"): float(value) for name, value in samples}


def measure(archive):
    stop = threading.Event()
    with (
        loopback.daemon(DEALIAS, f"--workers={WORKERS}") as daemon,
        concurrent.futures.ThreadPoolExecutor(LONG_CLIENTS + 1) as pool,
    ):
        lowering = stop, daemon.address, "/v1/compile?format=pte", archive
        clients = [pool.submit(post_until, *lowering) for _ in range(LONG_CLIENTS * bool(archive))]
        graphs = pool.submit(post_until, stop, daemon.address, "/v1/compile", EXAMPLE, PAUSE)
        time.sleep(SECONDS if archive else 2)
        stop.set()
        small = graphs.result()
        long = [seconds for client in clients for seconds in client.result()]
        metrics = metrics_of(daemon.address)
    percentiles = statistics.quantiles(small, n=100, method="inclusive")
    quick = metrics['short_job_duration_seconds_bucket{le="0.1"}']
    return {
        "upload of a long job": f"{len(archive) / 1e6:.1f} MB" if long else "",
        "small requests": f"{len(small):,}",
        "their median": f"{percentiles[49] * 1000:.1f} ms",
        "**their p99**": f"**{percentiles[98] * 1000:.1f} ms**",
        "the slowest": f"{max(small) * 1000:.1f} ms",
        "long jobs, all finished": str(len(long)),
        "their median and slowest, with the wait": (
            f"{statistics.median(long):.1f} s, {max(long):.1f} s" if long else ""
        ),
        "`short_job_duration_seconds` within 0.1": (
            f"{quick / metrics['short_job_duration_seconds_count']:.1%}"
        ),
        "`long_job_duration_seconds_count`": f"{metrics['long_job_duration_seconds_count']:.0f}",
        "`express_overruns_total`": f"{metrics['express_overruns_total']:.0f}",
    }


def main():
    print("\n## Small requests beside long jobs\n")
    print(
        f"{WORKERS} workers on {len(os.sched_getaffinity(0))} cores, with a load average of "
        f"{os.getloadavg()[0]:.1f} at the start.\n"
    )
    program = long_program()
    columns = {
        "alone": measure(b""),
        "beside large uploads": measure(archive_of(program, zipfile.ZIP_STORED)),
        "beside small uploads": measure(archive_of(program, zipfile.ZIP_DEFLATED)),
    }
    rows = [[name, *(column[name] for column in columns.values())] for name in columns["alone"]]
    for row in (["", *columns], ["---", *["---:"] * len(columns)], *rows):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
