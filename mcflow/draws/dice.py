"""Products with the initial weights W and the noise Γ, without drawing either matrix whole.

The method is Lu's Householder Dice (arXiv:2101.07464).

The laws of W and Γ are invariant under rotations. So the product with a new direction is a fresh
normal vector, corrected to agree with the earlier products. A "die" stands for one such matrix. It
keeps the orthonormal directions used so far in Q, and the normal vector of each direction in G.
G is rounded to single precision, which halves its memory traffic. The products still agree with one
fixed matrix to double precision.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from mcflow.batching import Team
from mcflow.draws.stream import Streams
from mcflow.kernels.layout import aligned, padded
from mcflow.kernels.vectors.passes import PART, add, dots
from theory.errors import Floats

_ROUNDING = 1e-14
# The latest directions in Q overlap most with a new vector, so this many are projected out first.
_RECENT = 4


class Passes:
    """Dot products and weighted sums of rows of length `n`, split among the team's threads."""

    def __init__(self, n: int, team: Team) -> None:
        self.n, self.size, self._each = n, padded(n, float), team.map
        self._parts = -(-self.size // PART)
        ends = np.unique(np.linspace(0, self._parts, team.size + 1).astype(int)).tolist()
        self._ranges = ends[:-1], ends[1:]

    def dots(self, rows: Floats, first: Floats, second: Floats) -> Floats:
        out = np.empty((self._parts, 2, len(rows)))
        list(self._each(partial(dots, rows, first, second, out), *self._ranges))
        return out.sum(axis=0)

    def add(self, rows: Floats, *pairs: tuple[Floats, Floats]) -> None:
        """Adds `weights @ rows` to `vector` in place, for one or two (vector, weights) pairs."""
        weights = np.zeros((2, len(rows)))
        weights[: len(pairs)] = [own for _, own in pairs]
        part = partial(add, rows, weights, pairs[0][0], pairs[-1][0])
        list(self._each(part, *self._ranges))


def _summed(matrix: Floats, vector: Floats) -> Floats:
    """Returns matrix @ vector without BLAS, whose rounding could depend on the matrix's strides."""
    return (matrix * vector).sum(axis=1)


class _Split(NamedTuple):
    """A vector x in parts: x = Q · known + rest, and rest = Q · along + length · e.

    Q holds the directions so far. e is a new unit vector orthogonal to Q, unless `length` is 0.
    """

    known: Floats
    rest: Floats
    along: Floats
    length: float
    # This is Qᵀ times the fresh normal vector `_Die._other`. One pass over Q gives it and `along`.
    others: Floats

    @property
    def weights(self) -> Floats:
        """The coordinates of x along Q, and then along the new direction e if there is one."""
        old = self.known + self.along
        return np.append(old, self.length) if self.length else old


class _Die:
    """A random matrix that is drawn as it is multiplied. Each subclass is one kind of matrix."""

    def __init__(self, passes: Passes, images: Passes, room: int) -> None:
        self._passes, self._images, self._count = passes, images, 0
        self._q, self._g = aligned(0, passes.size), aligned(0, images.size, precision=np.float32)
        self._other = aligned(passes.size)
        self._make_room(room)

    def _make_room(self, room: int) -> None:
        k, q = self._count, aligned(room, self._passes.size)
        g = aligned(room, self._images.size, precision=np.float32)
        q[:k], g[:k] = self._q[:k], self._g[:k]
        self._q, self._g = q, g

    def restart(self, stream: Streams) -> None:
        self._stream, self._count = stream, 0

    def _next_normals(self) -> Floats:
        if self._count == len(self._q):
            self._make_room(int(1.3 * self._count) + 1)
        self._stream.fill(self._g[self._count : self._count + 1, : self._images.n].reshape(1, -1))
        return self._g[self._count]

    def _split(self, x: Floats) -> _Split:
        """Returns x split into its coordinates along Q and a remainder.

        The remainder is written to the next free row of Q. Unless it is negligible, at least half
        of its squared length is orthogonal to Q, so one more projection is accurate.
        """
        passes, k = self._passes, self._count
        q, rest, known = self._q[:k], self._q[k], np.zeros(k)
        rest[:], floor = x, _ROUNDING**2 * (x @ x)
        known[-_RECENT:] = passes.dots(q[-_RECENT:], rest, rest)[0]
        passes.add(q[-_RECENT:], (rest, -known[-_RECENT:]))
        while True:
            along, others = passes.dots(q, rest, self._other)
            square = rest @ rest
            if square <= floor or k == passes.n:
                return _Split(known, rest, along, 0.0, others)
            if (new := square - along @ along) >= square / 2:
                return _Split(known, rest, along, float(np.sqrt(new)), others)
            passes.add(q, (rest, -along))
            known += along

    def _finish(self, split: _Split, out: Floats, weights: Floats) -> None:
        """Adds `weights @ Q` to `out`, and appends the split's new direction, if any, to Q."""
        self._passes.add(self._q[: self._count], (split.rest, -split.along), (out, weights))
        if split.length:
            np.divide(split.rest, split.length, out=split.rest)
            self._count += 1


class SymmetricDie(_Die):
    """The symmetric Gaussian matrix W, with variance 1 off the diagonal and 2 on it.

    Its products so far are W Q = G + Q M. Q holds the orthonormal directions used so far, and G
    holds a normal vector for each. The upper triangular M corrects those normals, so that W is
    symmetric and its diagonal has the right variance.
    """

    diagonal_deviation = np.sqrt(2)  # the standard deviation of an entry on the diagonal
    _qg: Floats  # QᵀG
    _m: Floats

    def _make_room(self, room: int) -> None:
        super()._make_room(room)
        k, squares = self._count, np.zeros((2, room, room))
        if k:
            squares[:, :k, :k] = self._qg[:k, :k], self._m[:k, :k]
        self._qg, self._m = squares

    def times(self, x: Floats, out: Floats) -> Floats:
        """Returns `out`, set to W x. `out` may be the same array as `x`."""
        self._other[:] = self._next_normals()
        split, k, qg, m = self._split(x), self._count, self._qg, self._m
        if split.length:
            qg[:k, k] = split.others
            with_rest = self._passes.dots(self._g[: k + 1], split.rest, split.rest)[0]
            qg[k, : k + 1] = (with_rest - _summed(qg[:k, : k + 1].T, split.along)) / split.length
            m[:k, k], m[k, k] = qg[k, :k] - qg[:k, k], (self.diagonal_deviation - 1) * qg[k, k]
        weights = split.weights
        corrections = _summed(m[: weights.size, : weights.size], weights)
        out[:] = 0
        self._finish(split, out, corrections[:k])
        self._passes.add(self._q[k : weights.size], (out, corrections[k:]))
        self._passes.add(self._g[: weights.size], (out, weights))
        return out


class IidDie(_Die):
    """The matrix Γ of independent standard normals, for use in a Lanczos run.

    Each Lanczos vector must be passed to `ask` once, to be multiplied by Γᵀ. The product Γx is
    correct only in its component orthogonal to the Lanczos vectors so far. Lanczos gets the other
    component from symmetry, so this class stores no corrections.
    """

    def ask(self, vector: Floats, x: Floats, transposed: Floats, plain: Floats) -> None:
        """Sets `transposed` to Γᵀ times the new Lanczos `vector`, and then adds Γx to `plain`."""
        passes, k = self._passes, self._count
        self._next_normals()
        self._stream.fill(self._other[None, : passes.n])
        fixed, split = self._images.dots(self._g[:k], vector, vector)[0], self._split(x)
        transposed[:] = self._other
        self._finish(split, transposed, fixed - split.others)
        self._images.add(self._g[: self._count], (plain, split.weights))
