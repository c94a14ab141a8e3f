"""`detect` at N = 500, M = 1000, with 50 times and 99 shifts: python bench/detect.py"""

import time
from functools import partial

import numpy as np
from timing import header, print_machine, row, seconds, spread

import mcflow

N, M, SHIFTS, PEER_SHIFTS = 500, 1000, 99, 3
TIMES = np.geomspace(0.1, 2000, 50)


def plain_numpy(x, y, shifts):
    """The top eigenvalues alone, with one SVD for all shifts and times."""
    courses, values, basis = np.linalg.svd(x / np.sqrt(M), full_matrices=False)
    turned, tops = y @ basis.T / np.sqrt(M), []
    for shift in shifts:
        coupling = np.roll(turned, -shift, axis=0).T @ courses
        for t in TIMES:
            a = coupling * (-np.expm1(-t * values**2) / values)
            tops.append(np.linalg.eigvalsh(a + a.T)[-1])
    return np.array(tops)


def wall_and_cpu(job, on=1):
    start = time.process_time()
    return seconds(job, repeats=1, on=on).item(), time.process_time() - start


if __name__ == "__main__":
    print_machine()
    x, noise = np.random.default_rng(0).standard_normal((2, M, N))
    x[:, N // 2 :] *= 0.1
    y = noise + 3 * x.mean(axis=1, keepdims=True)
    ours = partial(mcflow.detect, x, y, seed=1, times=TIMES, shifts=SHIFTS)
    np.testing.assert_allclose(ours(shifts=19).top, plain_numpy(x, y, [0]), rtol=1e-8)
    ratios = []
    for _ in range(2):
        setup, peer, one = (
            np.array(wall_and_cpu(job))
            for job in (
                partial(plain_numpy, x, y, []),
                partial(plain_numpy, x, y, range(PEER_SHIFTS)),
                partial(ours, workers=1),
            )
        )
        peer = setup + (peer - setup) * (SHIFTS + 1) / PEER_SHIFTS
        two, _ = wall_and_cpu(partial(ours, workers=2), on=2)
        ratios.append((*(peer / one), one[0] / two))
    wall, cpu, cores = np.array(ratios).T
    header("job", "measured")
    row("detect, N = 500: speed against NumPy, on one core", spread(wall))
    row("the same in CPU time", spread(cpu))
    row("two workers against one", spread(cores))
