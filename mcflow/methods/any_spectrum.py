"""The implicit method's sampler for any input spectrum. It never draws a whole matrix.

The weights' random part is B = W diag(d) + Γ diag(c). Here W is the initial weights, Γ is the
noise, and the factors d and c depend on the time. Lanczos needs only products with W and Γ. The
Householder Dice method (`draws/dice.py`) draws only as much of W and Γ as the products use.

A product with a Lanczos vector may have wrong components along the earlier Lanczos vectors. That is
harmless, because Lanczos removes those components. All other components are exact.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mcflow.batching import Team, lazy, team_of
from mcflow.draws.dice import IidDie, Passes, SymmetricDie
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import Draws, Source
from mcflow.draws.stream import Streams
from mcflow.kernels.layout import aligned
from mcflow.learners.closed_form import ClosedForm, ClosedFormWeights
from mcflow.solvers.eigenproblems import Border, Eigenvalues, LeftVectors, SquareError
from mcflow.solvers.lanczos import Lanczos
from mcflow.solvers.operators import Products
from mcflow.solvers.queue import Queue
from mcflow.weights.base import Images, Indices, Multiplier, Reals, Weights
from theory.errors import ConvergenceError, Floats
from theory.results.case import Case


@dataclass(frozen=True)
class Sampler:
    """Draws a case's leading eigenpairs, by one Lanczos run for each realization and time."""

    case: Case
    room: int
    products_with_w: int

    def solve(self, realizations: range, times: Floats, theta: Floats, threads: int) -> Floats:
        """Returns the leading eigenvalues or singular values, and their vectors' projections.

        The axes are (realization, time, θ, index, field). Field 0 is the value. The other fields
        are the projections on the teacher of the eigenvector, or of the left and right singular
        vectors. `theta` is over (θ, time).
        """
        case, source, first = self.case, Source(DrawKey.of(self.case), 1), np.arange(1)
        eigenproblem = Eigenvalues() if case.setup.observed.is_signed else _InOneRun()
        queue = Queue(Lanczos(eigenproblem, case.keep, False, _DiceProducts, self.room))
        learner, pairs = ClosedForm(case, source), []
        with team_of(threads) as team:
            kind = _Dice if case.setup.start_symmetry else _IidDice
            images, passes = (Passes(size, team) for size in case.shape)
            dice = kind(passes, images, self.room, self.products_with_w)
            for row, j in np.ndindex(len(realizations), times.size):
                stream = Streams(
                    source.key.seed, own := realizations[row : row + 1], [times.item(j)]
                )
                weights = _Diced(learner, Draws(source, own, stream), times[[j]], theta[:, [j]])
                # Reading `strengths` draws the teacher and the spectrum, which must come first.
                _ = weights.strengths
                dice.restart(stream, *weights.filters_of(first, case.dtype))
                dice.probe, weights.dice = weights.right_directions(first)[0, 0], dice
                (found,) = queue.add(weights)
                pairs.append(np.dstack([found.values, *found.sides]))
        return np.reshape(pairs, (len(realizations), times.size, *pairs[0].shape))


class _Diced(ClosedFormWeights):
    dice: "_Dice"

    def multiplier(self, which: Indices, team: Team) -> Multiplier:
        return self.dice


class _DiceProducts(Products):
    """The Lanczos operator for a matrix that is drawn as it is used.

    Such a matrix lasts for one run only, so asking to solve it again raises `ConvergenceError`.
    """

    _weights: _Diced

    @staticmethod
    def multiplier(weights: Weights, which: Indices, team: Team) -> Multiplier:
        raise ConvergenceError(
            "a singular value is below 1e-4 of the largest, which the implicit method cannot "
            "resolve; lower keep, or use lanczos"
        )

    def final_border(self, border: Border) -> Border:
        return border._replace(probes=self._weights.dice.probed[:, : border.probes.shape[1]])


class _InOneRun(LeftVectors):
    """Finds the singular values of the weights A from A Aᵀ, in a single Lanczos run.

    The matrix cannot be solved a second time, so this run must also resolve the small values.
    """

    residual_cap = Eigenvalues.residual_cap
    lanczos_errors: ClassVar[Mapping[str, SquareError]] = {"float64": SquareError(0, 2e-14)}

    def border_by(self, weights: Weights, which: Indices, multiplier: Multiplier) -> Border:
        y = multiplier.images(weights.partners(which))
        # The zeros stand in for B times the teacher's right direction. `final_border` supplies that
        # product after the run.
        return self.border(weights, which, Images(np.zeros_like(y), y))


class _Dice(Multiplier):
    """A multiplier that draws the noise matrix B only as products need it, one vector at a time."""

    probe: Floats  # the teacher's right direction r

    def __init__(self, passes: Passes, images: Passes, room: int, products: int) -> None:
        self._columns, self._rows, self._between = passes.n, images.n, aligned(1, passes.size)
        self._d, self._c, self._x, self._y = (aligned(passes.size) for _ in range(4))
        self._spare, self._probed = aligned(2, images.size)
        self._w = SymmetricDie(passes, passes, products * room)
        self._gamma = IidDie(passes, images, room)

    def restart(self, stream: Streams, d: Floats, c: Floats) -> None:
        self._w.restart(stream)
        self._gamma.restart(stream)
        self._d[: self._columns], self._c[: self._columns] = d, c
        self._initial, self._probed[:] = bool(d.any()), 0
        vars(self).pop("_one_signed", None)

    @lazy
    def _one_signed(self) -> tuple[Floats, Floats] | None:
        """The factors that replace d and c, so that a step multiplies by W once instead of twice.

        If d's entries share one sign, B + Bᵀ has the same distribution as P W P + Γ U + U Γᵀ, where
        P² = √2 diag(|d|) and U² = diag(d² + c²). The factors are the diagonals of P and U. If d has
        both signs, the result is None.
        """
        d, c = self._d, self._c
        one_sign = d.min() >= 0 or d.max() <= 0
        return (np.sqrt(np.sqrt(2) * np.abs(d)), np.hypot(d, c)) if one_sign else None

    def symmetric(self, vectors: Reals, images: Reals) -> None:
        (q,), (image,), x, y = vectors, images, self._x, self._y
        d, c = self._one_signed or (self._d, self._c)
        if not self._initial:
            image[:] = 0
        elif self._one_signed:
            self._w.times(np.multiply(d, q, out=x), image)
            image *= d
        else:
            self._w.times(np.multiply(d, q, out=x), image)
            image += np.multiply(d, self._w.times(q, x), out=x)
        diagonal = float(q @ image)
        self._gamma.ask(q, np.multiply(c, q, out=x), y, image)
        diagonal += 2 * float(y @ x)
        image += np.multiply(c, y, out=y)
        self._set_diagonal(q, image, diagonal)

    def _from_start(self, x: Floats, out: Floats) -> None:
        self._w.times(self._d * x, out)

    def plain(self, x: Reals, out: Reals) -> None:
        vector, image = x[0, : self._x.size], out[0, : self._spare.size]
        self._from_start(vector, image)
        self._gamma.ask(self._spare, self._c * vector, self._y, image)  # only Γx is wanted

    def transposed(self, x: Reals, out: Reals) -> None:
        self._gamma.ask(x[0], np.zeros_like(self._x), out[0], self._spare)  # only Γᵀx is wanted
        out *= self._c
        if self._initial:
            out += self._d * self._w.times(x[0], self._x)

    def gram(self, x: Reals, out: Reals) -> None:
        self.transposed(x, half := self._between)
        self._probed += half[0, : self._columns] @ self.probe * x[0]
        self.plain(half, out)
        self._set_diagonal(x[0], out[0], float(half[0] @ half[0]))

    @property
    def probed(self) -> Floats:
        """The product B r, projected on the span of the Lanczos vectors, with shape (1, 1, rows).

        B is the noise matrix, and r is the teacher's right direction. B cannot be applied after the
        run, so `gram` adds the component along each Lanczos vector during the run.
        """
        return self._probed[None, None, : self._rows]

    def _set_diagonal(self, q: Floats, image: Floats, value: float) -> None:
        image += np.multiply(q, value - q @ image, out=self._spare)


class _IidDice(_Dice):
    """The multiplier for initial weights W with iid entries. It draws only the noise Γ.

    At a single time, W diag(d) + Γ diag(c) has the same law as Γ diag(√(d² + c²)).
    """

    def restart(self, stream: Streams, d: Floats, c: Floats) -> None:
        super().restart(stream, 0 * d, np.hypot(d, c))

    def _from_start(self, x: Floats, out: Floats) -> None:
        out[:] = 0
