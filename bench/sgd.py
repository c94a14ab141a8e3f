"""SGD as a share of `dgemm`'s rate, at 4KN flops a sample, on one core: python bench/sgd.py"""

from functools import partial
from itertools import product

import numpy as np
from scipy.linalg import blas
from timing import header, median, row, seconds, simulate, size

from theory import Model

FLOPS = size(5e10, tiny=1e6)  # of one run


def ours(n: int, batch: int, steps: int, thetas: int = 1, precision: str = "double") -> None:
    """Runs a whole realization, with its draws and its top eigenpair at 12 times."""
    model = Model(gamma=2, step_size=0.3 * min(batch / n, 1), batch_size=batch)
    times, theta = np.unique(np.geomspace(1, steps, 12).round()), np.linspace(6, 12, thetas)
    simulate(model, n=n, theta=theta, times=times, keep=1, realizations=1, precision=precision)


def script(x: np.ndarray, y: np.ndarray, batch: int, steps: int) -> None:
    """Takes plain steps with BLAS in place. It draws nothing, and finds no eigenpair."""
    (samples, n), rng = x.shape, np.random.default_rng(0)
    a, rate = np.zeros((n, n), order="F"), 0.1 / n**2
    for own in rng.integers(samples, size=(steps, batch)):
        if batch == 1:
            residual = blas.dgemv(-1, a, x[own[0]], 1, y[own[0]])
            blas.dger(rate, residual, x[own[0]], a=a, overwrite_a=True)
        else:
            residual = blas.dgemm(-1, a, inputs := x[own].T, 1, y[own].T, overwrite_c=True)
            blas.dgemm(rate, residual, inputs, 1, a, trans_b=True, overwrite_c=True)


if __name__ == "__main__":
    header(
        "N",
        "batch",
        "share of `dgemm`'s rate",
        "the script's share",
        "8 θ against one",
        "single against double",
    )
    square = np.asfortranarray(np.random.default_rng(0).random((size(2000),) * 2))
    gemm = partial(blas.dgemm, 1, square, square, 0, square.copy("F"), overwrite_c=True)
    for n, batch in product(map(size, (300, 1000)), map(size, (1, 8, 64))):
        flops = FLOPS * (n / 300) ** 1.5
        steps, data = max(round(flops / (4 * n * n * batch)), 30), np.ones((2, 2 * n, n))
        runs = [partial(ours, n, batch, steps, thetas) for thetas in (1, 8)]
        runs.append(partial(ours, n, batch, steps, 1, "single"))
        unit, one, eight, single, theirs = seconds(
            gemm, *runs, partial(script, *data, batch, steps // 30)
        )
        each = unit * (4 * n * n * batch) / (2 * len(square) ** 3)
        shares = each * steps / one, each * (steps // 30) / theirs
        ratios = median(eight / one, 3), median(one / single)
        row(n, batch, *(f"{np.median(share):.0%}" for share in shares), *ratios)
