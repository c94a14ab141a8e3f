"""The training and test loss of each draw, from five sums for each column of W and Γ."""

import numpy as np

from mcflow.measures.base import Measure, Realization
from mcflow.sources.stream import Streams
from theory.errors import Floats
from theory.results.variables import TEST_LOSS, TRAIN_LOSS, Values

_KEY = -1.0  # in the place of a time, which it cannot be
_VALUES_AT_ONCE = 2**16


class Losses(Measure):
    needs_spectrum = False

    def memory(self) -> int:
        return 100 * max(_VALUES_AT_ONCE, self.case.n)

    def seconds(self) -> float:
        return 1e-4 + 3e-9 * self.case.n**2 + 4e-8 * self.case.n * self.case.times.size

    def of(self, realization: Realization) -> Values:
        n, model, modes = self.case.n, self.case.model, realization.modes
        sums, step = realization.matrices.column_sums(modes.teacher), max(_VALUES_AT_ONCE // n, 1)
        times, theta = realization.times, realization.theta
        parts = [
            self._quadratics(realization, sums, times[j : j + step])
            for j in range(0, times.size, step)
        ]
        train, test = (
            constant + theta * (linear + theta * square)
            for constant, linear, square in np.concatenate(parts, axis=2)
        )
        # The labels' noise outside the span of X is never fitted.
        unfitted = n * (modes.samples - np.count_nonzero(modes.singular_values))
        stream = Streams(self.case, range(realization.number, realization.number + 1), [_KEY])
        rest = stream.chisquares(np.array([unfitted], float)).item() / modes.samples
        return {
            TRAIN_LOSS.name: (train + model.noise**2 * rest) / (2 * n),
            TEST_LOSS.name: test / (2 * n) + model.noise**2 / 2,
        }

    def _quadratics(self, realization: Realization, sums: Floats, times: Floats) -> Floats:
        """Over (train or test, power of θ, time)."""
        model, modes = self.case.model, realization.modes
        values, (ww, gg, wg, vw, vg) = modes.singular_values, sums
        d, f, c = model.filters(values, times)
        d, unlearned = d / np.sqrt(self.case.n), (f - 1) * modes.teacher

        def squared(scale: Floats | float, of_gamma: Floats) -> Floats:
            """‖(W diag(d) + θ v unlearnedᵀ) diag(scale) + Γ diag(of_gamma)‖², by powers of θ."""
            a, b, e = d * scale, of_gamma / np.sqrt(modes.samples), unlearned * scale
            terms = a * a * ww + b * b * gg + 2 * a * b * wg, 2 * e * (a * vw + b * vg), e * e
            return np.sum(terms, axis=2)

        # Fresh Gaussian inputs are isotropic.
        tested = 1.0 if model.spectrum.drawn else values
        residual = c * values - model.noise * (values > 0)
        return np.array([squared(values, residual), squared(tested, c * tested)])
