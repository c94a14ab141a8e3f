"""Stochastic gradient descent on explicit samples: A += η (M/b)(Y_b − A X_b) X_bᵀ.

A is the weights, and η is the step size. X_b and Y_b are the inputs and targets of a minibatch,
which has b of the M samples. The teacher is θ a vᵀ.

Every row of A follows the same linear map. So the weights are those at θ = 0, plus θ a wᵀ. The
vector w is trained as an extra row of A, which starts at 0 and has the targets vᵀX.

With small minibatches, several steps are computed together as a block. Let β be the momentum, and
h = ηM/b. Let Gⱼ be the factor by which weight decay and momentum scale an update after j steps.
Let A and P be the weights at the block's start and one step before. With the residuals Rⱼ at step
j, the weights after k steps are

    Aₖ = Gₖ A − β Gₖ₋₁ P + h Σ Gₖ₋₁₋ⱼ Rⱼ Xⱼᵀ over j < k.

So Rₖ = Yₖ − Aₖ Xₖ is a triangular system for all the block's residuals.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from mcflow.batching import require_wanted
from mcflow.costs import Cost
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import Draws, Source, written_out_cost, written_out_memory
from mcflow.draws.stream import BATCHES, Streams
from mcflow.learners.base import SteppedLearner
from mcflow.learners.stepped import Stepped, stepped_for
from mcflow.weights.base import Reals, Weights
from mcflow.weights.forms import Spiked, Whole
from theory.errors import ConvergenceError, Floats, InputError
from theory.results.case import Case, describe

# A block has about this many samples. A larger block has faster products, but a larger system.
_BLOCK = 72
_DIVERGED = 1e6  # a run has diverged once a squared residual is this many times its initial scale
# To predict divergence, a run is split into this many rounds. An error that grows by 10% in each
# round grows by more than `_DIVERGED` in all.
_ROUNDS = 200


class Sizes(NamedTuple):
    """The largest squared lengths of an input and of a target, and the top eigenvalue of XXᵀ."""

    input: float
    target: float
    mode: float


def _noise_gain(case: Case, steps: float) -> tuple[float, float]:
    """Returns how much minibatch noise amplifies the error, and the inputs' effective dimension.

    The first number, the gain, is the squared error that the noise adds in `steps` steps, divided
    by the squared error before them. For many steps with a small b, and no weight decay or
    momentum, it is η tr(XXᵀ)/2b. The second number is the participation ratio of XXᵀ's eigenvalues.
    """
    model, samples, size = case.model, case.samples, case.setup.batch_at(case.n)
    eta, beta, modes = model.step_size or 0, model.momentum, model.setup.modes
    live = modes.singular_values > 0
    squares, counts = modes.singular_values[live] ** 2, case.n * modes.fractions[live]
    rates = squares + model.weight_decay
    gathered = squares**2 / rates * -np.expm1(-2 * eta * rates * steps) * (1 - beta**steps)
    left_out = 1 if model.online else (samples - size) / max(samples - 1, 1)
    noise = eta / (2 * size * (1 - beta)) * left_out
    return float(noise * (counts @ gathered)), float(
        (counts @ squares) ** 2 / (counts @ squares**2)
    )


class Sgd(SteppedLearner):
    words = "steps of SGD, which all theta share"

    def __init__(self, case: Case, source: Source) -> None:
        super().__init__(case, source)
        model, self._size = case.model, case.setup.batch_at(case.n)
        self._steps = steps = max(round(_BLOCK / self._size), 1)
        self._eta, self._beta = model.step_size or 0, model.momentum
        self._h = self._eta * self._samples / self._size
        self._g = g = np.zeros(steps + 2)  # g[j] is the module docstring's Gⱼ, and g[-1] is G₋₁
        g[0] = 1
        kept = 1 + self._beta - self._eta * model.weight_decay
        for j in range(steps):
            g[j + 1] = kept * g[j] - self._beta * g[j - 1]
        self._step_of = np.arange(steps).repeat(self._size)
        self._plain = not (self._beta or model.weight_decay)
        self._stepped = stepped_for(case)
        self._dtype = dtype = self._stepped.dtype
        self._gemm, self._syrk, self._trmm, self._dot = get_blas_funcs(
            ["gemm", "syrk", "trmm", "dot"], dtype=dtype
        )
        self._trtri, self._short_g = get_lapack_funcs("trtri", dtype=dtype), g.astype(dtype)
        if steps > 1:
            lags = (self._step_of - self._step_of[:, None] - 1).clip(-1)
            self._coupling = np.asfortranarray(self._h * g[lags], dtype)

    @property
    def _samples(self) -> int:
        """The number of samples M. The inputs and the label noise are divided by √M."""
        return self.case.samples

    @classmethod
    def _samples_bytes(cls, key: DrawKey) -> int:
        return written_out_memory(key)

    @classmethod
    def _samples_cost(cls, case: Case, key: DrawKey) -> Cost:
        return written_out_cost(key)

    @classmethod
    def memory(cls, case: Case, key: DrawKey, times: int) -> int:
        block = 24 * max(case.setup.batch_at(case.n), 2 * _BLOCK) * sum(case.shape)
        return int((2 * times + 8) * cls.bytes_each(case) + cls._samples_bytes(key) + block)

    @classmethod
    def cost(cls, case: Case, key: DrawKey) -> Cost:
        model = case.model
        products = (4 + 6 * bool(model.momentum)) * (case.shape.entries + case.n * model.rank)
        sample = Cost(matrix_flops=products, vector_flops=200 * case.n, scalar_flops=450)
        count = float(case.setup.batch_at(case.n) * case.times.max())
        return cls._samples_cost(case, key) + count * sample

    @classmethod
    def require_convergence(cls, case: Case) -> None:
        model, last = case.model, case.setup.simulated_times(case.times, case.n).max()
        gain, modes = _noise_gain(case, last // _ROUNDS)
        # A gain above 1.1 makes the mean squared error diverge. But with few modes, and more so
        # with momentum, a typical run grows far more slowly than the mean, so raise the limit.
        if gain > 1.1 + (2 + 10 * model.momentum) / modes:
            size = case.setup.batch_at(case.n)
            point = case.parameters | {"step_size": model.step_size, "batch_size": size}
            limit = (model.step_size or 0) / _noise_gain(case, np.inf)[0]
            raise InputError(
                f"SGD is sure to diverge by step {last:.0f} at {describe(point)}; raise "
                f"batch_size, or take a step_size below {limit:.2g}"
            )

    def _begin_samples(self, draws: Draws, row: int) -> tuple[Floats, Sizes]:
        """Prepares a realization's samples. Returns the initial weights and the samples' sizes."""
        start, x, z = self._written_out(draws, row)
        taught = np.array(self.case.model.strengths)[:, None] * draws.teacher(row)[1] @ x
        targets = np.hstack([z.T, taught.T])
        # Each row here is one sample. The targets have a column for each row of the weights.
        self._inputs, self._targets = (each.astype(self._dtype, "C") for each in (x.T, targets))
        streams = Streams(draws.key.seed, draws.realizations[row : row + 1], [BATCHES])
        self._order, self._stream = np.arange(draws.samples), streams.states[0]
        return start, Sizes(*(np.vecdot(each, each).max() for each in (x.T, targets, x)))

    def _take_batches(self, x: Reals, targets: Reals) -> None:
        """Fills the rows of `x` and `targets` with the samples of the next minibatches."""
        from mcflow.kernels.paths import take_batches

        take_batches(self._stream, self._order, self._size, self._inputs, self._targets, x, targets)

    def _begin(self, draws: Draws, row: int, theta: Floats) -> None:
        start, self._sizes = self._begin_samples(draws, row)
        entries = np.vstack([start, np.zeros((self.case.model.rank, self.case.n))]).copy()
        self._now, self._first = self._stepped(entries), 0
        self._before = self._now.copy() if self._beta else self._now
        self._x, self._r = (
            np.empty((self._step_of.size, length), self._dtype) for length in entries.shape[::-1]
        )
        first_output = self._sizes.input * np.mean(start**2) * len(start)
        self._bound = _DIVERGED * (self._sizes.target + first_output)
        self._find_residuals()

    def _find_residuals(self) -> None:
        """Draws the minibatches for the next block of steps, and solves for their residuals."""
        x, r, g = self._x, self._r, self._short_g
        self._take_batches(x, r)
        # BLAS expects column-major arrays, so it gets the transposes. It updates `r` in place.
        seen = x if self._plain else x * g[self._step_of, None]
        self._gemm(-1, self._now.rounded.T, seen.T, 1, r.T, trans_a=True, overwrite_c=True)
        if self._beta:
            before, seen = self._before.rounded, x * g[self._step_of - 1, None]
            self._gemm(self._beta, before.T, seen.T, 1, r.T, trans_a=True, overwrite_c=True)
        if self._steps > 1:
            triangle = self._syrk(1, x.T, trans=True)
            triangle *= self._coupling
            # At this size, inverting and multiplying takes half the time of a triangular solve.
            inverse, _ = self._trtri(triangle, unitdiag=True, overwrite_c=True)
            self._trmm(1, inverse, r.T, side=True, diag=True, overwrite_b=True)
        self._good = self._steps
        if not self._dot(r.ravel(), r.ravel()) <= self._bound:
            with np.errstate(over="ignore", invalid="ignore"):
                diverged = ~(np.vecdot(r, r, dtype=float) <= self._bound)
            self._good = self._step_of[diverged].min(initial=self._steps)

    def _after(self, steps: int, out: Stepped) -> Stepped:
        """Advances `out` by `steps` steps from the block's start, and returns it.

        `out` must hold the weights at the block's start.
        """
        if steps > self._good:
            raise self._divergence(self._first + self._good)
        if count := steps * self._size:
            x, r, g = self._x[:count], self._r[:count], self._g
            x = x if self._plain else x * self._short_g[steps - 1 - self._step_of[:count], None]
            out.step(g[steps], -self._beta * g[steps - 1], self._before, self._h, x, r)
        return out

    def _at(self, step: int) -> Floats:
        """Returns the weights after `step` steps.

        Blocks start at fixed steps, so earlier calls do not affect the result.
        """
        while step > self._first + self._steps:
            require_wanted()
            before = self._after(self._steps - 1, self._now.copy()) if self._beta else self._now
            self._now, self._before = self._after(self._steps, self._now), before
            self._first += self._steps
            self._find_residuals()
        return self._after(step - self._first, self._now.copy()).entries

    def _divergence(self, step: int) -> ConvergenceError:
        # The Hessian of a minibatch's loss has no eigenvalue above `_sizes.mode + batch`. So a step
        # of size `safe` cannot overshoot the minimum.
        batch = self._samples * self._sizes.input / self._size
        safe = (1 - self._beta) / (self._sizes.mode + batch + self.case.model.weight_decay)
        point = self.case.parameters | {"step_size": self._eta, "batch_size": self._size}
        return ConvergenceError(
            f"SGD has diverged by step {step} in realization {self._realization} of "
            f"{describe(point)}; a step_size of {safe:.2g} is safe"
        )

    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        found = np.array([self._at(int(t)) for _ in self._rows(draws, theta) for t in times])
        noise, fitted = np.split(found, [-self.case.model.rank], axis=1)
        whole, thetas = Whole(noise, fitted), np.tile(theta.T, (len(draws.realizations), 1))
        b = whole.noise_matrices(np.arange(whole.count))
        return Spiked(b, whole.noise, self._teachers(draws, times.size), fitted.copy(), thetas)
