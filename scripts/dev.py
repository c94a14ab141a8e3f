"""Set up .venv if need be, then run a job in it. Needs nothing but Python.

python scripts/dev.py demo      the paper's experiment: out/paper.zarr, a table and out/paper.png
python scripts/dev.py test      the tests; further arguments go to pytest
python scripts/dev.py lowest    the same in .venv-lowest, on the lowest versions that we declare
python scripts/dev.py builds    the kernels' tests with bounds checked, and built for a generic CPU
python scripts/dev.py lint      ruff, mypy, and the directions of imports
"""

import hashlib
import os
import subprocess
import sys
import tomllib
import venv
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = ROOT / "pyproject.toml"

# glibc then scribbles on freed memory, so that a kernel which reads any fails its test.
STRICT_MALLOC = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
KERNEL_TESTS = ("tests/of_mcflow/kernels/test_kernels.py", "tests/of_mcflow/solvers")


@dataclass(frozen=True)
class Venv:
    folder: Path

    @property
    def programs(self) -> Path:
        return self.folder / ("Scripts" if os.name == "nt" else "bin")

    def call(self, *arguments: str, **variables: str) -> None:
        self.run("python", "-m", *arguments, **variables)

    def run(self, program: str, *arguments: str, **variables: str) -> None:
        command = [str(self.programs / program), *arguments]
        if status := subprocess.call(command, cwd=ROOT, env=os.environ | variables):
            sys.exit(status)

    def install(self, extras: str, *pins: str) -> None:
        wanted = hashlib.sha256(PROJECT.read_bytes() + bytes(ROOT)).hexdigest()
        stamp = self.folder / f"installed{extras}"
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"Installing into {self.folder}, which takes a minute or two.", file=sys.stderr)
        if not (self.folder / "pyvenv.cfg").exists() or not any(self.programs.glob("pip*")):
            venv.create(self.folder, with_pip=True, symlinks=os.name != "nt")
        self.call("pip", "install", "--quiet", "--editable", f".{extras}", *pins)
        stamp.write_text(wanted)


def lowest_versions() -> list[str]:
    """`numba>=0.68,<0.70` becomes `numba==0.68,<0.70`, for the optional libraries too."""
    project = tomllib.loads(PROJECT.read_text(encoding="utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    return [line.replace(">=", "==") for group in groups for line in group if ">=" in line]


def main(job: str = "", *arguments: str) -> None:
    if job not in ("demo", "test", "lowest", "builds", "lint"):
        sys.exit(__doc__)
    if job == "lowest":
        python = Venv(ROOT / ".venv-lowest")
        python.install("[dev]", *lowest_versions())
    else:
        python = Venv(ROOT / ".venv")
        python.install("" if job == "demo" else "[dev]")
    if job == "demo":
        python.call("mcflow", "run", "out/paper.zarr", *arguments)
        python.call("mcflow", "compare", "out/paper.zarr")
        python.call("mcflow", "plot", "out/paper.zarr")
    elif job == "builds":
        for setting in ({"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_CPU_NAME": "generic"}):
            python.call("pytest", *KERNEL_TESTS, *arguments, **setting)
    elif job == "lint":
        python.call("ruff", "check")
        python.call("ruff", "format", "--check")
        python.call("mypy")
        python.run("lint-imports", "--no-cache")
    else:
        # The tests read and write files with Greek letters, and Windows would take them for cp1252.
        python.call("pytest", "--numprocesses=2", *arguments, PYTHONUTF8="1", **STRICT_MALLOC)


if __name__ == "__main__":
    main(*sys.argv[1:])
