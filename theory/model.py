"""What the theory says of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from theory.dyson import outlier, support
from theory.dyson.bulk import Bulk, bulk_at
from theory.dyson.family import Family
from theory.errors import LARGEST_SCALE, Floats, InputError, checked_array, checked_number
from theory.finite import prediction as finite_size
from theory.finite.prediction import EdgeScales, Expected, Prediction
from theory.setup.definition import Definition
from theory.setup.spectra import gaussian
from theory.windows.steps import timeline
from theory.windows.timeline import Timeline

NO_EDGE = "Gaussian inputs at gamma = 1 have no finite edge at t = inf, and so no outlier there"
_FEW_MODES = 30


class BestStop(NamedTuple):
    time: Floats
    overlap: Floats


@dataclass(frozen=True)
class Model(Definition):
    """A student that learns a rank-one teacher from inputs with this spectrum.

    `gamma` is 1 unless data sets it. `teacher` is "even", "random", or its mass in each block with
    the null block last; for a spectrum from data, it can be a vector in the features' basis.
    With a `step_size`, times count steps. `observable` is "symmetric" or "singular".
    Methods that take times or θ broadcast over arrays; 0 and inf are valid times.

    >>> from theory import Spectrum
    >>> model = Model(Spectrum.two_block(alpha=0.5, lambda_minus=0.1), gamma=1)
    >>> round(float(model.overlap(theta=6, t=10)), 4)
    0.8484
    """

    def edgeless(self, t: ArrayLike) -> NDArray[np.bool_]:
        """Where the bulk has no finite edge."""
        return np.isinf(t) & self._unbounded

    @property
    def _unbounded(self) -> bool:
        return self.spectrum.reaches_zero and self.noise > 0 and not self.weight_decay

    def edge(self, t: ArrayLike) -> Floats:
        """The top edge L of the bulk."""
        return self._map(lambda profile, fold: [fold.position * profile.unit], t, edgeless=np.inf)[
            0
        ]

    def theta_c(self, t: ArrayLike) -> Floats:
        """The θ above which an outlier stands over the bulk."""
        return self._map(
            lambda profile, fold: [outlier.threshold(profile, fold)], t, edgeless=np.inf
        )[0]

    def outlier(self, theta: ArrayLike, t: ArrayLike) -> Floats:
        """The position of the top outlier, and NaN where there is none."""
        return self._map(outlier.top_outlier, t, checked_theta(theta))[0]

    def overlap(self, theta: ArrayLike, t: ArrayLike) -> Floats:
        """(u·v)² of the top eigenvector u, and 0 where there is no outlier."""
        return self._map(outlier.top_outlier, t, checked_theta(theta), edgeless=(np.nan, 0))[1]

    def density(self, x: ArrayLike, t: ArrayLike) -> Floats:
        """The density of the bulk. An atom at zero is not part of it, and shows in `cdf`."""
        return self._map_bulk(Bulk.density, x, t)

    def cdf(self, x: ArrayLike, t: ArrayLike) -> Floats:
        """The fraction of the bulk at or below x."""
        return self._map_bulk(Bulk.cdf, x, t)

    def support(self, t: float) -> list[tuple[float, float]]:
        """The intervals of the bulk, in rising order. An atom at zero is (0, 0)."""
        t = checked_number("t", t, 0, np.inf)
        if np.isinf(edge := float(self.edge(t))):
            return [(-edge if self.observed.two_sided else 0.0, edge)]
        return support.intervals(bulk_at(self.family, t), edge)

    def outliers(self, theta: float, t: float) -> list[tuple[float, float]]:
        """(position, overlap) of each outlier above, below or in a gap, largest first."""
        theta, t = (
            checked_number("theta", theta, 0, LARGEST_SCALE),
            checked_number("t", t, 0, np.inf),
        )
        if self.edgeless(self._checked_times(t)):
            return []
        return support.outliers(
            bulk_at(self.family, t), self.family.profile([0], np.array([t])), theta
        )

    def windows(self, theta: float) -> list[tuple[float, float]]:
        """The intervals of time with an outlier over the bulk. The last may end at inf."""
        theta = checked_number("theta", theta, 0, LARGEST_SCALE)
        return self._timeline.windows(self._checked_for_timeline([theta]))[0]

    def regime(self, theta: ArrayLike) -> Any:
        """By the windows: weak (none), transient (one), strong (one, endless) or reentrant."""
        names = self._timeline.regimes(0, self._checked_for_timeline(theta))
        return names if np.ndim(theta) else str(names)

    def t_opt(self, theta: ArrayLike) -> Floats:
        """The time of the largest overlap: NaN if weak, and inf if none is larger than the last."""
        return self.best_stop(theta).time

    def best_stop(self, theta: ArrayLike) -> BestStop:
        """`t_opt` and the overlap there. With no initialisation it can be 0, the limit t → 0⁺."""
        thetas = self._checked_for_timeline(theta)
        columns = self._timeline.best_stop(thetas.ravel())
        return BestStop(*(column.reshape(thetas.shape)[()] for column in columns))

    def edge_scales(self, t: ArrayLike) -> EdgeScales:
        """κ, κ_F and r, which map the top of the spectrum onto the edge law."""
        self.observed.require_edge_law()
        return EdgeScales(*self._map(finite_size.edge_scales, t))

    def w(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Floats:
        """The scaling variable: the distance from the threshold in widths of its finite-N blur."""
        with np.errstate(divide="ignore"):
            return (1 / self.theta_c(t) - 1 / checked_theta(theta)) * self._w_per_unit(t, n)

    def theta_at_w(self, w: ArrayLike, t: ArrayLike, n: ArrayLike) -> Floats:
        """The θ that gives this `w`, and NaN where none does."""
        with np.errstate(divide="ignore", invalid="ignore"):
            inverse = 1 / self.theta_c(t) - checked_array("w", w) / self._w_per_unit(t, n)
            return np.where(inverse > 0, 1 / inverse, np.nan)[()]

    def _w_per_unit(self, t: ArrayLike, n: ArrayLike) -> Floats:
        scales = self.edge_scales(t)
        return np.cbrt(scales.kappa * _checked_sizes(n)) / scales.kappa_f

    def expected(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Expected:
        """The mean top eigenvalue and overlap at size `n`, on both sides of the threshold."""
        prediction = self.prediction(theta, t, n)
        return Expected(prediction.top, prediction.overlap)

    def prediction(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Prediction:
        """`expected` with its own uncertainty, and the spread and skewness over realizations."""
        self.observed.require_edge_law()
        return self.formal_prediction(theta, t, n)

    def formal_prediction(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Prediction:
        """For singular values too, where it gives no more than the size of finite-N effects."""
        return self._prediction_of(self, theta, t, n)

    def realized_prediction(self, theta: ArrayLike, t: ArrayLike, n: int) -> Prediction:
        """`formal_prediction` for the block sizes and M that size `n` realizes."""
        return self._prediction_of(self.at_size(n), theta, t, n)

    def _prediction_of(
        self, model: "Model", theta: ArrayLike, t: ArrayLike, n: ArrayLike
    ) -> Prediction:
        predict = partial(finite_size.predict, random=self.random_teacher)
        found = Prediction(*model._map(predict, t, checked_theta(theta), _checked_sizes(n)))
        # Where a few modes of a drawn spectrum set the top, their scatter swamps the theory's.
        unknown = self.edgeless(t) | (self.spectrum.drawn & (found.edge_modes <= _FEW_MODES))
        return found._replace(
            top_uncertainty=np.where(unknown, np.nan, found.top_uncertainty)[()],
            overlap_uncertainty=np.where(unknown, np.nan, found.overlap_uncertainty)[()],
        )

    @cached_property
    def family(self) -> Family:
        return Family.of([self])

    @cached_property
    def _timeline(self) -> Timeline:
        return timeline([self])

    def _checked_for_timeline(self, theta: ArrayLike) -> Floats:
        thetas = checked_theta(theta)
        if self._unbounded and (thetas > (last := self._timeline.levels(0)[-1])).any():
            raise InputError(f"{NO_EDGE}; windows are resolved for theta up to {last:.3g}")
        return thetas

    def _checked_times(self, t: ArrayLike) -> Floats:
        times = self.optimizer.checked_times(t)
        last = gaussian.LAST_TIME * self.optimizer.times_per_flow_time()
        if self._unbounded and ((times > last) & np.isfinite(times)).any():
            raise InputError(f"{NO_EDGE}; finite times are resolved up to {last:g}")
        return times

    def _map(
        self,
        function: Callable[..., Sequence[Floats]],
        t: ArrayLike,
        *others: Floats,
        edgeless: Any = np.nan,
    ) -> list[Floats]:
        times = self._checked_times(t)
        lost = self.edgeless(times)
        columns = self.family.map(function, 0, np.where(lost, 0, times), *others)
        fills = np.broadcast_to(edgeless, len(columns))
        return [
            np.where(lost, fill, column)[()] for fill, column in zip(fills, columns, strict=True)
        ]

    def _map_bulk(
        self, function: Callable[[Bulk, Floats], Floats], x: ArrayLike, t: ArrayLike
    ) -> Floats:
        points, times = np.broadcast_arrays(checked_array("x", x), self._checked_times(t))
        result = np.empty(points.shape)
        for time in np.unique(times):
            result[times == time] = function(bulk_at(self.family, time), points[times == time])
        return result[()]


def _checked_sizes(n: ArrayLike) -> Floats:
    return checked_array("n", n, 1, 1e30)


def checked_theta(theta: ArrayLike) -> Floats:
    return checked_array("theta", theta, 0, LARGEST_SCALE)
