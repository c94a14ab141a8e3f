"""A teacher of higher rank. Its spike joins the product, so each θ and time is a run of its own.

It starts from one vector, and so would miss the copies of a repeated eigenvalue. Noise keeps them
apart, unless it is very faint.
"""

from functools import cached_property

import numpy as np

from mcflow.kernels.krylov import IMAGE
from mcflow.kernels.layout import PLAIN, TRANSPOSED
from mcflow.methods.lanczos.runs import Slots
from mcflow.methods.lanczos.shared import SharedRuns
from mcflow.sources.modes import Modes
from theory.errors import Floats

_FAINTEST_NOISE = 1e-4  # of the spike


class SpikedRuns(SharedRuns):
    @cached_property
    def _pulls(self) -> Floats:
        """θ f of each run, in units of its noise."""
        return np.empty(self._filters[:, 0].shape)

    def can_solve(self, modes: Modes, theta: Floats, times: Floats) -> np.ndarray:
        model, noise = modes.case.model, modes.scaled_filters(times).units
        learned = np.abs(model.filters(modes.singular_values, times).f).max(axis=1)
        return np.asarray(noise > _FAINTEST_NOISE * theta * max(model.strengths) * learned)

    def _start(self, slots: Slots, modes: Modes, theta: Floats, times: Floats) -> Floats:
        model, (d, _, c, noise, _) = modes.case.model, modes.scaled_filters(times)
        self._filters[slots, 0], self._filters[slots, 1] = d, c
        self._pulls[slots] = model.filters(modes.singular_values, times).f * (
            theta.T / noise[:, None]
        )
        self._directions, self._strengths = modes.directions, np.array(model.strengths)
        # Weights with no rational ratio, so that no symmetry hides a direction.
        mixture = np.sin(np.arange(1.0, model.rank + 1)) + 2
        start = mixture @ modes.directions / np.linalg.norm(mixture)
        self.runs.start(slots, np.array([1.0, 0, 0]), start, 0 * start)
        return np.array([noise, 0 * noise])

    def _apply(self, form: int, active: Slots, source: int) -> None:
        n, pulls = self._pulls.shape[1], self._pulls[active]
        x = self.runs.work[active, source, :n]
        super()._apply(form, active, source)
        if form != TRANSPOSED:
            self.runs.work[active, IMAGE, :n] += self._teach(pulls * x)
        if form != PLAIN:
            self.runs.work[active, IMAGE, :n] += pulls * self._teach(x)

    def _teach(self, x: Floats) -> Floats:
        """Row by row, so that no bit depends on the other runs."""
        along = np.vecdot(x[:, None], self._directions) * self._strengths
        return (along[:, None] @ self._directions)[:, 0]
