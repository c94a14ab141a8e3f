"""The training and test loss of each draw, from six sums for each column."""

import numpy as np

from mcflow.measures.base import Measure, Realization
from theory.errors import Floats
from theory.results.variables import TEST_LOSS, TRAIN_LOSS, Values

_VALUES_AT_ONCE = 2**16


class Losses(Measure):
    needs_spectrum = False

    def memory(self) -> int:
        return 100 * max(_VALUES_AT_ONCE, self.case.n)

    def seconds(self) -> float:
        return 1e-4 + 3e-9 * self.case.n**2 + 4e-8 * self.case.n * self.case.times.size

    def of(self, realization: Realization) -> Values:
        n, model, modes = self.case.n, self.case.model, realization.modes
        sums, step = _column_sums(realization), max(_VALUES_AT_ONCE // n, 1)
        times, theta = realization.times, realization.theta
        parts = [
            self._quadratics(realization, sums, times[j : j + step])
            for j in range(0, times.size, step)
        ]
        train, test = (
            constant + theta * (linear + theta * square)
            for constant, linear, square in np.concatenate(parts, axis=2)
        )
        rest = realization.matrices.unfitted_noise(modes) / modes.samples
        return {
            TRAIN_LOSS.name: (train + model.noise**2 * rest) / (2 * n),
            TEST_LOSS.name: test / (2 * n) + model.noise**2 / 2,
        }

    def _quadratics(self, realization: Realization, sums: Floats, times: Floats) -> Floats:
        """Over (train or test, power of θ, time)."""
        model, modes = self.case.model, realization.modes
        values, (ww, gg, wg, tw, tg, tt) = modes.singular_values, sums
        d, f, c = model.filters(values, times)
        d, unlearned = d / np.sqrt(self.case.n), f - 1

        def squared(scale: Floats | float, of_gamma: Floats) -> Floats:
            """‖(W diag(d) + θ T diag(unlearned)) diag(scale) + Γ diag(of_gamma)‖² in θ's powers."""
            a, b, e = d * scale, of_gamma / np.sqrt(modes.samples), unlearned * scale
            terms = a * a * ww + b * b * gg + 2 * a * b * wg, 2 * e * (a * tw + b * tg), e * e * tt
            return np.sum(terms, axis=2)

        # Fresh Gaussian inputs are isotropic.
        tested = 1.0 if model.spectrum.drawn else values
        residual = c * values - model.noise * (values > 0)
        return np.array([squared(values, residual), squared(tested, c * tested)])


def _column_sums(realization: Realization) -> Floats:
    """W·W, Γ·Γ, W·Γ, T·W, T·Γ and T·T, where the teacher is θ T."""
    sums, modes = np.zeros((6, realization.modes.case.n)), realization.modes
    for strength, v in zip(modes.case.model.strengths, modes.directions, strict=True):
        own = realization.matrices.column_sums(v)
        sums[:3] = own[:3]
        sums[3:] += strength * v * np.array([own[3], own[4], strength * v])
    return sums
