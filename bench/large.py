"""The Lanczos and implicit methods, on one core: python bench/large.py"""

from functools import partial

import numpy as np
import peers
from timing import header, peak_memory, print_machine, row, seconds, simulate, spread

TIMES = np.geomspace(0.1, 2000, 32)


def eigh(n: int, calls: int):
    matrix = np.random.default_rng(0).standard_normal((n, n))
    matrix += matrix.T
    return lambda: [np.linalg.eigh(matrix)[0] for _ in range(calls)]


def implicit(n: float, theta: float, draws: int):
    return partial(simulate, n=n, theta=theta, times=10, realizations=draws, method="implicit")


def memory(method: str, job: str) -> tuple[int, int]:
    call = f"simulate(method='{method}', realizations=1, "
    return peak_memory(f"{call}{job})", f"{call}n=10)")


def lanczos_rows() -> None:
    ours, peer = seconds(
        partial(simulate, n=4000, times=TIMES, realizations=1, method="lanczos"),
        partial(peers.scipy_eigsh, n=4000, thetas=[6], times=TIMES, realizations=1),
        repeats=2,
    )
    row("`lanczos`, N = 4000, 32 times: speed against `eigsh`", spread(peer / ours), 4)
    _, peak = memory("lanczos", "n=20000, times='log:0.1:2000:8'")
    row("`lanczos`, N = 20,000, 8 times: peak memory in GB", f"{peak / 1e9:.3g}", "< 8")


def implicit_rows() -> None:
    million, peer = seconds(implicit(1e6, 0, 16), eigh(2000, 1), repeats=3)
    edge = "`implicit`, N = 10⁶, θ = 0, t = 10"
    row(f"{edge}: a draw, in `eigh` calls at N = 2000", spread(million / 16 / peer), "< 0.5")
    before, after = memory("implicit", "n=1e6, theta=0, times=10")
    row("the same: MB above the interpreter's", f"{(after - before) / 1e6:.0f}", "< 200")
    (larger,) = seconds(implicit(1e7, 0, 8), repeats=3)
    row("the same at N = 10⁷: a draw, in draws at 10⁶", spread(2 * larger / million), "≤ 15")
    ours, peer = seconds(implicit(1e12, 6, 1000), eigh(100, 1000), repeats=3)
    row(
        "`implicit`, N = 10¹², θ = 6: a draw, in `eigh` calls at N = 100",
        spread(ours / peer),
        "< 1",
    )


if __name__ == "__main__":
    print_machine()
    for method in ("lanczos", "implicit"):
        simulate(n=10, method=method, realizations=1)
    header("job", "measured", "target")
    implicit_rows()
    lanczos_rows()
