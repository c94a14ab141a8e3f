"""Where to compute, and how many workers fit there."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from mcflow import notation
from mcflow.options import Option, parse_options, table, within
from theory import InputError

INTERPRETER_BYTES = 300 * 10**6  # memory that Python, libraries and kernels take in each worker
# Stacks, malloc's arenas and BLAS's buffers reserve address space but use little memory, so they
# count only against `ulimit`. `_RESERVED_BYTES` allows for the compiler and the store's threads.
_RESERVED_BYTES = 600 * 2**20
_RESERVED_BYTES_A_THREAD = 150 * 2**20


def _scheduler(value: Any) -> Any:
    if not isinstance(value, str | os.PathLike) and not hasattr(value, "submit"):
        raise ValueError("it must be threads, processes, an address, a scheduler file or a Client")
    return value


RESOURCE_OPTIONS = table(
    Option(
        "workers",
        within(notation.whole, 1, 4096),
        "COUNT",
        "Local threads or processes.  [default: the cores this process may use]",
    ),
    Option(
        "memory",
        notation.byte_size,
        "SIZE",
        "Budget, like 8GB.  [default: what this process may use]",
    ),
    Option(
        "scheduler",
        _scheduler,
        "WHERE",
        "threads, processes, or a Dask cluster's address or scheduler file.  "
        "[default: threads, or processes for a long run on many workers]",
    ),
    Option(
        "max_time",
        notation.duration,
        "TIME",
        "Stop after this long, like 45m, 11:30:00 or 1-12, with status 3.",
    ),
)


def split_resources(given: Mapping[str, Any]) -> tuple[dict[str, Any], "Resources"]:
    """Splits the options, and returns (the study's options, this run's `Resources`)."""
    own = {name: value for name, value in given.items() if name in RESOURCE_OPTIONS}
    others = {name: value for name, value in given.items() if name not in own}
    return others, Resources(**parse_options(RESOURCE_OPTIONS, own))


@dataclass(frozen=True)
class Resources:
    workers: int | None = None
    memory: int | None = None
    scheduler: Any = None
    max_time: float | None = None

    def cores(self) -> int:
        from dask.system import cpu_count  # this respects CPU affinity and the cgroup's quota

        granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
        # Under a ulimit, start only as many threads as fit in half of the remaining address space.
        fit = (max(left // (2 * _RESERVED_BYTES_A_THREAD), 1) for left in _left_by_ulimit())
        return self.workers or min(cpu_count(), int(granted or 4096), *fit)

    def budget(self) -> int:
        """Returns the bytes of memory that the run may use."""
        limits = [*cgroup_memory_limits(), *_slurm_memory_limits()]
        used = psutil.Process().memory_info().rss
        left = [psutil.virtual_memory().available, *(limit - used for limit in limits)]
        left += [space - self.cores() * _RESERVED_BYTES_A_THREAD for space in _left_by_ulimit()]
        return self.memory or min(left)


def require_memory(need: int, budget: int, subject: str, advice: str = "") -> None:
    if need > budget:
        raise InputError(
            f"{subject} needs {notation.format_bytes(need)} of memory, but "
            f"{notation.format_bytes(max(budget, 0))} is available{advice}"
        )


def _left_by_ulimit() -> list[int]:
    """Returns the bytes left under `ulimit -v` and `ulimit -d`, for each that is in force."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return []
    process = psutil.Process()
    used = process.memory_info()
    return [
        limit - taken - _RESERVED_BYTES
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data))
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY
    ]


def _slurm_memory_limits() -> list[int]:
    """Returns SLURM's memory limits in bytes, which some sites enforce without a cgroup."""
    node, each, cpus = (
        int(os.environ.get(f"SLURM_{name}", 0))
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return [2**20 * limit for limit in (node, each * cpus) if limit]


def cgroup_memory_limits(root: Path = Path("/")) -> list[int]:
    """Returns the memory limits on this process's cgroups and their ancestors, which SLURM uses."""
    membership = root / "proc/self/cgroup"
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            file = root / "sys/fs/cgroup" / controllers / folder / name
            if file.exists() and (text := file.read_text().strip()).isdigit():
                limits.append(int(text))
    return limits
