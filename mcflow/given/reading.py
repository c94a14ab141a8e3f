"""Users' weights, times and teachers, in all the forms that `spectra` takes."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mcflow.options import parse_options
from mcflow.study.table import STUDY_OPTIONS
from theory.errors import Floats, InputError

MOST_DIRECTIONS = 16  # the most teacher vectors whose overlaps the dense solver can compute


class Checkpoints:
    """The user's matrices, by realization and increasing time. `read` converts them to float64."""

    def __init__(self, weights: Any, times: Any) -> None:
        weights = _indexable(list(weights) if isinstance(weights, Iterator) else weights)
        if not 2 <= (axes := _axes(weights)) <= 4 or (axes != 3 and isinstance(weights, Mapping)):
            raise InputError(
                "weights must be a matrix, a stack of matrices over time, a dict from time to "
                "matrix, or a list of such stacks or dicts"
            )
        if axes == 4 and hasattr(weights, "shape") and times is None:
            raise InputError(
                f"weights has the shape {tuple(weights.shape)}. If that is (realization, time, "
                "row, column), give times. If it is a convolution kernel with its outputs first, "
                "give kernel.reshape(len(kernel), -1)"
            )
        for _ in range(4 - axes):
            weights = weights[None] if type(weights) is np.ndarray else [weights]
        self._runs = [_indexable(weights[row]) for row in range(_length(weights))]
        own = [_times_and_keys(run, times) for run in self._runs]
        self.count, self.times = len(own), tuple(sorted(own[0][0]))
        in_order = type(weights) is np.ndarray and own[0][0] == self.times
        self._whole = weights if in_order else None
        self.timed = times is not None or isinstance(self._runs[0], Mapping)
        for row, (run, (others, _)) in enumerate(zip(self._runs, own, strict=True)):
            alike = isinstance(run, Mapping) == isinstance(self._runs[0], Mapping)
            if not alike or set(others) != set(self.times):
                raise InputError(f"realizations 0 and {row} differ in their times, but must not")
        self._keys = [dict(zip(*each, strict=True)) for each in own]
        self.shape = self._matrix(0, 0).shape
        if len(self.shape) != 2 or 0 in self.shape:
            raise InputError(f"{self.name(0, 0)} has the shape {self.shape}, but must be a matrix")

    def name(self, row: int, column: int) -> str:
        """Returns the phrase that identifies one matrix in an error or a warning."""
        return f"the matrix of realization {row} at time {self.times[column]:.12g}"

    def _matrix(self, row: int, column: int) -> np.ndarray:
        given = self._runs[row][self._keys[row][self.times[column]]]
        return _real_array(self.name(row, column), given)

    def read(self, rows: slice, columns: slice) -> Floats:
        """Returns the matrices of realizations `rows` at the time indices `columns`, as float64.

        They form one stack, in which time varies fastest. It may be a view of the user's array.
        """
        if self._whole is not None and self._whole.dtype != object:
            return np.ascontiguousarray(self._whole[rows, columns], float).reshape(-1, *self.shape)
        places = [*product(range(rows.start, rows.stop), range(columns.start, columns.stop))]
        matrices = np.empty((len(places), *self.shape))
        for out, place in zip(matrices, places, strict=True):
            if (matrix := self._matrix(*place)).shape != self.shape:
                raise InputError(
                    f"{self.name(*place)} has the shape {matrix.shape}, but the first has "
                    f"{self.shape}"
                )
            out[:] = matrix
        return matrices


def _indexable(given: Any) -> Any:
    """Converts `given` to an array only if it cannot be indexed, so lazy arrays stay unread."""
    if isinstance(given, Mapping | list | tuple):
        return given
    if hasattr(given, "shape") and hasattr(given, "__getitem__"):
        return given
    return np.asarray(given)


def _length(given: Any) -> int:
    if not (length := given.shape[0] if hasattr(given, "shape") else len(given)):
        raise InputError("weights is empty, or holds something that is")
    return int(length)


def _axes(given: Any) -> int:
    """Returns the number of axes. In nested lists or dicts, only the first items are inspected."""
    if hasattr(given, "shape"):
        return len(given.shape)
    _length(given)
    if isinstance(given, Mapping):
        _refuse_state_dict(given)
    first = next(iter(given.values() if isinstance(given, Mapping) else given))
    return 1 + _axes(_indexable(first))


def _refuse_state_dict(given: Mapping[Any, Any]) -> None:
    """Raises InputError if the keys are names, such as those of a network's layers."""
    if names := [key for key in given if isinstance(key, str) and not _is_number(key)]:
        name = next((name for name in names if name.endswith("weight")), names[0])
        raise InputError(
            f"weights has the key {name!r}, which is not a number, so it is no time. If this is a "
            f"state dict, pick a layer: {{step: state[{name!r}] for step, state in states.items()}}"
        )


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _times_and_keys(run: Any, times: Any) -> tuple[tuple[float, ...], Any]:
    """Returns a realization's times, and the keys or indices of its matrices."""
    if _axes(run) != 3:
        raise InputError("each realization must be a stack of matrices, or a dict of them")
    keys: Any = range(_length(run))
    if isinstance(run, Mapping):
        if times is not None:
            raise InputError("the times are given twice, as times and as the keys of a dict")
        times = keys = list(run)
    if times is None:
        return tuple(map(float, keys)), keys
    times = parse_options(STUDY_OPTIONS, {"times": times})["times"]
    if len(times) != len(keys):
        raise InputError(f"there are {len(keys)} matrices over time, but {len(times)} times")
    return times, keys


def _readable(given: Any) -> Any:
    """Returns a tensor detached and in a dtype that NumPy has. Other objects pass unchanged."""
    if not hasattr(given, "detach"):
        return given
    # Every bfloat16 or float8 number converts to float32 exactly.
    is_narrow = any(name in str(given.dtype) for name in ("bfloat16", "float8"))
    return given.detach().float() if is_narrow else given.detach()


def _real_array(name: str, given: Any) -> np.ndarray:
    if np.ma.isMaskedArray(given) and np.ma.is_masked(given):
        raise InputError(f"{name} has masked entries; fill them in")
    try:
        array = np.asarray(_readable(given))
        array = array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError, RuntimeError) as error:  # PyTorch raises RuntimeError
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read as an array of real numbers: {cause}") from None
    if not np.can_cast(array.dtype, float, "same_kind"):
        raise InputError(f"{name} must hold real numbers, but its type is {array.dtype}")
    return array


class Sides(NamedTuple):
    """The teacher's left and right unit vectors, each over (realization, direction, entry).

    The first axis has length 1 if all realizations have the same teacher. The second has length 0
    if no vector was given for that side.
    """

    left: Floats
    right: Floats

    def of(self, rows: slice, times: int) -> "Sides":
        """Returns the vectors of realizations `rows`, repeated for each time.

        A side that is the same for all realizations is returned as it is.
        """
        return Sides(*(x if len(x) == 1 else np.repeat(x[rows], times, axis=0) for x in self))


def teacher_sides(teacher: Any, output_teacher: Any, given: Checkpoints) -> Sides:
    """Returns the left and right unit vectors.

    Without `output_teacher`, `teacher` is used on both sides of a square matrix. For a rectangular
    matrix, it goes to the side that matches its length.
    """
    rows, columns = given.shape
    if output_teacher is None and teacher is not None:
        shape = _real_array("the teacher", teacher).shape
        if rows == columns or not _fits(shape, given.count, columns):
            output_teacher, teacher = teacher, teacher if rows == columns else None
    sides = Sides(*(
        np.empty((1, 0, n)) if own is None else _unit_directions(own, given, n)
        for own, n in ((output_teacher, rows), (teacher, columns))
    ))  # fmt: skip
    if len({side.shape[1] for side in sides} - {0}) > 1:
        raise InputError("teacher and output_teacher must have equally many directions")
    return sides


def _fits(shape: tuple[int, ...], realizations: int, n: int) -> bool:
    return bool({shape, shape[:-1]} & {(n,), (realizations, n)})


def _unit_directions(teacher: Any, matrices: Checkpoints, n: int) -> Floats:
    given, realizations = _real_array("the teacher", teacher).astype(float), matrices.count
    if given.shape == (n, n) == (realizations, n) and n > 1:
        raise InputError(
            f"a teacher of shape {given.shape} may be columns, or a row for each realization; "
            f"give it as (realizations, {n}, directions)"
        )
    if given.shape in ((n,), (realizations, n)):
        directions = given.reshape(-1, 1, n)
    elif given.shape[:-1] in ((n,), (realizations, n)) and given.size:
        directions = given.reshape(-1, n, given.shape[-1]).mT
    else:
        raise InputError(
            f"the teacher has the shape {given.shape}, but the matrices have {matrices.shape[0]} "
            f"rows and {matrices.shape[1]} columns; give "
            f"({n},) or ({n}, directions), or one of those for each of {realizations} realizations"
        )
    if (count := directions.shape[1]) > MOST_DIRECTIONS:
        raise InputError(f"the teacher has {count} directions, but may have {MOST_DIRECTIONS}")
    if not np.isfinite(directions).all():
        raise InputError("the teacher holds NaN or inf")
    if not (largest := np.abs(directions).max(axis=2, keepdims=True)).all():
        raise InputError("a vector of the teacher is all zeros, so it has no direction")
    directions = np.ascontiguousarray(directions / largest)  # so that squaring cannot overflow
    return directions / np.linalg.norm(directions, axis=2, keepdims=True)
