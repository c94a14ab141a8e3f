"""The learner for gradient flow and full-batch gradient descent, which have a closed form.

In the eigenbasis of XXᵀ, where X holds the inputs, the weights are

    A = W diag(d) + Γ diag(c) + θ Σ s a (f ∘ v)ᵀ.

W is the random start, and Γ is the label noise. Their two terms make the noise matrix B. The sum
runs over the teacher's strengths s, left directions a and right directions v. For square weights a
is v. The vectors d, f and c are the model's filters, and only they depend on the time. So each time
is computed independently, and no matrix has to be formed.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcflow.batching import Team, lazy
from mcflow.draws.realizations import Draws, Source, StreamedDraws
from mcflow.kernels.layout import aligned, narrow_lanes
from mcflow.learners.base import Learner
from mcflow.weights.base import Indices, Multiplier, Reals, Weights, in_units, unit_partners
from theory.errors import Floats
from theory.results.case import Case


class Noise(NamedTuple):
    """The filters d, c and f, which scale the columns of W, Γ and the teacher respectively.

    Each is over (realization, time, column), with one row if all realizations share it. Here d and
    c apply to W and Γ with standard normal entries, and have been divided by `size`.
    """

    size: Floats  # the factor that multiplies the noise matrix B, over (realization, time)
    d: Floats
    c: Floats
    f: Floats


class ClosedForm(Learner):
    words = "the closed form"

    def __init__(self, case: Case, source: Source) -> None:
        super().__init__(case, source)
        self._latest = dict[bytes, Noise]()
        self.block_ends = np.repeat(source.block_sizes.cumsum(), source.block_sizes).astype(np.intp)

    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        return ClosedFormWeights(self, draws, times, theta)

    def noise_at(self, draws: Draws, times: Floats) -> Noise:
        """Returns the filters at these times. With a fixed spectrum, the last call is cached."""
        if self.case.model.spectrum.drawn or times.tobytes() not in self._latest:
            d, f, c, h = self.case.setup.filters(draws.singular_values[:, None], times)
            # A temperature adds Gaussian noise of size h to each column. Merging h into c gives the
            # right law at any single time, which suffices if each time is drawn independently.
            root = np.sqrt(self.case.n)
            d, c = d / root, np.copysign(np.hypot(c / np.sqrt(draws.samples), h / root), c)
            size = np.hypot(d, c).max(axis=-1, keepdims=True) * np.sqrt(self.case.n)
            self._latest = {
                times.tobytes(): Noise(size[..., 0], in_units(d, size), in_units(c, size), f)
            }
        return self._latest[times.tobytes()]

    def _squared_errors(
        self, draws: Draws, times: Floats, theta: Floats, weights: Weights
    ) -> tuple[Floats, Floats]:
        n, model, sums = self.case.n, self.case.model, self._column_sums(draws)
        values = draws.singular_values[:, None]
        d, f, c, _ = model.setup.filters(values, times)

        def squared(scale: Floats | float, of_gamma: Floats) -> Floats:
            """Returns ‖(W diag(d) + θ T diag(f − 1)) diag(scale) + Γ diag(of_gamma)‖².

            W is the start, Γ is the label noise, and θ T is the teacher.
            """
            a, b, e = d * scale / np.sqrt(n), of_gamma / np.sqrt(draws.samples), (f - 1) * scale
            factors = a * a, b * b, 2 * a * b, 2 * e * a, 2 * e * b, e * e
            ww, gg, wg, tw, tg, tt = (each[:, None] for each in map(np.vecdot, factors, sums))
            return ww + gg + wg + theta * (tw + tg + theta * tt)

        train = squared(values, c * values - model.noise * (values > 0))
        if draws.sample:
            filters = d / np.sqrt(n), c / np.sqrt(draws.samples), f - 1
            test = np.array(
                [self._on_population(draws, row, filters, theta) for row in range(len(d))]
            )
        else:
            tested = 1.0 if model.spectrum.drawn else values  # fresh Gaussian inputs are isotropic
            test = squared(tested, c * tested)
        return train, test

    def _on_population(
        self, draws: Draws, row: int, filters: tuple[Floats, ...], theta: Floats
    ) -> Floats:
        """Returns tr(E Σ Eᵀ), the test error of the realization in `row`, over (θ, time).

        E is the weights minus the teacher, and Σ is the covariance of the inputs' population.
        """
        assert draws.sample
        n, covariance = self.case.n, draws.sample.covariance[row]
        d, c, e = (each[row] for each in filters)
        columns, factors = draws.columns(row).reshape(2 * n, -1), np.hstack([d, c])
        grams = (columns @ columns.T).reshape(2, n, 2, n) * covariance[:, None]
        total = np.vecdot((factors[:, None] @ grams.reshape(2 * n, -1))[:, 0], factors)
        for a, v, strength in zip(*draws.teacher(row), self.case.model.strengths, strict=True):
            along, spike = (factors * (columns @ a)).reshape(-1, 2, n).sum(axis=1), strength * e * v
            image = (spike[:, None] @ covariance)[:, 0]
            total = total + theta * (2 * np.vecdot(image, along) + theta * np.vecdot(image, spike))
        return total

    def _column_sums(self, draws: Draws) -> Floats:
        """Returns the dot products W·W, Γ·Γ, W·Γ, T·W, T·Γ and T·T, column by column.

        W is the start, Γ is the label noise, and θ T is the teacher.
        """
        sums = np.zeros((6, len(draws.realizations), 1, self.case.n))
        for a, strength in enumerate(self.case.model.strengths):
            v, left = draws.directions[:, a], np.ascontiguousarray(draws.left_directions[:, a])
            own = np.zeros((len(draws.realizations), 5, self.case.n))
            draws.source.start.column_sums(draws.normals, left, own)
            sums[:3, :, 0] = own[:, :3].swapaxes(0, 1)
            sums[3:5, :, 0] += strength * v * own[:, 3:].swapaxes(0, 1)
            sums[5, :, 0] += (strength * v) ** 2
        return sums


class ClosedFormWeights(Weights):
    """A batch of closed-form weights, with a noise matrix for each realization and time.

    Its arrays are computed only when first read. The learner `Streamed` draws its random numbers
    while it fills the matrices, so computing the arrays earlier would draw those numbers twice.
    """

    is_gaussian = True

    def __init__(self, learner: ClosedForm, draws: Draws, times: Floats, theta: Floats) -> None:
        self.learner, self.draws, self._times, self._theta = learner, draws, times, theta
        case, self.count = learner.case, len(draws.realizations) * times.size
        self.shape, self.dtype = case.shape, case.dtype
        self.thetas, self.rank = len(theta), case.model.rank

    @lazy
    def _noise(self) -> Noise:
        return self.learner.noise_at(self.draws, self._times)

    @lazy
    def _fitted(self) -> Floats:
        """The teacher's right directions, multiplied by their strengths and by the filter f.

        The array is over (realization, time, direction, mode).
        """
        strengths = np.array(self.learner.case.model.strengths)[:, None]
        return self._noise.f[:, :, None] * (strengths * self.draws.directions)[:, None]

    @lazy
    def _spikes(self) -> tuple[Floats, Floats]:
        """The vectors s (f ∘ v) divided by their joint Frobenius norm, and that norm."""
        return unit_partners(self._fitted)

    def _of_each(self, values: Floats) -> Floats:
        shape = len(self.draws.realizations), *values.shape[1:]
        return np.broadcast_to(values, shape).reshape(self.count, *shape[2:])

    @lazy
    def noise(self) -> Floats:
        return self._of_each(self._noise.size)

    @lazy
    def fitted(self) -> Floats:
        return self._of_each(self._fitted)

    @lazy
    def strengths(self) -> Floats:
        return self._of_each(self._spikes[1][..., None] * self._theta.T)

    def directions(self, which: Indices) -> Floats:
        left = self.draws.left_directions
        return left[which // self._times.size % len(left)]

    def right_directions(self, which: Indices) -> Floats:
        return self.draws.directions[which // self._times.size % len(self.draws.directions)]

    def partners(self, which: Indices) -> Floats:
        partners = self._spikes[0].reshape(-1, self.rank, self.shape[1])
        return partners[which % len(partners)]

    def tolerates_rounding(self, which: Indices, keep: int) -> NDArray[np.bool_]:
        d, c = self.filters_of(which, np.dtype(float))
        variances = self.shape[1] * (d * d + c * c)  # each column's variance, scaled to at most 1
        # Require `keep` columns of high variance, so that the top `keep` values are not far below
        # ‖B‖. Also require noise in every column. A noiseless column could hold equal entries from
        # the teacher's term, and their rounding errors would add up instead of averaging out.
        is_safe = ((variances > 0.03).sum(axis=1) >= keep) & (variances.min(axis=1) > 1e-6)
        return is_safe & self.learner.case.setup.law.rotation_invariant

    def filters_of(self, which: Indices, precision: np.dtype) -> tuple[Reals, Reals]:
        """Returns each matrix's filters d and c, which scale the columns of the start and noise."""
        d, c = (each.reshape(-1, self.shape[1]) for each in (self._noise.d, self._noise.c))
        return _rounded(d[which % len(d)], precision), _rounded(c[which % len(c)], precision)

    def noise_matrices(self, which: Indices) -> Floats:
        return self.fill_columns(which, np.empty((len(which), *self.shape[::-1])))

    def fill_columns(self, which: Indices, out: Reals) -> Floats:
        if out.dtype != np.float64:
            return super().fill_columns(which, out)
        self._fill_columns(which, out)
        return out[: len(which), : self.shape[1], : self.shape[0]].mT

    def _fill_columns(self, which: Indices, out: Floats) -> None:
        rows, filters = which // self._times.size, self.filters_of(which, out.dtype)
        self.draws.source.start.fill_columns(out, self.draws.normals, rows, *filters)

    def fill_sums(self, which: Indices, out: Reals) -> None:
        (d, c), rows = self.filters_of(which, self.dtype), which // self._times.size
        self.draws.source.start.fill_sums(out, self.draws.normals, rows, d, c)


class Streamed(ClosedForm):
    """The closed form, computing each B + Bᵀ while W and Γ are drawn, so that neither is stored.

    This saves memory when only a few noise matrices B are needed.
    """

    words, draws = "the closed form, written out as it is drawn", StreamedDraws

    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        return _StreamedWeights(self, draws, times, theta)


class _StreamedWeights(ClosedFormWeights):
    def fill_sums(self, which: Indices, out: Reals) -> None:
        (d, c), rows = self.filters_of(which, self.dtype), which // self._times.size
        start, own = self.draws.source.start, slice(rows[0], rows[-1] + 1)
        self.draws.stream_through(lambda streams: start.stream_sums(out, streams.states, d, c), own)


class FromTheDraws(ClosedForm):
    """The closed form for a solver that needs only products with vectors. It forms no matrix."""

    most_realizations = 1

    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        return _MultiplyingWeights(self, draws, times, theta)


class _MultiplyingWeights(ClosedFormWeights):
    def multiplier(self, which: Indices, team: Team) -> Multiplier:
        return _SharedProducts(self, which, team)


class _SharedProducts(Multiplier):
    """Multiplies by one realization's noise matrices at many times, in one pass over its draws."""

    def __init__(self, weights: ClosedFormWeights, which: Indices, team: Team) -> None:
        from mcflow.kernels.closed_form import product

        super().__init__(weights, which)
        self._kernels = product
        (normals,), lanes, dtype = weights.draws.normals, narrow_lanes(weights.dtype), weights.dtype
        self._team, start, packs = team, weights.draws.source.start, -(-len(which) // lanes)
        self._kernel, self._parts = start.product(normals, weights.learner.block_ends)
        self._d, self._c = aligned(2, packs, weights.shape[1], lanes, precision=dtype)
        self._x = aligned(packs, max(weights.shape), lanes, precision=dtype)
        self._sums = aligned(len(self._parts[0]), *self._x.shape, precision=dtype)
        list(map(product.to_lanes, weights.filters_of(which, weights.dtype), (self._d, self._c)))

    def _apply(self, form: int, x: Reals, out: Reals) -> None:
        self._kernels.to_lanes(x, self._x)
        part = partial(self._kernel, form, self._d, self._c, self._x)
        list(self._team.map(part, self._sums, *self._parts))
        self._kernels.from_lanes(self._sums, out)

    def plain(self, x: Reals, out: Reals) -> None:
        self._apply(self._kernels.PLAIN, x, out)

    def transposed(self, x: Reals, out: Reals) -> None:
        self._apply(self._kernels.TRANSPOSED, x, out)

    def symmetric(self, x: Reals, out: Reals) -> None:
        self._apply(self._kernels.SYMMETRIC, x, out)


def _rounded(values: Floats, precision: np.dtype) -> Reals:
    if values.dtype == precision:
        return values
    return np.where(np.abs(values) > 1e-12, values, 0).astype(precision)
