"""Each way to install, in a new environment outside the checkout, with no daemon."""

import os
import re
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("DEALIAS_", "MAKE", "PYTHONPATH"))
}

# The libraries that every Linux has, as the manylinux standard lists them.
SYSTEM = re.compile(r"(linux-vdso|ld-linux|lib(c|m|z|dl|rt|pthread|gcc_s))[.-]")

# Follows the README's example, whose program it finds by its type.
RUN_THE_FILE = """
import glob
from executorch.runtime import Runtime

(program,) = (each for each in [*globals().values()] if type(each) is torch.export.ExportedProgram)
(file,) = glob.glob("*.pte")
inputs = program.example_inputs[0]
(result,) = Runtime.get().load_program(file).load_method("forward").execute(inputs)
torch.testing.assert_close(result, program.module()(*inputs), rtol=1e-4, atol=1e-4)
"""

EIGHT_THREADS = """
import concurrent.futures, threading

class Step(torch.nn.Module):
    def __init__(self, row):
        super().__init__()
        self.row = row
        self.register_buffer("rows", torch.zeros(8, 3))

    def forward(self, x):
        self.rows[self.row].add_(x)
        return self.rows.t().sum(0)

x, start = torch.ones(3), threading.Barrier(8)
programs = [torch.export.export(Step(row), (x,)) for row in range(8)]

def compile_with_the_others(program):
    start.wait()
    return [dealias.compile(program) for _ in range(5)][-1]

with concurrent.futures.ThreadPoolExecutor(8) as pool:
    for row, result in enumerate(pool.map(compile_with_the_others, programs)):
        assert result.diagnostics["after"]["writes"] == 0
        step = result.program.module()
        for total in (3, 6):
            assert step(x).equal(torch.eye(8)[row] * total)
"""


def run(*command, **options):
    options = {"env": ENVIRONMENT, "stdout": subprocess.PIPE, "text": True} | options
    return subprocess.run(command, check=True, **options).stdout


def install(folder, requirement, **variables):
    venv.create(folder, symlinks=True, with_pip=True)
    run(folder / "bin/pip", "install", "--quiet", requirement, env=ENVIRONMENT | variables)
    (packages,) = folder.glob("lib/python*.*/site-packages")
    assert not [note.read_text() for note in packages.glob("dealias/_native/missing.txt")]
    assert (packages / "dealias/_native/libdealias.so").exists()
    (packages / "pytorch.pth").write_text(sysconfig.get_path("purelib"))
    return folder


@pytest.fixture(scope="session")
def from_wheel(tmp_path_factory, binary):
    (wheel,) = binary.parent.glob("wheel/dealias-*-py3-none-manylinux*.whl")
    return install(tmp_path_factory.mktemp("wheel"), wheel, CC="no-such-compiler")


@pytest.fixture(scope="session")
def from_git(tmp_path_factory):
    """The checkout as it is now, committed anew, since it may be a tarball or have changes."""
    repository = tmp_path_factory.mktemp("repository")
    shutil.copytree(
        ROOT, repository, ignore=shutil.ignore_patterns(".git", "build"), dirs_exist_ok=True
    )
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "-m", "Add"]):
        run(*git, *command)
    url = f"git+file://{repository}#subdirectory=deploy/python"
    return install(tmp_path_factory.mktemp("git"), url, CFLAGS="-O0")


@pytest.fixture(params=["from_wheel", "from_git"])
def environment(request):
    return request.getfixturevalue(request.param)


def test_readme_example_runs_on_executorch_and_threads_compile(environment, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    example = next(block for block in blocks if "dealias.lower(" in block)
    (tmp_path / "example.py").write_text(example + RUN_THE_FILE + EIGHT_THREADS)
    assert ".pte: " in run(environment / "bin/python", "example.py", cwd=tmp_path)


def test_commands_serve_and_compile(environment, fixtures, tmp_path):
    program, client = environment / "bin/dealias", environment / "bin/dealias-client"
    source, url = fixtures / "example.pt2", f"unix:{tmp_path}/socket"
    run(program, "compile", source, "-o", tmp_path / "command.pte")
    run(client, source, "-o", tmp_path / "engine.pte")
    serve = [program, "serve", "--listen", url]
    with subprocess.Popen(serve, env=ENVIRONMENT, stdout=subprocess.PIPE) as daemon:
        try:
            assert b"listening" in daemon.stdout.readline()
            run(client, source, "-o", tmp_path / "daemon.pte", "--url", url)
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
    files = [file.read_bytes() for file in tmp_path.glob("*.pte")]
    assert files == [files[0]] * 3 and files[0][4:8] == b"ET12"


def test_wheel_needs_no_library_of_this_machine(from_wheel):
    parts = list(from_wheel.glob("lib/python*.*/site-packages/dealias/_native/*"))
    assert sorted(part.name for part in parts) == ["dealias", "libdealias.so"]
    for part in parts:
        needed = [line.strip() for line in run("ldd", part).splitlines()]
        foreign = [line for line in needed if str(from_wheel) not in line]
        assert len(foreign) < len(needed)
        assert all(SYSTEM.match(Path(line.split()[0]).name) for line in foreign), foreign
