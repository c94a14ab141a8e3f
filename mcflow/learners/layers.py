"""`Layer`, by which a user's learner yields weights that are not the linear model's."""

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
    """What a learner may yield in the place of a matrix. It is measured in the basis that it has.

    Attributes:
        weights: A matrix of any shape, which is the same at all times.
        teacher: A direction among its columns, or several as columns of an array. The right
            singular vectors' overlaps are taken with it, or those of the eigenvectors of A + Aᵀ.
        output_teacher: The same among its rows, for the left singular vectors.
        numbers: Numbers to store, by name. `train_loss` and `test_loss` serve `theory.stopping`.
    """

    weights: ArrayLike
    teacher: ArrayLike | None = None
    output_teacher: ArrayLike | None = None
    numbers: Mapping[str, float] | None = None


class Unfit(Exception):
    """What a learner yielded cannot be measured. The message follows the learner's name."""


class OtherForm(MeasureError):
    """A learner yielded a layer of a `form` that its study does not have."""

    form: LayerForm | None = None


class Yielded(NamedTuple):
    """Checked weights, with each side's unit directions in rows."""

    weights: Floats
    left: Floats
    right: Floats
    numbers: dict[str, float]

    @property
    def form(self) -> LayerForm:
        shape, sides = Shape(*self.weights.shape), (len(self.left), len(self.right))
        return LayerForm(shape, sides, tuple(sorted(self.numbers)))


def real_array(given: Any, what: str) -> Floats:
    """Returns a copy of finite real numbers, or raises `Unfit`."""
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
