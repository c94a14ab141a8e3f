"""Both solvers on hard matrices, against LAPACK."""

from itertools import product

import literal
import numpy as np
import pytest
from helpers import assert_eigenpairs
from numpy.testing import assert_allclose

from mcflow.solvers import queue
from mcflow.solvers.dense import Dense
from mcflow.solvers.eigenproblems import Eigenvalues, LeftVectors
from mcflow.solvers.lanczos import Lanczos
from mcflow.solvers.operators import Columns, Products
from mcflow.weights.forms import Whole


class Spiked(Whole):
    """B + θ Σ v wᵀ, for one matrix."""

    def __init__(self, b, v, w, theta, precision=np.float64):
        left = np.atleast_2d(v)[None]
        super().__init__(b[None], left, left if len(b) == len(b.T) else None)
        self.rank, self.thetas, self.dtype = len(np.atleast_2d(v)), len(theta), np.dtype(precision)
        self.strengths = np.linalg.norm(w) * np.array([theta], float)
        self._partners = np.atleast_2d(w)[None] / np.linalg.norm(w)

    def partners(self, which):
        return self._partners[which]


def solve(s, v, w, theta, keep, precision=np.float64):
    found = queue.solve(Dense(Eigenvalues(), keep), Spiked(s / 2, v, w, [theta], precision))
    return found.values[0], found.sides[0][0, :, 0] ** 2


def rotated(rng, values):
    q = literal.orthonormal(rng, len(values), len(values))
    return q * values @ q.T


def wilkinson(n):
    return (np.diag(abs(np.arange(n) - n // 2)) + np.eye(n, k=1) + np.eye(n, k=-1)) / n


HARD = {
    "repeated": lambda rng, n: rotated(rng, rng.integers(-1, 2, n)),
    "clustered": lambda rng, n: rotated(rng, rng.integers(3, size=n) + 1e-9 * rng.random(n)),
    "graded": lambda rng, n: rotated(rng, 0.3 ** np.arange(n)),
    "close pairs": lambda _, n: wilkinson(n),
    "glued": lambda _, n: np.kron(np.eye(n // 7), wilkinson(7)) + 1e-12,
    "identity": lambda _, n: np.eye(n),
    "diagonal": lambda rng, n: np.diag(rng.random(n)),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_matrices(name):
    rng, n = np.random.default_rng(1), 77
    s = HARD[name](rng, n)
    for v in (np.eye(n)[0], literal.orthonormal(rng, n, 1)[:, 0]):
        for w in (v, rng.random(n) * v):
            for theta, keep in product((0, 0.7), (n, 1, 3)):
                exact = literal.eigenpairs(s / 2 + theta * np.outer(v, w), v)
                assert_eigenpairs(*solve(s, v, w, theta, keep), *exact)


@pytest.mark.parametrize("name", HARD)
def test_hard_matrices_in_single_precision(name):
    rng, n = np.random.default_rng(1), 77
    s, v = HARD[name](rng, n), literal.orthonormal(rng, n, 1)[:, 0]
    exact = np.linalg.eigvalsh(s + 1.4 * np.outer(v, v))[::-1]
    assert abs(solve(s, v, v, 0.7, n, np.float32)[0] - exact).max() <= 1e-5 * abs(exact).max()


@pytest.mark.parametrize("gap", 10.0 ** -np.arange(2, 16))
def test_a_few_values_at_every_distance(gap):
    rng, n = np.random.default_rng(1), 99
    s = rotated(rng, np.r_[1 - gap * np.array([0, 1, 3, 4, 9]), rng.uniform(-1, 0.8, n - 5)])
    v = literal.orthonormal(rng, n, 1)[:, 0]
    for keep in (2, 5):
        assert_eigenpairs(*solve(s, v, v, 0, keep), *literal.eigenpairs(s / 2, v))


def assert_solved(solver, weights, matrices, directions, tolerance):
    found = queue.solve(solver, weights)
    everything, power = np.arange(len(matrices)), 1 + isinstance(solver.eigenproblem, LeftVectors)
    for a, values, overlaps, u in zip(
        matrices,
        found.values,
        found.sides[0] ** 2,
        found.vectors(everything, solver.keep).left,
        strict=True,
    ):
        s = a + a.T if power == 1 else a @ a.T
        exact, vectors = np.linalg.eigh(s)
        for v, own in zip(directions, overlaps.T, strict=True):
            assert_eigenpairs(
                values**power, own, exact[::-1], (v @ vectors[:, ::-1]) ** 2, tolerance
            )
        assert_allclose(
            u @ s, u * values[:, None] ** power, atol=10 * tolerance[0] * abs(exact).max()
        )
        assert_allclose(u @ u.T, np.eye(solver.keep), atol=1e-8)
        assert (u @ directions[0] >= -1e-14).all()


SOLVERS = {
    "dense": (Dense, {}, (1e-12, 1e-10)),
    "products": (Lanczos, {"operator": Products}, (1e-8, 1e-6)),
    "triangles": (Lanczos, {}, (1e-8, 1e-6)),
    "columns": (Lanczos, {"operator": Columns}, (1e-8, 1e-6)),
}
FOR_SUMS = [kind for kind in SOLVERS if kind != "columns"]
PAIRS = [*product(FOR_SUMS, [Eigenvalues]), *product(SOLVERS, [LeftVectors])]
ALSO_HARD = {
    "zero": lambda _, n: np.zeros((n, n)),
    "negative": lambda rng, n: rotated(rng, -1 - rng.random(n)),
    "rank one": lambda rng, n: np.outer(*rng.standard_normal((2, n))),
    "thrice the top": lambda rng, n: rotated(rng, np.r_[2, 2, 2, rng.random(n - 3)]),
    "not symmetric": lambda rng, n: rng.standard_normal((n, n)),
}


@pytest.mark.parametrize(("kind", "observable"), PAIRS)
def test_whole_matrices_with_any_directions(kind, observable):
    rng, n, (solver, options, tolerance) = np.random.default_rng(1), 77, SOLVERS[kind]
    matrices = np.array([make(rng, n) for make in (HARD | ALSO_HARD).values()])
    for count, keep in ((1, 1), (3, 3), (16, n if kind == "dense" else 5)):
        directions = np.vstack([np.eye(n)[:1], rng.standard_normal((count - 1, n)) / n**0.5])
        own = solver(observable(), keep, True, **options)
        weights = Whole(matrices, directions[None], directions[None])
        assert_solved(own, weights, matrices, directions, tolerance)


@pytest.mark.parametrize("rank", [2, 8, 9])
@pytest.mark.parametrize(("kind", "observable"), PAIRS)
def test_spikes_of_higher_rank(kind, observable, rank):
    rng, theta, (solver, options, tolerance) = np.random.default_rng(1), [0, 3, 1e5], SOLVERS[kind]
    for rows, columns in ((9, 9), (50, 50), (30, 70))[: 2 + (observable is LeftVectors)]:
        b, v = rng.standard_normal((rows, columns)), literal.orthonormal(rng, rows, rank).T
        w = rng.standard_normal((rank, columns))
        matrices, own = (
            [b + each * v.T @ w for each in theta],
            solver(observable(), 4, True, **options),
        )
        assert_solved(own, Spiked(b, v, w, theta), matrices, v, tolerance)


@pytest.mark.parametrize("kind", FOR_SUMS)
def test_plain_matrices_need_no_lapack_and_vectors_change_no_bit(kind, monkeypatch):
    rng, (solver, options, tolerance) = np.random.default_rng(1), SOLVERS[kind]
    matrices, v = rng.standard_normal((20, 90, 90)), literal.orthonormal(rng, 90, 1).T
    monkeypatch.setattr(Eigenvalues, "decompose", None)
    weights, keep = Whole(matrices, v[None]), 90 if kind == "dense" else 3
    assert_solved(solver(Eigenvalues(), keep, True, **options), weights, matrices, v, tolerance)
    whole = queue.solve(solver(Eigenvalues(), keep, True, **options), weights)
    waiting = queue.Queue(solver(Eigenvalues(), keep, **options))
    batches = (Whole(matrices[own], v[None]) for own in (slice(7), slice(7, 14), slice(14, 20)))
    results = [found for batch in batches for found in waiting.add(batch)] + waiting.finish()
    apart = [found.sides[0] ** 2 for found in results]
    assert (np.concatenate(apart) == whole.sides[0] ** 2).all()


def test_a_direction_along_the_second_eigenvector_does_not_hide_the_first():
    q = literal.orthonormal(np.random.default_rng(0), 300, 300)
    a = q * np.r_[1 + 1e-6, 1, np.linspace(0.5, 0, 298)] @ q.T
    found = queue.solve(
        Lanczos(Eigenvalues(), 1, operator=Products), Whole(a[None], q.T[None, 1:2])
    )
    assert found.values.item() == pytest.approx(2 + 2e-6, rel=1e-10)
    assert found.sides[0].item() ** 2 < 1e-3


@pytest.mark.parametrize("gap", 10.0 ** -np.arange(5, 16))
def test_eigenvectors_at_every_distance(gap):
    rng, n = np.random.default_rng(1), 60
    a = rotated(rng, np.r_[1 - gap * np.array([0, 1, 3, 4, 9]), rng.uniform(-1, 0.8, n - 5)])[None]
    v = literal.orthonormal(rng, n, 1).T
    assert_solved(Dense(Eigenvalues(), n, True), Whole(a, v[None]), a, v, (1e-12, 1e-10))
