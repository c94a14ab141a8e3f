"""Large N and single precision, on one core: python bench/large.py"""

from functools import partial

import numpy as np
from timing import header, peak_memory, print_machine, row, seconds, simulate, spread

import mcflow
from theory import Model, Spectrum

POWER_LAW = Model(Spectrum.power_law(1.5))
TIMES = np.geomspace(0.1, 2000, 32)


def eigh(n: int, calls: int):
    matrix = np.random.default_rng(0).standard_normal((n, n))
    matrix += matrix.T
    return lambda: [np.linalg.eigh(matrix)[0] for _ in range(calls)]


def implicit_rows() -> None:
    for job, n, theta, draws, size, calls in (
        ("N = 1000, θ = 0", 1000, 0, 2000, 100, 500),
        ("N = 10¹², θ = 6", 1e12, 6, 50_000, 100, 500),
        ("N = 10⁶, θ = 0", 1e6, 0, 16, 2000, 1),
        ("N = 10⁷, θ = 0", 1e7, 0, 4, 2000, 1),
    ):
        run = partial(simulate, n=n, theta=theta, times=10, realizations=draws, method="implicit")
        ours, peer = seconds(run, eigh(size, calls), repeats=3)
        ratios = ours / draws / (peer / calls)
        row(f"`implicit`, {job}, t = 10: a draw, in `eigh` calls at N = {size}", spread(ratios))


def power_law_rows() -> None:
    for job, n, theta in (
        ("N = 20,000, θ = 0", 20_000, 0),
        ("N = 10⁵, θ = 0", 10**5, 0),
        ("N = 10⁶, θ = 9", 10**6, 9),
    ):
        run = partial(simulate, POWER_LAW, theta=theta, times=10, method="implicit")
        run(n=20, realizations=1)
        ours, peer = seconds(partial(run, n=n, realizations=2), eigh(2000, 2), repeats=2)
        name = f"`implicit`, power law, {job}, t = 10: a draw, in `eigh` calls at N = 2000"
        row(name, spread(ours / peer))


def precision_rows() -> None:
    for method, n in (("dense", 2000), ("lanczos", 4000)):
        job = {"n": n, "times": TIMES, "realizations": 1, "method": method}
        runs = [partial(simulate, **job, precision=each) for each in ("double", "single")]
        runs[1](n=20)
        double, single = seconds(*runs, repeats=3)
        row(
            f"`{method}`, N = {n}, 32 times: speed of single against double",
            spread(double / single),
        )
        exact, rounded = (mcflow.simulate(**job, seed=1, precision=p) for p in ("double", "single"))
        errors = abs(rounded.drop_vars("done") - exact)
        worst = (errors.eigenvalues / abs(exact.eigenvalues).max("index")).max()
        top = errors.overlaps.isel(index=0).max()
        row(
            "the same: worst error of a value over the norm; of the top overlap",
            f"{worst:.1g}; {top:.1g}",
        )


def memory_rows() -> None:
    law = "model=theory.Model(theory.Spectrum.power_law(1.5))"
    for name, method, job in (
        ("`dense`, N = 4000", "dense", "n=4000, times=[1, 9]"),
        ("`lanczos`, N = 50,000, one time", "lanczos", "n=50000, times=10"),
        ("`lanczos`, N = 20,000, 8 times", "lanczos", "n=20000, times='log:1:30:8'"),
        ("`implicit`, N = 10⁶, θ = 0", "implicit", "n=1e6, theta=0, times=10"),
        ("`implicit`, power law, N = 10⁵, θ = 0", "implicit", f"{law}, n=1e5, theta=0, times=10"),
        ("`implicit`, power law, N = 10⁶, θ = 9", "implicit", f"{law}, n=1e6, theta=9, times=10"),
    ):
        call = f"simulate(method='{method}', realizations=1, "
        before, after = peak_memory(f"{call}{job})", f"{call}n=10)")
        row(
            f"{name}: peak GB; of which the interpreter's", f"{after / 1e9:.3g}; {before / 1e9:.2g}"
        )


if __name__ == "__main__":
    print_machine()
    for method in ("dense", "lanczos", "implicit"):
        simulate(n=10, method=method, realizations=1)
    header("job", "measured")
    implicit_rows()
    power_law_rows()
    precision_rows()
    memory_rows()
