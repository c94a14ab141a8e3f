"""The best plain scripts: the same eigenbasis, one draw for all times, and library eigensolvers."""

from functools import cache

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from mcflow.solvers.krylov import TOLERANCES
from theory.errors import Floats


@cache
def _workspace(n: int) -> Floats:
    """Returns four matrices that are kept, since a script would allocate them once for a study."""
    return np.empty((4, n, n))


def draws(n: int, realizations: int):
    rng = np.random.default_rng(0)
    for _ in range(realizations):
        goe = rng.standard_normal((n, n))
        yield (goe + goe.T) / np.sqrt(2 * n), rng.standard_normal((n, n)) / np.sqrt(n)


def noise_parts(n: int, times: Floats, realizations: int):
    """(A_t less its spike, v, w) for the paper's model. The array is reused."""
    singular_values = np.where(np.arange(n) < n / 2, 1, 0.1)
    v, fitted = np.full(n, n**-0.5), -np.expm1(-np.outer(times, singular_values**2))
    a, scratch = _workspace(n)[:2]
    for goe, gamma in draws(n, realizations):
        for f in fitted:
            np.multiply(goe, 1 - f, out=a)
            a += np.multiply(gamma, f / singular_values, out=scratch)
            yield a, v, f * v


def matrices(n: int, thetas: Floats, **job):
    """(S_t, v). The array is reused."""
    noise, s = _workspace(n)[2:]
    for a, v, w in noise_parts(n, **job):
        np.add(a, a.T, out=noise)
        for theta in thetas:
            np.matmul(np.array([v, w]).T, theta * np.array([w, v]), out=s)
            s += noise
            yield s, v


def gram_eigh(theta: float, **job) -> None:
    for a, v, w in noise_parts(**job):
        a += np.outer(theta * v, w)
        whole(a @ a.T, v, len(a))


def several(solve, keep: int, strengths: Floats, n: int, **job) -> None:
    directions = np.linalg.qr(np.random.default_rng(0).standard_normal((n, strengths.size))).Q
    for a, v, w in noise_parts(n, **job):
        a += directions * strengths @ (directions.T * (w / v))
        solve(a + a.T, directions.T, keep)


def whole(s: Floats, v: Floats, keep: int):
    values, vectors = np.linalg.eigh(s)
    return values[-keep:], (v @ vectors[:, -keep:]) ** 2


def subset(s: Floats, v: Floats, keep: int):
    values, vectors = eigh(s.T, subset_by_index=[len(s) - keep, len(s) - 1], check_finite=False)
    return values, (v @ vectors) ** 2


def arpack(s: Floats, v: Floats, keep: int):
    values, vectors = eigsh(
        s, k=keep, which="LA", v0=np.atleast_2d(v).sum(axis=0), tol=TOLERANCES["float64"][0]
    )
    return values, (v @ vectors) ** 2


def solvers(n: int, keep: int) -> dict:
    """Those that can be the fastest. From N = 1000 on, `eigsh` is several times ahead."""
    if keep == n:
        return {"`eigh`": whole}
    direct = {"`eigh`": whole, "subset `eigh`": subset} if n < 1000 else {}
    return direct | {"`eigsh`": arpack}


def only_draw(n: int, realizations: int) -> None:
    for _ in draws(n, realizations):
        pass


def script(solve, keep: int, n: int, thetas: Floats, times: Floats, realizations: int) -> None:
    for s, v in matrices(n, thetas, times=times, realizations=realizations):
        solve(s, v, keep)
