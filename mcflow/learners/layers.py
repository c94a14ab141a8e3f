"""`Layer`, which lets a user's learner yield weights of any shape, and the checks on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from theory.errors import Floats, MeasureError
from theory.results.layer_form import LayerForm
from theory.setup.observable import Observable
from theory.setup.shape import Shape
from theory.setup.teacher import MAX_DIRECTIONS


@dataclass(frozen=True)
class Layer:
    """Weights of any shape, which a user's learner may yield instead of a plain matrix.

    A plain matrix is rotated into the inputs' eigenbasis, but a layer is used as it is.

    Attributes:
        weights: A matrix A, whose shape must be the same at all times.
        teacher: A vector with an entry for each column of A, or several as columns of an array.
            Its overlaps are taken with the right singular vectors, or the eigenvectors of A + Aᵀ.
        output_teacher: Like `teacher`, but with an entry for each row of A. Its overlaps are taken
            with the left singular vectors.
        numbers: Numbers to store, by name. `theory.stopping` uses `train_loss` and `test_loss`.
    """

    weights: ArrayLike
    teacher: ArrayLike | None = None
    output_teacher: ArrayLike | None = None
    numbers: Mapping[str, float] | None = None


class Unfit(Exception):
    """A learner yielded something unusable. The message is shown after the learner's name."""


class OtherForm(MeasureError):
    """A learner's result has an unexpected shape, count of teachers or set of named numbers."""

    form: LayerForm | None = None


class Yielded(NamedTuple):
    """A learner's validated result. The rows of `left` and `right` are unit teacher directions."""

    weights: Floats
    left: Floats
    right: Floats
    numbers: dict[str, float]

    @property
    def form(self) -> LayerForm:
        shape, sides = Shape(*self.weights.shape), (len(self.left), len(self.right))
        return LayerForm(shape, sides, tuple(sorted(self.numbers)))


def real_array(given: Any, what: str) -> Floats:
    """Returns a copy as an array of floats. Raises `Unfit` unless it is all real and finite."""
    try:
        array = np.array(np.ma.filled(given, np.nan) if np.ma.isMA(given) else given)
    except Exception as error:
        raise Unfit(f"yielded {what} that NumPy cannot read: {error}") from error
    if array.dtype.kind not in "biuf":
        raise Unfit(f"must yield real numbers as {what}, not those of type {array.dtype}")
    if not np.isfinite(array).all():
        raise Unfit(f"yielded NaN or inf in {what}")
    return array.astype(float, copy=False)


def checked_layer(layer: Layer, observed: Observable) -> Yielded:
    weights = real_array(layer.weights, "a layer's weights")
    if weights.ndim != 2 or not weights.size:
        raise Unfit(f"yielded a layer of shape {weights.shape}, which is no matrix")
    left = _directions(layer.output_teacher, len(weights), "output_teacher")
    right = _directions(layer.teacher, weights.shape[1], "teacher")
    if observed.is_signed:
        if len(weights) != weights.shape[1]:
            raise Unfit(
                f"yielded a layer of shape {weights.shape}, but A + A^T needs a square; "
                'use Model(observable="singular")'
            )
        if len(left) and len(right) and not np.array_equal(left, right):
            raise Unfit("yielded two teachers, but the eigenvectors of A + A^T have only one side")
        left, right = right if len(right) else left, right[:0]
    if len(left) and len(right) and len(left) != len(right):
        raise Unfit(
            f"yielded {len(right)} directions in teacher, but {len(left)} in output_teacher"
        )
    return Yielded(weights, left, right, _numbers(layer.numbers))


def _directions(given: ArrayLike | None, length: int, name: str) -> Floats:
    if given is None:
        return np.zeros((0, length))
    columns = real_array(given, f"a layer's {name}")
    if columns.ndim not in (1, 2) or len(columns) != length:
        raise Unfit(f"yielded a {name} of shape {columns.shape}, but that side has length {length}")
    rows = columns.reshape(length, -1).T
    largest = np.abs(rows).max(axis=1, keepdims=True)
    if not largest.all() or len(rows) > MAX_DIRECTIONS:
        raise Unfit(f"must yield as {name} up to {MAX_DIRECTIONS} directions, of which none is 0")
    rows = rows / largest
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _numbers(given: Any) -> dict[str, float]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise Unfit("must yield a layer's numbers as a dict from names to numbers")
    arrays = {name: np.asarray(value) for name, value in given.items()}
    for name, array in arrays.items():
        if array.ndim or array.dtype.kind not in "biuf":
            raise Unfit(f"must yield a single real number as {name}")
    return {name: float(array) for name, array in arrays.items()}
