"""The memory that lowering takes when the weights are large. Prints Markdown.

Usage: large_archives.py DEALIAS [DELEGATE]. It needs 17 GB in $TMPDIR, and no PyTorch.
"""

import concurrent.futures
import json
import random
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import loopback
import synthetic

DEALIAS = sys.argv[1]
DELEGATE = sys.argv[2] if len(sys.argv) > 2 else "none"
CLIENTS = 8

# A child's peak starts at its parent's size, so a small parent measures it.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def write_archive(path, layers, width):
    """A chain of linear layers, no two of which have the same weights."""
    graph = synthetic.Graph()
    weights = [graph.input(width, width) for _ in range(layers)]
    x = graph.input(1, width)
    for weight in weights:
        x = graph.call("linear", graph.tensor(x.sizes), input=x, weight=weight)
    program, config = json.loads(graph.request(x)), {}
    data = random.Random(0).randbytes(4 * width) * width
    with zipfile.ZipFile(path, "w") as archive:
        for i, name in enumerate(weight.name for weight in weights):
            spec = {"parameter": {"arg": {"name": name}, "parameter_name": name}}
            program["graph_module"]["signature"]["input_specs"][i] = spec
            config[name] = {"path_name": name, "tensor_meta": graph.records[name]}
            archive.writestr(f"m/data/weights/{name}", i.to_bytes(4, "little") + data[4:])
        archive.writestr("m/data/weights/model_weights_config.json", json.dumps({"config": config}))
        archive.writestr("m/models/model.json", json.dumps(program))
    return path


def by_command(archive):
    output = archive.with_suffix(".pte")
    command = [DEALIAS, "compile", archive, "-o", output, "--quiet", f"--delegate={DELEGATE}"]
    kilobytes = int(subprocess.check_output([sys.executable, "-S", "-c", PEAK, *command]))
    assert output.stat().st_size > 0.99 * archive.stat().st_size
    output.unlink()
    return f"{kilobytes / 1000:.0f} MB", ""


def post(address, archive):
    with loopback.connect(address) as connection, archive.open("rb") as body:
        connection.timeout, connection.blocksize = 600, 1 << 20
        headers = {"Content-Length": str(archive.stat().st_size)}
        connection.request("POST", f"/v1/compile?format=pte&delegate={DELEGATE}", body, headers)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        size = sum(map(len, iter(lambda: response.read(1 << 20), b"")))
        assert size > 0.99 * archive.stat().st_size


def by_daemon(archive, clients):
    with (
        loopback.daemon(DEALIAS, f"--workers={clients}") as daemon,
        concurrent.futures.ThreadPoolExecutor(clients) as pool,
    ):
        posts = [pool.submit(post, daemon.address, archive) for _ in range(clients)]
        slowest = 0.0
        while concurrent.futures.wait(posts, timeout=0.05).not_done:
            start = time.perf_counter()
            loopback.fetch(daemon.address, "/healthz")
            slowest = max(slowest, time.perf_counter() - start)
        for each in posts:
            each.result()
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return f"{kilobytes / 1000:.0f} MB", f"{slowest * 1000:.0f} ms"


def print_row(name, measure, *arguments):
    start = time.perf_counter()
    peak, health = measure(*arguments)
    print(f"| {name} | {peak} | {time.perf_counter() - start:.1f} s | {health} |", flush=True)


with tempfile.TemporaryDirectory() as folder:
    print("| | peak memory | time | slowest `/healthz` |\n| --- | ---: | ---: | ---: |")
    small = write_archive(Path(folder, "small.pt2"), layers=12, width=2048)
    print_row(f"daemon, {CLIENTS} clients and workers, 201 MB each", by_daemon, small, CLIENTS)
    large = write_archive(Path(folder, "large.pt2"), layers=65, width=4096)
    print_row("`dealias compile`, 4.4 GB", by_command, large)
    print_row("daemon, 4.4 GB", by_daemon, large, 1)
