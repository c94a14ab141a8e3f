"""Ratios measured in one run, with the contenders taking turns."""

import time
from collections.abc import Callable

import numpy as np
import scipy.linalg  # noqa: F401  so that its BLAS is limited and listed too
from threadpoolctl import threadpool_info, threadpool_limits

from mcflow.provenance import environment


def seconds(*jobs: Callable[[], object], repeats: int = 5) -> np.ndarray:
    """One row a job, one column a repeat, with one BLAS thread."""
    table = np.empty((len(jobs), repeats))
    with threadpool_limits(1):
        for repeat, row in np.ndindex(repeats, len(jobs)):
            start = time.perf_counter()
            jobs[row]()
            table[row, repeat] = time.perf_counter() - start
    return table


def spread(values: np.ndarray) -> str:
    return f"{np.median(values):.3g} ({np.min(values):.3g} to {np.max(values):.3g})"


def print_machine() -> None:
    kernels = sorted({str(library.get("architecture")) for library in threadpool_info()})
    print(*(f"{name} {value}" for name, value in environment().items()), sep=", ")
    print(f"BLAS kernels: {', '.join(kernels)}. Figures are median (least to most).\n")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))
