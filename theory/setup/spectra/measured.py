"""Spectra computed from a user's data, covariance or singular values.

Such a spectrum has a fixed number N of modes (eigenvectors of XXᵀ), and includes the null modes,
whose singular value is 0.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from theory.errors import Floats, InputError
from theory.setup.spectra import eigenbasis, tables
from theory.setup.spectra.blocks import Discrete
from theory.setup.spectra.law import LARGEST_VALUE, SMALLEST_VALUE
from theory.setup.spectra.precision import Precision, rank_above

# With features scaled to length 1, a singular value below this share of the largest counts as 0.
# That covers the rounding of float32, and of text with seven digits.
_COLLINEAR = 1e-6
# An entry of a correlation matrix counts as exact if its estimated rounding error exceeds this. A
# number with so few digits, such as 0.9, was probably typed in and not rounded.
_TYPED = 0.01


@dataclass(frozen=True)
class Measured(Discrete):
    """A spectrum of N given values, in which each nonzero value is a block of one mode."""

    values: tuple[float, ...]  # all N, largest first
    samples: int | None = None
    # `basis` holds the nonzero modes' vectors as rows. If only singular values were given, it holds
    # each mode's feature index instead. It is None for a spectrum that was read from a store.
    basis: Any = field(default=None, compare=False, repr=False)
    stored_rotation: str | None = field(default=None, compare=False, repr=False)
    # The features' names, if the input had any. A results store does not hold them.
    features: tuple[str, ...] | None = field(default=None, compare=False, repr=False)

    def eigenvectors(self, direction: Floats | None = None) -> Floats:
        """Returns all N eigenvectors as columns.

        If the teacher's unit vector `direction` is given, the columns are oriented as a simulation
        assumes: the teacher's coordinates are positive, and equal on all null modes.
        """
        return eigenbasis.completed(self.basis, len(self.values), direction)

    def rotation(self, direction: Floats | None) -> Floats | None:
        """Returns the eigenvectors if data or a covariance gave them, and otherwise None."""
        if self.stored_rotation:
            return eigenbasis.decoded_rotation(self.stored_rotation, len(self.values))
        if self.basis is None or self.basis.ndim == 1:
            return None
        eigenbasis.require_storable(len(self.values))
        return self.eigenvectors(direction)

    def options(self) -> dict[str, Any]:
        return {"measured": self.values, "samples": self.samples}

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.values))

    def block_values(self) -> Floats:
        return np.array(self.values[: self.rank])

    def block_fractions(self) -> Floats:
        return np.full(self.rank, 1 / self.rank)

    def null_fraction(self, gamma: float) -> float:
        return 1 - self.rank / len(self.values)

    def checked_gamma(self, gamma: float | None) -> float:
        n = len(self.values)
        if self.samples is not None:
            if gamma is not None and round(gamma * n) != self.samples:
                raise InputError(
                    f"gamma is {gamma:g}, but the data has {self.samples} samples of {n} features"
                )
            return self.samples / n
        if gamma is not None and round(gamma * n) < self.rank:
            raise InputError(
                f"gamma {gamma:g} at n {n} is {round(gamma * n)} samples, too few for the "
                f"{self.rank} nonzero singular values given; null modes must be there as zeros"
            )
        return gamma or 1.0

    def rank_at(self, n: int, gamma: float) -> int:
        if n != len(self.values):
            raise InputError(f"n is {n}, but the input has {len(self.values)} features")
        return self.rank

    def in_feature_order(self, teacher: ArrayLike, ndim: int = 1) -> Floats:
        """Returns `teacher` as an array, with any named rows reordered to match `features`."""
        numbers, _ = checked_numbers("the teacher", teacher, ndim)
        names = tables.names_of(teacher, 0)
        return numbers[tables.matching_order(self.features, names, "feature", "teacher entry")]

    def teacher_masses(self, vector: ArrayLike) -> tuple[float, ...]:
        """Returns the share of the teacher's squared length that lies along each nonzero mode.

        `vector` is the teacher, with an entry for each feature. If there are null modes, one more
        share at the end covers them all.
        """
        v = self.in_feature_order(vector)
        if self.basis is None:
            raise InputError("a stored spectrum has no basis for a teacher; give its data again")
        if v.size != len(self.values):
            raise InputError(
                f"the teacher has {v.size} entries, but there are {len(self.values)} features"
            )
        if not v.any():
            raise InputError("the teacher is all zeros, so it has no direction")
        v = v / np.abs(v).max()
        masses = (self.basis @ v if self.basis.ndim == 2 else v[self.basis]) ** 2 / (v @ v)
        if self.rank < v.size:
            masses = np.append(masses, max(1 - masses.sum(), 0))
        return tuple((masses / masses.sum()).tolist())

    def teacher_direction(self, vector: ArrayLike) -> Floats:
        """Returns `vector` scaled to length 1. Check it with `teacher_masses` first."""
        v = self.in_feature_order(vector)
        v /= np.abs(v).max()
        return v / np.linalg.norm(v)


def checked_numbers(name: str, values: Any, ndim: int) -> tuple[Floats, Precision]:
    """Returns a list or table as a new array of finite floats, and its numbers' precision."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise InputError(f"{name} has {np.ma.count_masked(values)} masked entries; fill them in")
    array = tables.as_array(name, values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers only, but its type is {array.dtype}")
    if array.ndim != ndim or not array.size:
        wanted = "a list" if ndim == 1 else "a table"
        raise InputError(f"{name} has the shape {array.shape}, but must be {wanted} of numbers")
    tables.require_few(name, array.shape)
    for place in np.argwhere(~(np.abs(array) <= np.float64(LARGEST_VALUE)))[:1]:
        where = "row {}, column {}" if ndim == 2 else "entry {}"
        raise InputError(f"{name} has {array[tuple(place)]} in {where.format(*place + 1)}")
    # Always use C order, so that rounding in later steps does not depend on the container.
    return np.array(array, float, order="C"), Precision.of(array)


def from_singular_values(values: ArrayLike, normalize: bool = False) -> Measured:
    given, precision = checked_numbers("the list of singular values", values, 1)
    if given.min() < 0:
        raise InputError(
            f"singular value {given.argmin() + 1} is {given.min():g}, which is negative"
        )
    order = np.argsort(-given, kind="stable")
    ranked = given[order]
    # A single-precision SVD gives tiny values in place of zeros, so those are set to 0.
    if precision.bits < 64:
        ranked[rank_above(ranked, lambda _: _COLLINEAR * ranked[0]) :] = 0
    spectrum = _finished(ranked, given.size, None, order, normalize)
    return replace(spectrum, features=tables.names_of(values, 0))


def from_data(table: ArrayLike, center: bool, normalize: bool) -> Measured:
    data, precision = checked_numbers("the data", table, 2)
    samples = len(data)
    errors = _rounding_errors(table, data, precision)
    if center:
        size = np.abs(data).max(axis=0)
        # Subtracting the first row makes a constant feature exactly 0.
        data -= data[0].copy()
        data -= data.mean(axis=0)
        data[:, np.abs(data).max(axis=0) <= 1e-14 * size] = 0
    factor = np.linalg.qr(data, mode="r") / np.sqrt(samples)
    scales = np.linalg.norm(factor, axis=0)
    units = np.where(scales > 0, scales, 1)
    _, values, rows = np.linalg.svd(factor / units, full_matrices=False)

    def floor(rank: int) -> Floats:
        """Returns the bounds below which the singular values past `rank` count as rounding.

        Each is twice what rounding alone could give, and at least `_COLLINEAR` times the top value.
        """
        if (samples - center - rank) * (scales.size - rank) < 3:
            # A nearly square table can have one tiny value by chance, so it is not set to 0.
            return np.zeros(1)
        spread = (np.sqrt(samples - rank) + np.sqrt(scales.size - rank)) / np.sqrt(samples)
        noise = np.linalg.norm(rows[rank:] * errors * (scales > 0) / units, axis=1)
        return np.maximum(2 * spread * noise, _COLLINEAR * values[0])

    live = (values > _COLLINEAR * values[0]) & (np.arange(values.size) < rank_above(values, floor))
    spectrum = _from_factor(values[live, None] * rows[live] * scales, samples, normalize)
    return replace(spectrum, features=tables.names_of(table, 1))


def _rounding_errors(table: Any, data: Floats, precision: Precision) -> Floats:
    """Returns each column's rms rounding error. Each dtype in a DataFrame has its own precision."""
    each = [precision] * data.shape[1]
    if tables.is_frame(table) and len(set(types := tables.float_types(table.dtypes))) > 1:
        of_type = {t: Precision.of(data[:, np.array(types) == t].astype(t)) for t in set(types)}
        each = [of_type[t] for t in types]
    return np.sqrt([np.mean(p.errors(column) ** 2) for p, column in zip(each, data.T, strict=True)])


def from_covariance(matrix: ArrayLike, normalize: bool) -> Measured:
    covariance, precision = checked_numbers("the covariance", matrix, 2)
    if covariance.shape[0] != covariance.shape[1]:
        raise InputError(
            "the covariance has {} rows and {} columns, but must be square".format(
                *covariance.shape
            )
        )
    features, row_names = tables.names_of(matrix, 1), tables.names_of(matrix, 0)
    covariance = covariance[tables.matching_order(features, row_names, "column", "row")]
    variances = np.diag(covariance)
    live = variances > 1e-28 * variances.max()
    # A feature with no variance takes the largest absolute entry as its variance. That avoids a
    # division by 0, and the checks below still cover its row.
    scales = np.sqrt(np.where(live, variances, np.abs(covariance).max() or 1))
    correlation = covariance / scales / scales[:, None]
    errors = precision.errors(covariance) / scales / scales[:, None]
    errors[errors > _TYPED] = 0
    # Rounding can make entries (i, j) and (j, i) differ by one unit in the last digit. That unit is
    # √12 * errors, so a difference of 4 * errors is allowed.
    excess = np.abs(correlation - correlation.T) - 4 * errors
    i, j = np.unravel_index(excess.argmax(), excess.shape)
    if excess[i, j] > 1e-5:
        raise InputError(
            f"the covariance is not symmetric: row {i + 1}, column {j + 1} is "
            f"{covariance[i, j]:g}, and row {j + 1}, column {i + 1} is {covariance[j, i]:g}"
        )
    values, vectors = np.linalg.eigh((correlation + correlation.T) / 2)
    if values[0] < -max(1e-5 * values[-1], 3 * np.linalg.norm(errors, axis=1).max()):
        raise InputError(
            "the covariance is not positive semi-definite: its correlations have the eigenvalue "
            f"{values[0]:.3g}, most of it in row {np.abs(vectors[:, 0]).argmax() + 1}"
        )
    # Eigenvalues up to `least` count as 0. A negative eigenvalue can only come from rounding, so
    # `least` is at least three times the magnitude of the most negative one.
    least = max(_COLLINEAR ** (1 if precision.bits < 64 else 2) * values[-1], -3 * values[0])

    def floor(rank: int) -> Floats:
        """Returns two standard deviations of the rounding error in each eigenvalue past `rank`."""
        weights = vectors[:, ::-1][:, rank:] ** 2
        variance = 2 * (weights * (errors**2 @ weights)).sum(axis=0)
        # With several null eigenvalues, rounding moves each further from 0 and makes some negative.
        # So the bound is widened if there is a negative eigenvalue.
        return np.maximum(2 * np.sqrt(variance * (len(variance) if values[0] < 0 else 1)), least)

    kept = (values > least) & (np.arange(values.size)[::-1] < rank_above(values[::-1], floor))
    factor = (vectors[:, kept] * np.sqrt(values[kept])).T * scales * live
    return replace(_from_factor(factor, None, normalize), features=features)


def _from_factor(factor: Floats, samples: int | None, normalize: bool) -> Measured:
    """Returns the spectrum of inputs whose covariance XXᵀ equals `factor.T @ factor`."""
    _, values, basis = np.linalg.svd(factor, full_matrices=False)
    return _finished(values, factor.shape[1], samples, basis, normalize)


def _finished(values: Floats, n: int, samples: int | None, basis: Any, normalize: bool) -> Measured:
    if not values.any():
        raise InputError("every singular value is 0, so nothing can be learned")
    live = values[values > 1e-14 * values[0]] / (values[0] if normalize else 1)
    if not SMALLEST_VALUE <= live[-1] <= live[0] <= LARGEST_VALUE:
        raise InputError(f"the singular values go from {live[-1]:g} to {live[0]:g}; normalize them")
    return Measured((*live.tolist(), *[0.0] * (n - live.size)), samples, basis[: live.size])
