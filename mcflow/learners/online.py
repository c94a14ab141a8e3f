"""Online SGD, in which every step takes fresh samples from the population."""

from functools import cache

import numpy as np

from mcflow.costs import Cost
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import Draws
from mcflow.draws.stream import FRESH_SAMPLES, Seed, Streams, checksum
from mcflow.learners.sgd import Sgd, Sizes
from mcflow.weights.base import Reals, Weights
from theory.errors import Floats
from theory.results.case import Case


class _FreshSamples:
    """An unlimited stream of random samples for one realization.

    `deviations` has the standard deviations of an input's entries, and then of the label noise.
    Each row of `taught` is a direction of the teacher, multiplied by its strength.
    """

    def __init__(self, seed: Seed, realization: range, deviations: Floats, taught: Floats) -> None:
        from mcflow.kernels.random.lanes import BLOCK

        lanes = Streams(seed, realization, [FRESH_SAMPLES]).lanes()[0]
        self._state = lanes, deviations, taught, np.empty(deviations.size + BLOCK)

    def fill(self, x: Reals, targets: Reals) -> None:
        from mcflow.kernels.paths import draw_samples

        draw_samples(x, targets, *self._state)


class OnlineSgd(Sgd):
    words = "steps of SGD on fresh samples, which all theta share"

    @property
    def _samples(self) -> int:
        return 1

    @classmethod
    def _samples_bytes(cls, key: DrawKey) -> int:
        return 0

    @classmethod
    def _samples_cost(cls, case: Case, key: DrawKey) -> Cost:
        count = case.setup.batch_at(case.n) * float(case.times.max())
        return Cost(vector_flops=50 * sum(case.shape) * count, calls=50)

    @classmethod
    def probes(cls) -> dict[str, str]:
        return {"fresh_samples": _probe()}

    def _begin_samples(self, draws: Draws, row: int) -> tuple[Floats, Sizes]:
        model, (rows, n), (values,) = self.case.model, self.case.shape, draws.singular_values
        taught = np.array(model.strengths)[:, None] * draws.teacher(row)[1]
        deviations = np.append(values, np.full(rows, model.noise))
        own = draws.realizations[row : row + 1]
        self._fresh = _FreshSamples(draws.key.seed, own, deviations, taught.copy())
        variances = values**2, np.append(deviations[n:] ** 2, taught**2 @ values**2)
        # Bound the squared lengths of an input and of a target. By Laurent and Massart's χ² tail
        # bound, a sample exceeds either with probability below 1e-8.
        input_size, target_size = (2 * each.sum() + 60 * each.max() for each in variances)
        start = model.init_scale / np.sqrt(n) * draws.columns(row)[0].T
        return start, Sizes(input_size, target_size, values.max() ** 2)

    def _take_batches(self, x: Reals, targets: Reals) -> None:
        self._fresh.fill(x, targets)

    def losses(
        self, draws: Draws, times: Floats, theta: Floats, weights: Weights
    ) -> tuple[Floats, Floats]:
        """Returns the test loss as both losses, since it is the expected loss of a fresh batch."""
        _, test = super().losses(draws, times, theta, weights)
        return test, test


@cache
def _probe() -> str:
    """Returns a checksum of some fixed samples."""
    x, targets = np.empty((2, 20, 50))
    seed = Seed.at(1, {"n": 50, "gamma": 1.0})
    _FreshSamples(seed, range(1), np.ones(99), np.ones((1, 50))).fill(x, targets)
    return checksum(np.hstack([x, targets]))
