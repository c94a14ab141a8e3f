"""Set up .venv if need be, then run a job in it. Needs nothing but Python.

python scripts/dev.py demo    the paper's experiment: out/paper.zarr, a table and out/paper.png
python scripts/dev.py test    the tests; further arguments go to pytest
python scripts/dev.py lint    ruff and mypy
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")

# glibc then scribbles on freed memory, so that a kernel which reads any fails its test.
STRICT_MALLOC = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


def call(*arguments: str, **variables: str) -> None:
    command = [str(PROGRAMS / "python"), "-m", *arguments]
    if status := subprocess.call(command, cwd=ROOT, env=os.environ | variables):
        sys.exit(status)


def install(extras: str) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = VENV / f"installed{extras}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {VENV}, which takes a minute or two.", file=sys.stderr)
    if not (VENV / "pyvenv.cfg").exists() or not any(PROGRAMS.glob("pip*")):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    call("pip", "install", "--quiet", "--editable", f".{extras}")
    stamp.write_text(wanted)


def main(job: str = "", *arguments: str) -> None:
    if job not in ("demo", "test", "lint"):
        sys.exit(__doc__)
    install("" if job == "demo" else "[dev]")
    if job == "demo":
        call("mcflow", "run", "out/paper.zarr", *arguments)
        call("mcflow", "compare", "out/paper.zarr")
        call("mcflow", "plot", "out/paper.zarr")
    elif job == "test":
        call("pytest", "--numprocesses=2", *arguments, **STRICT_MALLOC)
    else:
        call("ruff", "check")
        call("ruff", "format", "--check")
        call("mypy")


if __name__ == "__main__":
    main(*sys.argv[1:])
