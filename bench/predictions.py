"""The theory's cost, in calls of numpy.linalg.eigh at N = 2000: python bench/predictions.py"""

from functools import partial

import numpy as np
from timing import header, print_machine, row, seconds, spread

import theory
from theory import Model, Spectrum


def diagram() -> None:
    theory.phase_diagram(Model(), np.linspace(0, 12, 256), lambda_minus=np.linspace(0.01, 1, 256))


def thresholds(count: int) -> None:
    spectrum = Spectrum.blocks(np.geomspace(0.1, 1, count), np.full(count, 1 / count))
    Model(spectrum).theta_c(np.geomspace(0.1, 2000, 200))


if __name__ == "__main__":
    print_machine()
    matrix = np.random.default_rng(0).standard_normal((2000, 2000))
    jobs = {"a 256 × 256 (θ, λ₋) diagram": diagram} | {
        f"θ_c at 200 times, {count:,} singular values": partial(thresholds, count)
        for count in (1000, 10_000, 100_000)
    }
    peer, *ours = seconds(partial(np.linalg.eigh, matrix + matrix.T), *jobs.values(), repeats=3)
    header("job", "cost in `eigh` calls")
    for name, cost in zip(jobs, ours, strict=True):
        row(name, spread(cost / peer))
