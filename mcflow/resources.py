"""Where to compute, and how many workers fit there."""

import os
from pathlib import Path
from typing import Annotated

import psutil
from pydantic import BeforeValidator, Field

from mcflow import notation
from mcflow.study import Whole
from mcflow.validation import Options


class Resources(Options):
    workers: Annotated[Whole, Field(ge=1, le=4096)] | None = None
    memory: Annotated[int, BeforeValidator(notation.byte_size)] | None = None
    scheduler: str | None = None

    def cores(self) -> int:
        from dask.system import cpu_count  # which respects affinity and the cgroup's quota

        return self.workers or min(cpu_count(), int(os.environ.get("SLURM_CPUS_PER_TASK", 4096)))

    def budget(self) -> int:
        """In bytes."""
        return self.memory or min([psutil.virtual_memory().available, *cgroup_memory_limits()])


def cgroup_memory_limits(root: Path = Path("/")) -> list[int]:
    """SLURM sets its limit on an ancestor of the process's cgroup, so all of them are read."""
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
