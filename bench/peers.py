"""The best plain scripts: the same eigenbasis, one draw for all times, θ and noise, reused buffers
and library eigensolvers. They find eigenpairs and overlaps, and the left vectors if a function is
to read them. They compute no measure."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import eigh, eigvalsh, qr
from scipy.sparse.linalg import LinearOperator, eigsh, svds

from mcflow.solvers.runs import TOLERANCE
from theory import Model
from theory.errors import Floats
from theory.setup.teacher import Randomness

# A solver takes a matrix, the teacher's directions in rows and how many pairs to keep. It returns
# the values, with the largest last, the overlaps, and a function that gives the vectors. For
# singular values it takes Aᵀ, and the left and the right directions, and the vectors are the left.
Solver = Callable[[Floats, Floats, int], tuple[Floats, Floats, Callable[[], Floats]]]


def whole(s: Floats, v: Floats, keep: int):
    values, vectors = np.linalg.eigh(s)
    return values[-keep:], (v @ vectors[:, -keep:]) ** 2, lambda: vectors[:, -keep:]


def subset(s: Floats, v: Floats, keep: int):
    ends = len(s) - keep, len(s) - 1
    values, vectors = eigh(s.T, subset_by_index=ends, overwrite_a=True, check_finite=False)
    return values, (v @ vectors) ** 2, lambda: vectors


def arpack(s: Floats | LinearOperator, v: Floats, keep: int):
    values, vectors = eigsh(s, k=keep, which="LA", v0=v.sum(axis=0), tol=TOLERANCE)
    return values, (v @ vectors) ** 2, lambda: vectors


def _of_gram(solve: Solver, form: Callable, transposed: Floats, teacher: tuple, keep: int):
    """Solves the smaller Gram matrix. The other side's overlaps are (u · A v/σ)²."""
    a, (near, far) = transposed.T, teacher
    if is_tall := len(a) > len(transposed):
        a, near, far = transposed, far, near
    squares, overlaps, vectors = solve(form(a), np.vstack([near, far @ a.T]), keep)
    squares = np.maximum(squares, 1e-300)
    overlaps[len(near) :] /= squares
    values = np.sqrt(squares)
    return values, overlaps, (lambda: a.T @ (vectors() / values)) if is_tall else vectors


def _operator(a: Floats) -> LinearOperator:
    return LinearOperator((len(a),) * 2, lambda x: a @ (x @ a), dtype=float)


def _svd(transposed: Floats, teacher: tuple, keep: int):
    rights, values, lefts = np.linalg.svd(transposed, full_matrices=False)
    overlaps = (lefts[:keep] @ teacher[0].T) ** 2, (teacher[1] @ rights) ** 2
    return values[:keep][::-1], overlaps, lambda: lefts[:keep].T


def _svds(transposed: Floats, teacher: tuple, keep: int):
    # `svds` squares its tolerance before it calls `eigsh`.
    start = teacher[transposed.shape[0] < transposed.shape[1]].sum(axis=0)
    rights, values, lefts = svds(transposed, k=keep, tol=TOLERANCE**0.5, v0=start)
    return values, ((lefts @ teacher[0].T) ** 2, (teacher[1] @ rights) ** 2), lambda: lefts.T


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
    found = {
        f"{name} of AAᵀ": partial(_of_gram, solve, lambda a: a @ a.T)
        for name, solve in found.items()
    }
    if not iterative:
        return found | {"`svd`": _svd}
    return found | {"`eigsh` of an operator": partial(_of_gram, arpack, _operator), "`svds`": _svds}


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
        self, model: Model, n: int, keep: int, grids: tuple[Floats, ...], with_vectors: bool
    ) -> None:
        (noises, times, thetas), self._with_vectors = grids, with_vectors
        self.model, self.n, self.keep, self.thetas = model, n, keep, thetas
        self.stages, self.singular = noises.size * times.size, model.observable == "singular"
        self._noises, self._times = np.reshape(
            np.meshgrid(noises, times, indexing="ij"), (2, -1, 1)
        )
        self._rng, self._rotation = np.random.default_rng(0), model.setup.own_rotation()
        self._law = None if model.setup.law.rotation_invariant else model.noise_law
        self._strengths = np.array(model.strengths)[:, None]
        fixed, self.rows = model.setup.population or model.setup, model.setup.shape(n).rows
        values, sizes, _ = placement = fixed.placement(n)
        self._values, self._samples = np.repeat(values, sizes), round(model.gamma * n)
        self._live = model.spectrum.rank_at(n, model.gamma)
        self._start, self._gamma, self._a, self._sum, self._s, self._heat = np.zeros(
            (6, n, self.rows)
        )
        self._x = np.empty((n, self._samples)) if model.spectrum.drawn else None
        self._spans = np.tile(np.diff(times, prepend=0), noises.size)[:, None]
        self._set_filters(self._values[: self._live])
        randomness = Randomness(
            1, lambda: np.ones((1, n)), lambda *shape: self._frame(*shape)[None]
        )
        self._v = self._given = fixed.taught.directions(placement, randomness)[0]
        self._scatters = fixed.taught.scatters
        self._outputs = None if self.rows == n else self._frame(self.rows, model.rank).T

    def solvers(self) -> dict[str, Solver]:
        return solvers(min(self.n, self.rows), self.keep, self.singular)

    def _set_filters(self, values: Floats) -> None:
        self._f = np.zeros((self.stages, self.n))
        self._f[:, : self._live] = fitted = -np.expm1(-self._times * values**2)
        self._d = (1 - self._f)[..., None] / np.sqrt((1 + self.model.setup.start_symmetry) * self.n)
        self._c = (fitted * self._noises / (values * np.sqrt(self._samples)))[..., None]
        if self.model.temperature:
            rates = np.pad(values**2, (0, self.n - self._live), constant_values=1e-300)
            self._carried = np.exp(-self._spans * rates) * (self._spans != self._times)
            gained = -np.expm1(-2 * self._spans * rates) / rates
            self._fresh = np.sqrt(self.model.temperature * gained / self.n)

    def _frame(self, rows: int, columns: int) -> Floats:
        normals = self._rng.standard_normal((columns, rows)).T
        if columns == 1:
            return normals / np.linalg.norm(normals)
        q, r = qr(normals, mode="economic", overwrite_a=True, check_finite=False)
        q *= np.sign(r.diagonal())
        return q

    def draw(self) -> None:
        n, rng, x, gamma = self.n, self._rng, self._x, self._gamma[: self._live]
        if self.model.setup.start_symmetry:
            np.add(rng.standard_normal(out=self._s), self._s.T, out=self._start)
        else:
            rng.standard_normal(out=self._start)
        if self._law is None:
            rng.standard_normal(out=gamma)
        else:
            z, deviation = _entries(rng, self._law, (self._samples, self.rows))
            z = self._frame(self._samples, self._live).T @ z
            if self.rows == n:
                z = z @ (self._frame(n, n) if self._rotation is None else self._rotation)
            np.divide(z, deviation, out=gamma)
        if self._scatters:
            self._v = self._given = self._frame(n, len(self._v)).T
        if x is None:
            return
        rng.standard_normal(out=x)
        if self.model.setup.population:
            x *= self._values[:, None]
            squares, modes = np.linalg.eigh(x @ x.T)
            squares, self._v = squares[::-1][: self._live], (self._given @ modes)[:, ::-1]
        else:
            gram = x @ x.T if n <= self._samples else x.T @ x
            squares = eigvalsh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
        self._set_filters(np.sqrt(np.abs(squares) / self._samples))

    def form(self, stage: int) -> None:
        """Forms what all θ share at a stage of the latest draw."""
        a, live, v = self._a, self._live, self._v
        np.multiply(self._start, self._d[stage], out=a)
        a[:live] += np.multiply(self._gamma[:live], self._c[stage], out=self._s[:live])
        if self.model.temperature:
            self._heat *= self._carried[stage, :, None]
            self._rng.standard_normal(out=self._s)
            self._heat += np.multiply(self._s, self._fresh[stage, :, None], out=self._s)
            a += self._heat
        w = v * self._f[stage] * self._strengths
        if self.singular:
            self._noise, self._left, self._right = (
                a,
                w.T,
                v if self._outputs is None else self._outputs,
            )
        else:
            self._noise = np.add(a, a.T, out=self._sum)
            self._left, self._right = np.concatenate([v, w]).T, np.concatenate([w, v])

    def solve(self, solver: Solver, theta: float) -> float:
        """Returns the top value at the stage that was formed last."""
        s = np.dot(self._left, theta * self._right, out=self._s)
        s += self._noise
        teacher = (self._right, self._v) if self.singular else self._v
        values, _, vectors = solver(s, teacher, self.keep)
        if self._with_vectors:
            vectors()
        return values[-1]

    def run(self, solver: Solver, realizations: int) -> Floats:
        """Returns the top values over (realization, stage, θ)."""
        tops = np.empty((realizations, self.stages, self.thetas.size))
        for own in tops:
            self.draw()
            for stage in range(self.stages):
                self.form(stage)
                own[stage] = [self.solve(solver, theta) for theta in self.thetas]
        return tops
