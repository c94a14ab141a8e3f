"""The theory's predictions for a model at N = ∞.

The bulk is the continuous part of the weights' spectrum, and an outlier is a value outside it.
A window is an interval of time during which an outlier lies above the bulk.
A mode is an eigenvector of XXᵀ for the inputs X, and a block is a group of modes with the same
eigenvalue. Null modes have the eigenvalue 0.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from theory.dyson import outlier, support, teacher_weight
from theory.dyson.bulk import Bulk, bulk_at
from theory.dyson.family import Family
from theory.errors import LARGEST_SCALE, Floats, InputError, checked_array, checked_number
from theory.model.described import Described, decoupled_directions
from theory.model.labelled import by_name
from theory.windows.kinds import timeline
from theory.windows.timeline import Timeline


class BestStop(NamedTuple):
    time: Floats
    overlap: Floats


@dataclass(frozen=True)
class Limit(Described):
    """The methods of `Model` that do not depend on the size N."""

    @by_name
    def edge(self, t: ArrayLike) -> Floats:
        """Returns the top edge L of the bulk.

        Args:
            t: The time.

        Returns:
            An array with the shape of `t`.

        >>> from theory import Model
        >>> Model().edge([0, 10]).round(3).tolist()
        [4.0, 3.733]
        """
        (edge,) = self._for_bulk._map(
            lambda profile, fold: [fold.position * profile.unit], t, edgeless=np.inf
        )
        return edge

    @by_name
    def theta_c(self, t: ArrayLike) -> Floats:
        """Returns the θ above which an outlier stands over the bulk.

        Args:
            t: The time.

        Returns:
            An array with the shape of `t`. It is inf where nothing has been learned.

        >>> from theory import Model
        >>> Model().theta_c([0, 10]).round(3).tolist()
        [inf, 1.857]
        """
        return self._map(
            lambda profile, fold: [outlier.threshold(profile, fold)], t, edgeless=np.inf
        )[0]

    @by_name
    def outlier(self, theta: ArrayLike, t: ArrayLike) -> Floats:
        """Returns the position of the top outlier, and NaN where there is none.

        Args:
            theta: The teacher's strength.
            t: The time.

        Returns:
            An array with the shape that the arguments broadcast to.

        >>> from theory import Model
        >>> Model().outlier([1, 6], t=10).round(3).tolist()
        [nan, 7.902]
        """
        return self._map(outlier.top_outlier, t, checked_theta(theta))[0]

    @by_name
    def overlap(self, theta: ArrayLike, t: ArrayLike) -> Floats:
        """Returns (u·v)² for the top eigenvector u and teacher v, or 0 if there is no outlier.

        If singular values are observed, u is the top left singular vector.

        Args:
            theta: The teacher's strength.
            t: The time.

        Returns:
            An array with the shape that the arguments broadcast to.

        >>> from theory import Model
        >>> Model().overlap([[2], [6]], t=[1, 10, 100]).shape
        (2, 3)
        """
        return self._map(outlier.top_outlier, t, checked_theta(theta), edgeless=(np.nan, 0))[1]

    @by_name
    def right_overlap(self, theta: ArrayLike, t: ArrayLike) -> Floats:
        """Returns the teacher's overlap with the top right singular vector, the learned feature.

        >>> from theory import Model
        >>> round(float(Model(aspect=4).right_overlap(6, t=10)), 4)
        0.5467
        """
        return self.right.overlap(theta, t)

    @by_name
    def density(self, x: ArrayLike, t: ArrayLike) -> Floats:
        """Returns the density of the bulk. It leaves out any atom at zero, which `cdf` includes.

        Args:
            x: Eigenvalues, or singular values.
            t: The time.

        Returns:
            An array with the shape that the arguments broadcast to.

        >>> from theory import Model
        >>> Model().density([0, 5], t=0).round(4).tolist()
        [0.1592, 0.0]
        """
        return self._map_bulk(Bulk.density, x, t)

    @by_name
    def teacher_density(self, theta: ArrayLike, x: ArrayLike, t: ArrayLike) -> Floats:
        """Returns the bulk eigenvectors' total overlap with the teacher, per unit of x.

        Its integral over x, plus the overlaps of the `outliers` and of any null vectors, is 1.
        Divide it by `density` × the number of eigenvalues to get one eigenvector's mean overlap.
        For singular values, the left vectors are used; see `right`.

        Args:
            theta: The teacher's strength.
            x: Eigenvalues, or singular values.
            t: The time.

        Returns:
            An array with the shape that the arguments broadcast to.

        >>> from theory import Model
        >>> Model().teacher_density(6, [0, 10, 20], t=2000).round(4).tolist()
        [0.0087, 0.0292, 0.0621]
        """
        family = self._family
        thetas, points, times = np.broadcast_arrays(
            checked_theta(theta), checked_array("x", x), self._bulk_times(t)
        )
        result = np.empty(points.shape)
        for time in np.unique(times):
            bulk, here = bulk_at(family, time), times == time
            result[here] = teacher_weight.teacher_density(bulk, points[here], thetas[here])
        return result[()]

    @by_name
    def cdf(self, x: ArrayLike, t: ArrayLike) -> Floats:
        """Returns the fraction of the bulk at or below x."""
        return self._map_bulk(Bulk.cdf, x, t)

    @by_name
    def stieltjes(self, z: ArrayLike, t: ArrayLike, by_block: bool = False) -> NDArray[Any]:
        """Returns the solution G(z) = Σ αₖ gₖ(z) of the Dyson equation.

        Here αₖ is block k's share of the modes, and gₖ is the resolvent's diagonal in that block.
        G tends to 1/z, and −Im G/π just above the real axis is the density. For singular values,
        G is the Stieltjes transform of a law that puts half of each value σ at σ and half at −σ.

        Args:
            z: Complex points. A real one counts as just above the axis.
            t: The time.
            by_block: If True, returns each gₖ instead, along a new last axis. Any null modes follow
                the blocks. For singular values, a last entry holds the g of the weights' rows.

        Returns:
            A complex array with the shape that the arguments broadcast to.

        >>> from theory import Model
        >>> round(float(Model().stieltjes(5, t=0).real), 6)
        0.25
        """
        points = np.asarray(z)
        parts = (checked_array("z", part, -1e150, 1e150) for part in (points.real, points.imag))
        points, times = np.broadcast_arrays(next(parts) + 1j * next(parts), self._bulk_times(t))
        family, count = self._for_bulk._family, self._for_bulk.setup.modes.fractions.size
        blocks = (count + self.setup.observed.embedding.copies - 1,) * by_block
        result = np.empty((*points.shape, *blocks), complex)
        for time in np.unique(times):
            bulk = (
                Bulk(family.profile([0], np.array([time])), None)
                if by_block
                else bulk_at(family, time)
            )
            mean, each = bulk.resolvent(points[times == time])
            result[times == time] = each if by_block else mean
        return result[()]

    def support(self, t: float) -> list[tuple[float, float]]:
        """Returns the intervals of the bulk, in rising order. An atom at zero is (0, 0)."""
        t = checked_number("t", t, 0, np.inf)
        if np.isinf(edge := float(self.edge(t))):
            return [(-edge if self.setup.observed.is_signed else 0.0, edge)]
        return support.intervals(bulk_at(self._for_bulk._family, t), edge)

    def outliers(self, theta: float, t: float) -> list[tuple[float, float]]:
        """Returns (position, overlap) of every outlier, largest first.

        Outliers can lie above the bulk, below it, or in its gaps.
        If singular values are observed, the overlaps refer to the left singular vectors.
        """
        theta, t = (
            checked_number("theta", theta, 0, LARGEST_SCALE),
            checked_number("t", t, 0, np.inf),
        )
        if self.setup.edgeless(self.setup.checked_times(t)):
            return []
        return support.outliers(
            bulk_at(self._family, t), self._family.profile([0], np.array([t])), theta
        )

    def windows(self, theta: float) -> list[tuple[float, float]]:
        """Returns the intervals of time with an outlier over the bulk. The last may end at inf.

        Args:
            theta: One strength of the teacher.

        Returns:
            A (start, end) for each window, in order. With a step size, these are the window's first
            and last step.

        >>> from theory import Model
        >>> np.round(Model().windows(6), 2).tolist()
        [[0.33, 159.94]]
        """
        theta = checked_number("theta", theta, 0, LARGEST_SCALE)
        return self._timeline.windows(self._checked_for_timeline([theta]))[0]

    def common_windows(self, theta: float) -> list[tuple[float, float]]:
        """Returns the intervals of time in which every direction has an outlier over the bulk.

        Args:
            theta: One value, which multiplies all the strengths.

        Returns:
            A list of (start, end), as from `windows`. It is empty if there is no such time.

        >>> from theory import Model
        >>> model = Model(strengths=[3, 7], teacher=[[0.9, 0.1], [0.1, 0.9]])
        >>> np.round(model.common_windows(1), 2).tolist()
        [[1.03, 38.43]]
        """
        common = [(0.0, np.inf)]
        for direction in decoupled_directions(self):
            pairs = product(common, direction.windows(theta))
            shared = ((max(a, c), min(b, d)) for (a, b), (c, d) in pairs)
            common = [(start, end) for start, end in shared if start <= end]
        return common

    @by_name
    def regime(self, theta: ArrayLike) -> Any:
        """Returns the name of the regime, which says when an outlier lies above the bulk.

        It is "weak" with no window, "transient" with one that ends, "strong" with one that never
        ends, and "reentrant" with several.

        Args:
            theta: The teacher's strength.

        Returns:
            A name, or an array of names with the shape of `theta`.

        >>> from theory import Model
        >>> Model().regime([0.5, 6, 30]).tolist()
        ['weak', 'transient', 'strong']
        """
        names = self._timeline.regimes(0, self._checked_for_timeline(theta))
        return names if np.ndim(theta) else str(names)

    @by_name
    def t_opt(self, theta: ArrayLike) -> Floats:
        """Returns the time of the largest overlap, or NaN if there is never an outlier.

        The result is inf if no finite time beats the overlap at t = ∞.
        """
        return self.best_stop(theta).time

    @by_name
    def best_stop(self, theta: ArrayLike) -> BestStop:
        """Returns the best time to stop, `t_opt`, and the overlap at that time.

        If the weights start at zero, the time can be 0, which stands for the limit t → 0⁺.
        If singular values are observed, the overlap refers to the left vector; see `right`.

        Args:
            theta: The teacher's strength.

        Returns:
            `time` and `overlap`, each with the shape of `theta`.

        >>> from theory import Model
        >>> np.round(Model().best_stop(6), 2).tolist()
        [16.94, 0.85]
        """
        thetas = self._checked_for_timeline(theta)
        columns = self._timeline.best_stop(thetas.ravel())
        return BestStop(*(column.reshape(thetas.shape)[()] for column in columns))

    @cached_property
    def _family(self) -> Family:
        return Family.of([self.setup])

    @cached_property
    def _for_bulk(self) -> Self:
        """This model with only its first direction. The bulk does not depend on the teacher."""
        return self.direction(0)

    @cached_property
    def _timeline(self) -> Timeline:
        return timeline([self.setup])

    def _checked_for_timeline(self, theta: ArrayLike) -> Floats:
        thetas = checked_theta(theta)
        self.setup.require_resolved(thetas, self._timeline.levels(0))
        return thetas

    def _map(
        self,
        function: Callable[..., Sequence[Floats]],
        t: ArrayLike,
        *others: Floats,
        edgeless: Any = np.nan,
    ) -> list[Floats]:
        times = self.setup.checked_times(t)
        lost = self.setup.edgeless(times)
        columns = self._family.map(function, 0, np.where(lost, 0, times), *others)
        fills = np.broadcast_to(edgeless, len(columns))
        return [
            np.where(lost, fill, column)[()] for fill, column in zip(fills, columns, strict=True)
        ]

    def _bulk_times(self, t: ArrayLike) -> Floats:
        times = self.setup.checked_times(t)
        if self.temperature and self.setup.null_fraction and self.setup.edgeless(times).any():
            raise InputError(f"{self.setup.no_limit}; it has no law there either")
        return times

    def _map_bulk(
        self, function: Callable[[Bulk, Floats], Floats], x: ArrayLike, t: ArrayLike
    ) -> Floats:
        points, times = np.broadcast_arrays(checked_array("x", x), self._bulk_times(t))
        result = np.empty(points.shape)
        for time in np.unique(times):
            bulk = bulk_at(self._for_bulk._family, time)
            result[times == time] = function(bulk, points[times == time][None])[0]
        return result[()]


def checked_theta(theta: ArrayLike) -> Floats:
    return checked_array("theta", theta, 0, LARGEST_SCALE)
