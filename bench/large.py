"""Large N and single precision, on one core: python bench/large.py"""

from functools import partial

import numpy as np
from timing import FLAGS, header, held_to_avx2, median, peak_memory, row, seconds, simulate, size

import mcflow
from theory import Model, Spectrum

POWER_LAW = Model(Spectrum.power_law(1.5))
TIMES = np.geomspace(0.1, 2000, 32)


def eigh(n: int, calls: int):
    matrix = np.random.default_rng(0).standard_normal((n, n))
    matrix += matrix.T
    return lambda: [np.linalg.eigh(matrix)[0] for _ in range(calls)]


def implicit_rows() -> None:
    jobs = [
        ("N = 1000, θ = 0", None, 1000, 0, 1000, 100),
        ("N = 10¹², θ = 6", None, 1e12, 6, 25_000, 100),
        ("N = 10⁶, θ = 0", None, 1e6, 0, 8, 2000),
        ("N = 10⁷, θ = 0", None, 1e7, 0, 2, 2000),
        ("power law 1.5, N = 20,000, θ = 0", POWER_LAW, 20_000, 0, 1, 2000),
        *[("power law 1.5, N = 10⁵, θ = 0", POWER_LAW, 1e5, 0, 1, 2000)] * FLAGS.slow,
        ("power law 1.5, N = 10⁶, θ = 9", POWER_LAW, 1e6, 9, 2, 2000),
    ]
    draw = partial(simulate, times=10, method="implicit")
    runs = [
        partial(draw, model, n=size(n), theta=theta, realizations=size(draws))
        for _, model, n, theta, draws, _ in jobs
    ]
    small, large, *ours = seconds(eigh(100, 500), eigh(size(2000), 1), *runs)
    call = {100: small / 500, 2000: large}
    header("a draw of `implicit`", "in `eigh` calls", "at N")
    for (name, *_, draws, against), cost in zip(jobs, ours, strict=True):
        row(name, median(cost / draws / call[against]), against)


def gain_of_single(job: dict) -> str:
    double, single = seconds(*(partial(simulate, **job, precision=p) for p in ("double", "single")))
    return median(double / single)


def precision_rows() -> None:
    header(
        "single precision, 32 times",
        "speed against double",
        "the same, AVX2",
        "worst error of a value, over the norm",
        "of the top overlap",
    )
    for method, n in (("dense", 2000), ("lanczos", 4000)):
        job = {"n": size(n), "times": TIMES, "realizations": 1, "method": method}
        gains = gain_of_single(job), held_to_avx2(gain_of_single, job)
        exact, rounded = (mcflow.simulate(**job, seed=1, precision=p) for p in ("double", "single"))
        errors = abs(rounded.drop_vars("done") - exact)
        worst = (errors.eigenvalues / abs(exact.eigenvalues).max("index")).max()
        top = errors.overlaps.isel(index=0).max()
        row(
            f"`{method}`, N = {n}", *gains, *(f"{x:.0e}".replace("e-0", "e-") for x in (worst, top))
        )


def memory_rows() -> None:
    peaks = {}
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
        peaks[name] = peak_memory(f"{call}{job})", f"{call}n=10)")
    interpreter = np.median([before for before, _ in peaks.values()])
    header("job", f"peak GB, of which {interpreter / 1e9:.2g} is the interpreter's")
    for name, (_, peak) in peaks.items():
        row(name, f"{peak / 1e9:.3g}")


if __name__ == "__main__":
    implicit_rows()
    precision_rows()
    if FLAGS.memory:
        memory_rows()
