"""`detect` at N = 500, M = 1000, with 50 times and 99 shifts: python bench/detect.py"""

from functools import partial

import numpy as np
from timing import header, median, row, seconds, size

import mcflow

N, M, SHIFTS, PEER_SHIFTS = size(500), 1000, 99, 3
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


if __name__ == "__main__":
    x, noise = np.random.default_rng(0).standard_normal((2, M, N))
    x[:, N // 2 :] *= 0.1
    y = noise + 3 * x.mean(axis=1, keepdims=True)
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)  # as `detect` would
    ours = partial(mcflow.detect, x, y, seed=1, times=TIMES, shifts=SHIFTS)
    np.testing.assert_allclose(ours(shifts=19).top, plain_numpy(x, y, [0]), rtol=1e-8)
    setup, peer, one, two = seconds(
        partial(plain_numpy, x, y, []),
        partial(plain_numpy, x, y, range(PEER_SHIFTS)),
        partial(ours, workers=1),
        partial(ours, workers=2),
        on=(1, 1, 1, 2),
    )
    peer = setup + (peer - setup) * (2 * SHIFTS + 1) / PEER_SHIFTS  # the flips cost as much
    header("job", "speed", "against")
    row("`detect`, N = 500, M = 1000, 50 times, 99 shifts", median(peer / one), "`eigvalsh`")
    row("the same on two workers", median(one / two), "one worker")
