"""Builds the library and the program with the repository's Makefile, and puts them in the package.

Where they cannot be built, the package is a client of a daemon, and keeps a note of the reason.
"""

# setuptools has no annotations.
# mypy: disable-error-code="import-untyped, misc"

import os
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent.parent.parent
HEADER = ROOT / "passes/driver/dealias.h"
BUILD = os.environ.get("DEALIAS_BUILD", "build")
PARTS = ("libdealias.so", "dealias")
LINES_OF_A_NOTE = 6


def version() -> str:
    found = HEADER.exists() and re.search(r'DEALIAS_VERSION "(.*)"', HEADER.read_text("utf-8"))
    return found[1] if found else "0+unknown"


def build_part(name: str) -> str | None:
    """Returns why it failed."""
    if not HEADER.exists():
        return "it was built apart from the repository, which has the C sources"
    for tool in ("make", *os.environ.get("CC", "cc").split()[:1]):
        if not shutil.which(tool):
            return f"`{tool}` was not found when it was built"
    # `NEED=:` keeps make from installing a system package behind pip's back.
    command = ["make", "-s", f"-j{os.cpu_count()}", f"BUILD={BUILD}", "NEED=:", f"{BUILD}/{name}"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
    lines = [f"\n    {line}" for line in run.stderr.splitlines()[:LINES_OF_A_NOTE]]
    return f"the build failed:{''.join(lines)}" if run.returncode else None


class BuildWithEngine(build_py):
    def run(self) -> None:
        # An editable install runs from the sources, and a folder of an earlier build may be stale.
        package = Path("dealias") if self.editable_mode else Path(self.build_lib, "dealias")
        native = package / "_native"
        shutil.rmtree(native if self.editable_mode else package, ignore_errors=True)
        super().run()
        native.mkdir(parents=True)
        for name in PARTS:
            if reason := build_part(name):
                self.warn(f"installing without {name}: {reason}")
                (native / "missing.txt").write_text(reason, "utf-8")
                break
            shutil.copy(ROOT / BUILD / name, native)


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """The library is loaded with ctypes, so it depends on the platform alone."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    version=version(),
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithEngine, "bdist_wheel": WheelForAnyPython},
)
