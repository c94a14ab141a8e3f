"""The best plain scripts: the same eigenbasis, one draw for all times, θ and noise, reused buffers
and library eigensolvers. They find eigenpairs and overlaps, and compute no measure."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import eigh, eigvalsh, qr
from scipy.sparse.linalg import LinearOperator, eigsh, svds

from mcflow.solvers.krylov import TOLERANCES
from theory import Model
from theory.errors import Floats
from theory.setup.teacher import Randomness

TOLERANCE = TOLERANCES["float64"][0]

# A solver takes a matrix, the teacher's directions in rows and how many pairs to keep. It returns
# the values, with the largest last, and the overlaps.
Solver = Callable[[Floats, Floats, int], tuple[Floats, Floats]]


def whole(s: Floats, v: Floats, keep: int):
    values, vectors = np.linalg.eigh(s)
    return values[-keep:], (v @ vectors[:, -keep:]) ** 2


def subset(s: Floats, v: Floats, keep: int):
    ends = len(s) - keep, len(s) - 1
    values, vectors = eigh(s.T, subset_by_index=ends, overwrite_a=True, check_finite=False)
    return values, (v @ vectors) ** 2


def arpack(s: Floats | LinearOperator, v: Floats, keep: int):
    values, vectors = eigsh(s, k=keep, which="LA", v0=v.sum(axis=0), tol=TOLERANCE)
    return values, (v @ vectors) ** 2


def _of_gram(solve: Solver, transposed: Floats, v: Floats, keep: int):
    squares, overlaps = solve(transposed.T @ transposed, v, keep)
    return np.sqrt(np.abs(squares)), overlaps


def _of_operator(transposed: Floats, v: Floats, keep: int):
    gram = LinearOperator(transposed.shape, lambda x: (transposed @ x) @ transposed, dtype=float)
    squares, overlaps = arpack(gram, v, keep)
    return np.sqrt(squares), overlaps


def _svds(transposed: Floats, v: Floats, keep: int):
    # `svds` squares its tolerance before it calls `eigsh`.
    options = {"tol": TOLERANCE**0.5, "v0": v.sum(axis=0), "return_singular_vectors": "vh"}
    _, values, rows = svds(transposed, k=keep, **options)
    return values, (v @ rows.T) ** 2


def solvers(n: int, keep: int, singular: bool) -> dict[str, Solver]:
    """Returns by name those that can be the fastest. The others are several times behind."""
    found: dict[str, Solver] = {}
    if n < 200 or keep > n / 20:
        found["`eigh`"] = whole
    if keep < n and (n < 1000 or keep > n / 200):
        found["subset `eigh`"] = subset
    if iterative := keep < n / 4:
        found["`eigsh`"] = arpack
    if not singular:
        return found
    found = {f"{name} of AAᵀ": partial(_of_gram, solve) for name, solve in found.items()}
    return found | ({"`eigsh` of an operator": _of_operator, "`svds`": _svds} if iterative else {})


def _entries(rng: np.random.Generator, law: str, shape: tuple[int, int]) -> tuple[Floats, float]:
    """Returns entries of a noise law, and their standard deviation."""
    match law.split(":"):
        case ["rademacher"]:
            return rng.integers(2, size=shape, dtype=np.int8) - 0.5, 0.5
        case ["uniform"]:
            return rng.uniform(-1, 1, shape), 3**-0.5
        case ["laplace"]:
            return rng.laplace(size=shape), 2**0.5
        case ["student", nu]:
            return rng.standard_t(float(nu), shape), (1 - 2 / float(nu)) ** -0.5
    raise ValueError(f"no script draws the law {law}")


class Script:
    """The flow of a model at size `n`, for each noise, time and θ.

    A stage is a pair of a noise and a time. The script holds Aᵀ, whose rows the filters scale.
    """

    def __init__(
        self, model: Model, n: int, keep: int, noises: Floats, times: Floats, thetas: Floats
    ) -> None:
        self.model, self.n, self.keep, self.thetas = model, n, keep, thetas
        self.stages, self.singular = noises.size * times.size, model.observable == "singular"
        self._noises, self._times = np.reshape(
            np.meshgrid(noises, times, indexing="ij"), (2, -1, 1)
        )
        self._rng, self._rotation = np.random.default_rng(0), model.own_rotation()
        self._law = None if model.law.rotation_invariant else model.noise_law
        self._strengths = np.array(model.strengths)[:, None]
        values, sizes, _, self._samples = model.layout(n)
        self._live = int(sizes[values > 0].sum())
        self._start, self._gamma, self._a, self._sum, self._s = np.empty((5, n, n))
        self._x = np.empty((n, self._samples)) if model.spectrum.drawn else None
        self._set_filters(np.repeat(values, sizes)[: self._live])
        randomness = Randomness(
            1, lambda: np.ones((1, n)), lambda *shape: self._frame(*shape)[None]
        )
        self._v = model.taught.directions(model.placement(n), randomness)[0]
        self._scatters = model.taught.scatters

    def _set_filters(self, values: Floats) -> None:
        self._f = np.zeros((self.stages, self.n))
        self._f[:, : self._live] = fitted = -np.expm1(-self._times * values**2)
        self._d = (1 - self._f)[..., None] / np.sqrt(2 * self.n)
        self._c = (fitted * self._noises / (values * np.sqrt(self._samples)))[..., None]

    def _frame(self, rows: int, columns: int) -> Floats:
        normals = self._rng.standard_normal((columns, rows)).T
        if columns == 1:
            return normals / np.linalg.norm(normals)
        q, r = qr(normals, mode="economic", overwrite_a=True, check_finite=False)
        q *= np.sign(r.diagonal())
        return q

    def draw(self) -> None:
        n, rng, x, gamma = self.n, self._rng, self._x, self._gamma[: self._live]
        np.add(rng.standard_normal(out=self._s), self._s.T, out=self._start)
        if self._law is None:
            rng.standard_normal(out=gamma)
        else:
            z, deviation = _entries(rng, self._law, (self._samples, n))
            left = self._frame(n, n) if self._rotation is None else self._rotation
            np.matmul(self._frame(self._samples, self._live).T @ z, left, out=gamma)
            gamma /= deviation
        if x is not None:
            rng.standard_normal(out=x)
            gram = x @ x.T if n <= self._samples else x.T @ x
            squares = eigvalsh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
            self._set_filters(np.sqrt(np.abs(squares) / self._samples))
        if self._scatters:
            self._v = self._frame(n, len(self._v)).T

    def form(self, stage: int) -> None:
        """Forms what all θ share at a stage of the latest draw."""
        a, live, v = self._a, self._live, self._v
        np.multiply(self._start, self._d[stage], out=a)
        a[:live] += np.multiply(self._gamma[:live], self._c[stage], out=self._s[:live])
        w = v * self._f[stage] * self._strengths
        if self.singular:
            self._noise, self._left, self._right = a, w.T, v
        else:
            self._noise = np.add(a, a.T, out=self._sum)
            self._left, self._right = np.concatenate([v, w]).T, np.concatenate([w, v])

    def solve(self, solver: Solver, theta: float) -> float:
        """Returns the top value at the stage that was formed last."""
        s = np.dot(self._left, theta * self._right, out=self._s)
        s += self._noise
        return solver(s, self._v, self.keep)[0][-1]

    def run(self, solver: Solver, realizations: int) -> Floats:
        """Returns the top values over (realization, stage, θ)."""
        tops = np.empty((realizations, self.stages, self.thetas.size))
        for own in tops:
            self.draw()
            for stage in range(self.stages):
                self.form(stage)
                own[stage] = [self.solve(solver, theta) for theta in self.thetas]
        return tops
