"""What README.md tells a newcomer to type works: its `sh` and `python` blocks, in their order."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent

# These would run this test again, take minutes, download a model, or change the machine.
# tests/wheel installs the wheel and the git URL.
NOT_RUN = re.compile(
    r"\s*(make (test|lint|fuzz|bench|install|image|wheel)|pip install .*(\.whl|git\+|\[convert)"
    r"|dealias convert |sudo |git clone |cd dealias)"
)
SERVES = re.compile(r"\s*(make run|\S*dealias serve)\b")
AWAIT_DAEMON = "for _ in $(seq 600); do build/dealias health --ready && break; sleep 0.1; done"


def shell_lines(readme):
    python = ""  # a block may use what those before it define
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", readme, re.M | re.S):
        if language == "python":
            python += block
            yield f"python - <<'END_OF_BLOCK'\n{python}END_OF_BLOCK"
            continue
        for line in block.replace("\\\n", " ").splitlines():
            if SERVES.match(line):
                yield f"{line.partition(' #')[0].rstrip(' &')} &\n{AWAIT_DAEMON}"
            elif not NOT_RUN.match(line):
                yield line


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_commands_of_the_readme(tmp_path):
    not_needed = shutil.ignore_patterns(".git", "sanitize", "fuzz-*", "*.ok", "mypy")
    checkout = shutil.copytree(ROOT, tmp_path / "dealias", ignore=not_needed, symlinks=True)
    # `pip install` goes into a new environment, which sees PyTorch.
    venv.create(tmp_path / "python", symlinks=True, with_pip=True)
    (packages,) = tmp_path.glob("python/lib/*/site-packages")
    (packages / "torch.pth").write_text(sysconfig.get_path("purelib"))

    address = f"127.0.0.1:{free_port()}"
    readme = re.sub(r"(127\.0\.0\.1|localhost):8080", address, (ROOT / "README.md").read_text())
    lines = list(shell_lines(readme))
    assert any(line.startswith("make demo") for line in lines)
    environment = os.environ | {
        "PATH": f"{tmp_path}/python/bin:{os.environ['PATH']}",
        "DEALIAS_LISTEN": address,
        "CURL_HOME": str(tmp_path),
        "MAKEFLAGS": "",
        "ARGS": "",
    }
    (tmp_path / ".curlrc").write_text("fail\nnoproxy = 127.0.0.1\n")

    command = ["bash", "-exo", "pipefail", "-c", "\n".join(lines)]
    with subprocess.Popen(command, cwd=checkout, env=environment, start_new_session=True) as shell:
        try:
            assert shell.wait(timeout=600) == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
