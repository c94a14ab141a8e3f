"""The theory's cost, in calls of numpy.linalg.eigh at N = 2000: python bench/predictions.py"""

from functools import partial

import numpy as np
from timing import header, median, row, seconds, size

import theory
from theory import Model, Spectrum


def diagram() -> None:
    theory.phase_diagram(Model(), np.linspace(0, 12, 256), lambda_minus=np.linspace(0.01, 1, 256))


def thresholds(count: int) -> None:
    spectrum = Spectrum.blocks(np.geomspace(0.1, 1, count), np.full(count, 1 / count))
    Model(spectrum).theta_c(np.geomspace(0.1, 2000, 200))


if __name__ == "__main__":
    matrix = np.random.default_rng(0).standard_normal((size(2000),) * 2)
    jobs = {"a 256 × 256 (θ, λ₋) diagram": diagram} | {
        f"θ_c at 200 times, {count:,} singular values": partial(thresholds, size(count))
        for count in (1000, 10_000, 100_000)
    }
    peer, *ours = seconds(partial(np.linalg.eigh, matrix + matrix.T), *jobs.values())
    header("job", "cost in `eigh` calls at N = 2000")
    for name, cost in zip(jobs, ours, strict=True):
        row(name, median(cost / peer))
