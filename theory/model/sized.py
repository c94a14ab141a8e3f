"""`Model`, which adds predictions at a finite size N to those at N = ∞.

The edge law is the universal distribution of the scaled top eigenvalue and overlap near the
threshold θ_c. docs/methods/theory.md defines it and its symbols, under "Finite N".
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from theory.errors import Floats, InputError, checked_array
from theory.finite import prediction as finite_size
from theory.finite.losses import loss
from theory.finite.prediction import EdgeScales, Expected, Prediction
from theory.model.labelled import by_name
from theory.model.limit import Limit, checked_theta
from theory.setup.definition import Setup
from theory.setup.features import to_features

_FEW_MODES = 30
_LARGEST_WHOLE = 1e15
_ONE_MODE = 1 - 1e-9


@dataclass(frozen=True)
class Model(Limit):
    """A student that learns the teacher θ Σ sₐ vₐ vₐᵀ from inputs with this spectrum.

    The inputs X hold M samples of dimension N. A mode is an eigenvector of XXᵀ, and a block is a
    group of modes with the same singular value of X. In the null block that value is 0.

    Methods that take times or θ broadcast over arrays, and over DataArrays by name. 0 and inf are
    valid times. If the teacher has several directions, this model predicts the bulk and the losses.
    Use `direction(a)` for the other predictions.

    Args:
        spectrum: X's singular values, from `Spectrum`. By default, half are 1 and half are 0.1.
        gamma: Samples per dimension, M/N. It is 1 unless data sets it.
        teacher: "even", "random", or a list of its squared norm (mass) in each block of the
            spectrum, with the null block last. If the spectrum comes from data, a covariance or a
            list, it can be a vector (N,) in the features' basis. For several directions, give a
            list of masses for each, or an (N, r) array.
        init_scale: The size of the initial weights.
        noise: The size of the label noise.
        step_size: If given, gradient descent replaces the flow, and times count steps.
        momentum: The heavy-ball momentum. It needs a `step_size`.
        weight_decay: The ridge penalty's strength.
        observable: "symmetric" for the eigenvalues of A + Aᵀ, or "singular" for the singular
            values of A. Overlaps and `t_opt` then refer to the left singular vector; see
            `right` for the other. It is "singular" by default if there is an `aspect`.
        strengths: The sₐ of up to 16 orthonormal directions, in units of θ.
        noise_law: The label noise's distribution, with variance 1: "gaussian", "rademacher",
            "uniform", "laplace" or "student:ν", as in "student:5". The predictions assume Gaussian
            noise. For ν ≤ 4 they do not apply, apart from the mean losses.
        init: The start: "goe", which is symmetric, or "iid", the default with an `aspect`.
        aspect: Outputs per input. The weights are then K × N, with K = round(aspect · N).
        temperature: Langevin noise in the learning.
        batch_size: SGD with this many samples a step. The predictions remain those for a full
            batch, and serve only for comparison.
        batch_fraction: SGD with this share of the samples a step, so that a large-N limit exists.
        online: With a `batch_size`, each step takes fresh samples from the population.
        learner: The name of the user's learner in a stored study. Give the function itself to
            `mcflow.simulate(model, learner=f)`.

    >>> from theory import Spectrum
    >>> model = Model(Spectrum.two_block(alpha=0.5, lambda_minus=0.1), gamma=1)
    >>> round(float(model.overlap(theta=6, t=10)), 4)
    0.8484
    """

    @by_name
    def edge_scales(self, t: ArrayLike) -> EdgeScales:
        """Returns the factors κ, κ_F and r, which scale this model onto the edge law."""
        return EdgeScales(*self._map(finite_size.edge_scales, t))

    @by_name
    def nearly_symmetric(self, t: ArrayLike, n: ArrayLike) -> NDArray[np.bool_]:
        """Returns True where the weights are too nearly symmetric for the edge law to hold.

        That happens only for singular values, soon after a GOE start.
        """
        return self._map(finite_size.nearly_symmetric, t, _checked_sizes(n), edgeless=0)[0] > 0

    @by_name
    def w(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Floats:
        """Returns (1/θ_c − 1/θ) divided by the transition's width in 1/θ at size `n`."""
        return self._with_whole_modes(Model._w, checked_theta(theta), t, n)[0]

    @by_name
    def theta_at_w(self, w: ArrayLike, t: ArrayLike, n: ArrayLike) -> Floats:
        """Returns the θ that gives this `w`, and NaN where none does."""
        return self._with_whole_modes(Model._theta_at_w, checked_array("w", w), t, n)[0]

    def _w(self, theta: Floats, t: ArrayLike, n: ArrayLike) -> list[Floats]:
        with np.errstate(divide="ignore"):
            return [(1 / self.theta_c(t) - 1 / theta) * self._w_per_unit(t, n)]

    def _theta_at_w(self, w: Floats, t: ArrayLike, n: ArrayLike) -> list[Floats]:
        with np.errstate(divide="ignore", invalid="ignore"):
            inverse = 1 / self.theta_c(t) - w / self._w_per_unit(t, n)
            return [np.where(inverse > 0, 1 / inverse, np.nan)]

    def _w_per_unit(self, t: ArrayLike, n: ArrayLike) -> Floats:
        scales = self.edge_scales(t)
        return np.cbrt(scales.kappa * _checked_sizes(n)) / scales.kappa_f

    @by_name
    def expected(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Expected:
        """Returns the mean top eigenvalue and overlap at size `n`, on both sides of the threshold.

        The bulk's edge can be due to so small a share of the modes that size `n` has less than one
        of them. Then this method, `prediction`, `w` and `theta_at_w` use the model `at_size(n)`.

        Args:
            theta: The teacher's strength.
            t: The time.
            n: The matrix size.

        Returns:
            `top` and `overlap`, each with the shape that the arguments broadcast to.

        >>> np.round(Model().expected(6, t=160, n=500), 2).tolist()
        [18.26, 0.13]
        """
        prediction = self.prediction(theta, t, n)
        return Expected(prediction.top, prediction.overlap)

    @by_name
    def prediction(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Prediction:
        """Returns the `expected` means, their uncertainty, and the draws' spread and skewness.

        The skewnesses come from the edge law, so they hold for large `n`. `overlap_skewness` is NaN
        where w > 0.25, for the right overlap, and where `edge_modes` is 100 or less.
        """
        return Prediction(*self._with_whole_modes(self._prediction_of, checked_theta(theta), t, n))

    @by_name
    def train_loss(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Floats:
        """Returns the mean of ‖Y − AX‖²/(2N), for the labels Y, the weights A and the M inputs X.

        The mean is exact, except in two cases:

        - For Gaussian inputs of rank over 2000, the relative error is of order 1/N². If also
          |M − N| < 100, the error is of order t/N², and the result is NaN beyond t = (N/100)².
        - For inputs sampled from a population, the mean is exact only at t = 0 and for a
          least-squares fit. At other times it is NaN, unless the value at N = ∞ is good to 1e-4.

        Args:
            theta: The teacher's strength.
            t: The time.
            n: The matrix size N. M and the blocks' sizes are rounded to whole numbers at this size.

        Returns:
            An array with the shape that the arguments broadcast to.

        >>> round(float(Model().train_loss(6, t=10, n=500)), 6)
        0.206881
        """
        return self._mean_loss(theta, t, n, tested=False)

    @by_name
    def test_loss(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Floats:
        """Returns the mean loss on fresh label noise. Gaussian inputs are also drawn afresh.

        >>> round(float(Model().test_loss(6, t=10, n=500)), 6)
        0.75444
        """
        return self._mean_loss(theta, t, n, tested=True)

    def _mean_loss(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike, *, tested: bool) -> Floats:
        thetas, times, sizes = np.broadcast_arrays(
            checked_theta(theta), self.setup.optimizer.checked_times(t), _checked_sizes(n)
        )
        means = np.empty(sizes.shape)
        for size in np.unique(sizes):
            if size % 1:
                raise InputError(f"n is {size:.12g}, but must be whole")
            here = sizes == size
            found = loss(self.setup, thetas[here], times[here], int(size), tested=tested)
            means[here] = found.known_mean
        return means[()]

    def to_features(self, a: ArrayLike, v: ArrayLike) -> tuple[Floats, Floats]:
        """Converts `mcflow.replay`'s results from the eigenbasis of XXᵀ to the features' basis.

        A store holds no basis, so build this model from the same data and teacher as the run.

        Args:
            a: The weights, (K, N).
            v: The teacher, (N,), or with several directions (N, r).

        Returns:
            `a` and `v` in the features' basis. A teacher given as a vector comes back normalised.

        >>> import mcflow
        >>> from theory import Spectrum
        >>> model = Model(Spectrum.from_covariance([[2, 1], [1, 3]]), teacher=[3, -4])
        >>> ds = mcflow.simulate(model, times=10, realizations=1, seed=1)
        >>> a, v = model.to_features(*mcflow.replay(ds, realization=0, theta=6, time=10))
        >>> v.round(6).tolist()
        [0.6, -0.8]
        """
        return to_features(self.setup, a, v)

    def _with_whole_modes(
        self, function: Callable[..., Sequence[Floats]], x: Floats, t: ArrayLike, n: ArrayLike
    ) -> list[Floats]:
        """Returns `function(model, x, t, n)`, where `model` is normally this one.

        At N = ∞, a tiny fraction p of the modes can set the bulk's edge. If p·n < 1, a matrix of
        size n has no such mode and lacks that edge, so `model` is then `at_size(n)`.
        """
        times, sizes = self.setup.checked_times(t), _checked_sizes(n)
        columns = [np.array(column) for column in function(self, x, times, sizes)]
        (share,) = self._map(finite_size.edge_share, times)
        x, times, sizes, thin = np.broadcast_arrays(x, times, sizes, share * sizes < _ONE_MODE)
        for size in np.unique(sizes[thin]):
            here = thin & (sizes == size)
            model = self._in_place_of_thin_edge(float(size), float(times[here][0]))
            found = function(model, x[here], times[here], size)
            for column, values in zip(columns, found, strict=True):
                column[here] = values
        return [column[()] for column in columns]

    def _in_place_of_thin_edge(self, n: float, t: float) -> Model:
        cause = f"at t = {t:g} the edge is set by less than one of n = {n:g} modes"
        if n % 1 or n > _LARGEST_WHOLE:
            raise InputError(f"{cause}; that takes a whole n up to {_LARGEST_WHOLE:g}")
        try:
            return self.at_size(int(n))
        except InputError as error:
            raise InputError(f"{cause}, and {error}") from None

    def _prediction_of(
        self, model: Model, theta: ArrayLike, t: ArrayLike, n: ArrayLike
    ) -> Prediction:
        predict = partial(finite_size.predict, random=self.setup.random_teacher)
        found = Prediction(*model._map(predict, t, checked_theta(theta), _checked_sizes(n)))
        return with_unknowns(self.setup, found, t)


def realized_prediction(model: Model, theta: ArrayLike, t: ArrayLike, n: int) -> Prediction:
    """Returns `Model.prediction` for `model.at_size(n)`, whose counts are whole at size `n`."""
    return model._prediction_of(model.at_size(n), theta, t, n)


def with_unknowns(setup: Setup, found: Prediction, t: ArrayLike) -> Prediction:
    """Returns the prediction, with NaN for the uncertainties that this model leaves unknown."""
    # If only a few modes of a random spectrum set the edge, their scatter between draws outweighs
    # the predicted uncertainty.
    unknown = setup.edgeless(t) | (setup.spectrum.drawn & (found.edge_modes <= _FEW_MODES))
    unknown = unknown | bool(setup.caveat)
    return found._replace(
        top_uncertainty=np.where(unknown, np.nan, found.top_uncertainty)[()],
        overlap_uncertainty=np.where(unknown, np.nan, found.overlap_uncertainty)[()],
        overlap_skewness=np.where(unknown, np.nan, found.overlap_skewness)[()],
    )


def _checked_sizes(n: ArrayLike) -> Floats:
    return checked_array("n", n, 1, 1e30)
