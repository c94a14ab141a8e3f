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


def online_script(n: int, batch: int, steps: int, thetas: int) -> None:
    """Takes plain steps on fresh samples, with a run for each θ on the same samples."""
    rng, v, rate = np.random.default_rng(0), np.full(n, n**-0.5), 0.3 / n
    runs, values = [np.zeros((n, n), order="F") for _ in range(thetas)], np.repeat([1, 0.1], n // 2)
    for _ in range(0, steps, 100):
        inputs, noises = rng.standard_normal((2, 100, batch, n))
        inputs *= values
        for a, theta in zip(runs, np.linspace(6, 12, thetas), strict=True):
            for x, y in zip(inputs, noises + (inputs @ v)[..., None] * (theta * v), strict=True):
                if batch == 1:
                    residual = blas.dgemv(-1, a, x[0], 1, y[0], overwrite_y=True)
                    blas.dger(rate, residual, x[0], a=a, overwrite_a=True)
                else:
                    residual = blas.dgemm(-1, a, x.T, 1, y.T, overwrite_c=True)
                    blas.dgemm(rate, residual, x.T, 1, a, trans_b=True, overwrite_c=True)


def online() -> None:
    header("online SGD: N", "batch", "θ", "speed")
    for n, (batch, thetas) in product(map(size, (100, 300, 1000)), [(1, 1), (8, 1), (8, 8)]):
        steps = 1000 * max(round(FLOPS / (4000 * n * n * batch)), 1)
        model = Model(step_size=0.3 * min(batch / n, 1), batch_size=batch, online=True)
        job = {"n": n, "theta": np.linspace(6, 12, thetas), "keep": 1, "realizations": 1}
        own = partial(simulate, model, times=np.unique(np.geomspace(1, steps, 12).round()), **job)
        sample = -(-steps // 2000) * 100
        found, theirs = seconds(own, partial(online_script, n, batch, sample, thetas))
        row(n, batch, thetas, median(theirs * steps / sample / found))


def on_stored_samples() -> None:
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


if __name__ == "__main__":
    on_stored_samples()
    online()
