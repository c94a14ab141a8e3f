"""The implicit sampler for any spectrum: the closed form's weights, with dice for W and Γ.

An image is right along its own Lanczos vector and outside all earlier ones, which is all that a
step keeps: its parts along earlier vectors count as drift, and are projected out.
"""

from collections.abc import Iterator

import numpy as np

from mcflow.batching import Team, lazy, team_of
from mcflow.draws.dice import Passes, SquareDie, SymmetricDie
from mcflow.draws.realizations import Draws, Source
from mcflow.draws.stream import Streams
from mcflow.kernels.layout import aligned
from mcflow.learners.closed_form import ClosedForm, ClosedFormWeights
from mcflow.methods.base import Piece
from mcflow.solvers.krylov import Krylov
from mcflow.solvers.observables import eigenproblem_of
from mcflow.weights.base import Indices, Multiplier, Reals
from theory.errors import Floats


def solve(piece: Piece, room: int, questions: int) -> Floats:
    """Returns what `Sampler.solve` does, with `room` at first for steps that ask W so often."""
    case, source = piece.case, Source(piece.case, 1)
    learner, observable = ClosedForm(case, source), eigenproblem_of(case.model.observed.two_sided)

    def drawn(dice: _Dice) -> Iterator[_Diced]:
        for j, time in enumerate(piece.times):
            for row in range(len(piece.realizations)):
                stream = Streams(case, own := piece.realizations[row : row + 1], [time])
                at = piece.times[j : j + 1], piece.theta[:, j : j + 1]
                weights = _Diced(learner, Draws(source, own, stream), *at)
                _ = weights.strengths  # the teacher and the spectrum come first in the stream
                dice.restart(stream, *weights.filters_of(np.arange(1), case.dtype))
                weights.dice = dice
                yield weights

    with team_of(piece.threads) as team:
        solver = Krylov(observable, case.keep, room=room, one_pass=True)
        found = solver.solve(drawn(_Dice(Passes(case.n, team), room, questions)))
        pairs = np.array([np.dstack([each.values, each.overlaps]) for each in found])
    return pairs.reshape(piece.times.size, -1, *pairs.shape[1:]).swapaxes(0, 1)


class _Diced(ClosedFormWeights):
    dice: Multiplier

    def multiplier(self, which: Indices, team: Team) -> Multiplier:
        return self.dice


class _Dice(Multiplier):
    """Multiplies one vector by a B that is drawn as it is asked."""

    def __init__(self, passes: Passes, room: int, questions: int) -> None:
        self._n = passes.n
        self._d, self._c, self._x, self._y = (aligned(passes.size) for _ in range(4))
        self._w, self._gamma = SymmetricDie(passes, questions * room), SquareDie(passes, room)

    def restart(self, stream: Streams, d: Floats, c: Floats) -> None:
        self._w.restart(stream)
        self._gamma.restart(stream)
        self._d[: self._n], self._c[: self._n], self._initial = d, c, bool(d.any())
        vars(self).pop("_one_signed", None)

    @lazy
    def _one_signed(self) -> tuple[Floats, Floats] | None:
        """Where d has one sign, √2 D^½ W D^½ + Γ U^½ + U^½ Γᵀ has the law of B + Bᵀ.

        That asks W only once. These are its filters.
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

    def plain(self, x: Reals, out: Reals) -> None:
        self._w.times(self._d * x[0], out[0])
        self._gamma.ask(x[0], self._c * x[0], self._y, out[0])  # the first answer is not used

    def transposed(self, x: Reals, out: Reals) -> None:
        self._gamma.ask(x[0], np.zeros_like(x[0]), out[0], self._y)  # the second is not used
        out *= self._c
        if self._initial:
            out += self._d * self._w.times(x[0], self._x)

    def gram(self, x: Reals, out: Reals) -> None:
        self.transposed(x, half := np.zeros_like(x))
        self.plain(half, out)
        self._set_diagonal(x[0], out[0], float(half[0] @ half[0]))

    def _set_diagonal(self, q: Floats, image: Floats, value: float) -> None:
        image += np.multiply(q, value - q @ image, out=self._x)
