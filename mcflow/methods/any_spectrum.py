"""The implicit sampler for any spectrum: the closed form's weights, with dice for W and Γ.

An image is right along its own Lanczos vector and outside all earlier ones, which is all that a
step keeps: its parts along earlier vectors count as drift, and are projected out.
"""

from collections.abc import Iterator

import numpy as np

from mcflow.batching import Team, lazy, team_of
from mcflow.draws.dice import IidDie, Passes, SymmetricDie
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
    learner, observable = ClosedForm(case, source), eigenproblem_of(case.setup.observed.two_sided)

    def drawn(dice: _Dice) -> Iterator[_Diced]:
        for j, time in enumerate(piece.times):
            for row in range(len(piece.realizations)):
                stream = Streams(case, own := piece.realizations[row : row + 1], [time])
                at = piece.times[j : j + 1], piece.theta[:, j : j + 1]
                weights = _Diced(learner, Draws(source, own, stream), *at)
                _ = weights.strengths  # the teacher and the spectrum come first in the stream
                dice.restart(stream, *weights.filters_of(np.arange(1), case.dtype))
                dice.probe, weights.dice = weights.right_directions(np.arange(1))[0, 0], dice
                yield weights

    with team_of(piece.threads) as team:
        solver = Krylov(observable, case.keep, room=room, one_pass=True)
        kind = _Dice if case.setup.start_symmetry else _IidDice
        images, passes = (Passes(size, team) for size in case.shape)
        found = solver.solve(drawn(kind(passes, images, room, questions)))
        pairs = np.array([np.dstack([x.values, *x.sides]) for x in found])
    return pairs.reshape(piece.times.size, -1, *pairs.shape[1:]).swapaxes(0, 1)


class _Diced(ClosedFormWeights):
    dice: Multiplier

    def multiplier(self, which: Indices, team: Team) -> Multiplier:
        return self.dice


class _Dice(Multiplier):
    """Multiplies one vector by a B that is drawn as it is asked."""

    probe: Floats  # the right direction

    def __init__(self, passes: Passes, images: Passes, room: int, questions: int) -> None:
        self._columns, self._rows, self._between = passes.n, images.n, aligned(1, passes.size)
        self._d, self._c, self._x, self._y = (aligned(passes.size) for _ in range(4))
        self._spare, self._probed = aligned(2, images.size)
        self._w = SymmetricDie(passes, passes, questions * room)
        self._gamma = IidDie(passes, images, room)

    def restart(self, stream: Streams, d: Floats, c: Floats) -> None:
        self._w.restart(stream)
        self._gamma.restart(stream)
        self._d[: self._columns], self._c[: self._columns] = d, c
        self._initial, self._probed[:] = bool(d.any()), 0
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

    def _from_start(self, x: Floats, out: Floats) -> None:
        self._w.times(self._d * x, out)

    def plain(self, x: Reals, out: Reals) -> None:
        vector, image = x[0, : self._x.size], out[0, : self._spare.size]
        self._from_start(vector, image)
        self._gamma.ask(self._spare, self._c * vector, self._y, image)  # the first answer is unused

    def transposed(self, x: Reals, out: Reals) -> None:
        self._gamma.ask(x[0], np.zeros_like(self._x), out[0], self._spare)  # the second is unused
        out *= self._c
        if self._initial:
            out += self._d * self._w.times(x[0], self._x)

    def gram(self, x: Reals, out: Reals) -> None:
        self.transposed(x, half := self._between)
        self._probed += half[0, : self._columns] @ self.probe * x[0]
        self.plain(half, out)
        self._set_diagonal(x[0], out[0], float(half[0] @ half[0]))

    def later_images(self, vectors: Floats) -> Floats:
        """Returns the probe's image within the run's space, where q · B v was seen as Bᵀq · v."""
        return self._probed[None, None, : self._rows]

    def _set_diagonal(self, q: Floats, image: Floats, value: float) -> None:
        image += np.multiply(q, value - q @ image, out=self._spare)


class _IidDice(_Dice):
    """At one time an iid start is only more noise in each column, so Γ stands for both."""

    def restart(self, stream: Streams, d: Floats, c: Floats) -> None:
        super().restart(stream, 0 * d, np.hypot(d, c))

    def _from_start(self, x: Floats, out: Floats) -> None:
        out[:] = 0
