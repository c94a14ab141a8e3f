"""The teacher θ Σ sₐ vₐ vₐᵀ: its strengths, and what users may give for its directions.

Once checked, a teacher is "even" or "random", block masses that every direction has, a tuple of
those with one for each direction, or the coordinates of several given vectors.
"""

from typing import Any, Self

import numpy as np

from theory.errors import Floats, InputError, checked_array, checked_shares
from theory.setup.spectra.law import SpectrumLaw
from theory.setup.spectra.measured import Measured

MAX_DIRECTIONS = 16
_ORTHOGONAL = 1e-3  # the cosine that rounded text may leave
_SAME_VALUE = 1e-6


class TeacherMasses(tuple[float, ...]):
    """A teacher that is known to be block masses, and not a vector."""

    direction: Floats | None = None  # the unit vector that they came from, if any

    @classmethod
    def of(cls, masses: tuple[float, ...], direction: Floats | None) -> Self:
        teacher = cls(masses)
        teacher.direction = direction
        return teacher


class TeacherCoordinates(tuple[tuple[float, ...], ...]):
    """For each of several given directions, its N entries in the modes of a measured spectrum."""

    def masses(self, a: int, rank: int) -> TeacherMasses:
        squares = np.square(self[a])
        null = [float(squares[rank:].sum())] if rank < squares.size else []
        return TeacherMasses([*squares[:rank].tolist(), *null])

    def decouple(self, singular_values: Floats) -> bool:
        """Whether vₐᵀ h(XXᵀ) v_b vanishes for every h: they are orthogonal in each eigenspace."""
        order = np.argsort(singular_values)
        values, vectors = singular_values[order], np.array(self)[:, order]
        starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > _SAME_VALUE * values)
        a, b = np.triu_indices(len(self), 1)
        shared = np.add.reduceat(vectors[a] * vectors[b], starts, axis=1)
        return bool(np.abs(shared).sum(axis=1).max() <= _ORTHOGONAL)


def checked_strengths(strengths: Any) -> tuple[float, ...]:
    values = np.atleast_1d(checked_array("a strength", strengths))
    if values.ndim > 1 or not 1 <= values.size <= MAX_DIRECTIONS:
        raise InputError(f"strengths must be a list of 1 to {MAX_DIRECTIONS} numbers")
    if (values <= 0).any():
        raise InputError(f"a strength is {values.min():g}, but must be positive")
    return tuple(checked_array("a strength", values, 1e-12, 1e12).tolist())


def stored_teacher(teacher: Any, spectrum: SpectrumLaw) -> Any:
    """Marks what was checked before, so that it is not taken for vectors in the features' basis."""
    if isinstance(teacher, str):
        return teacher
    if not _is_nested(teacher):
        return TeacherMasses(teacher)
    return TeacherCoordinates(map(tuple, teacher)) if isinstance(spectrum, Measured) else teacher


def checked_teacher(teacher: Any, spectrum: SpectrumLaw, gamma: float, count: int) -> Any:
    if isinstance(teacher, str):
        if teacher not in ("even", "random"):
            raise InputError(f"teacher is {teacher!r}, but must be even, random or block masses")
        return teacher
    if spectrum.drawn:
        raise InputError("Gaussian inputs have no blocks for teacher masses; leave teacher out")
    if isinstance(spectrum, Measured) and not isinstance(teacher, TeacherMasses):
        return _of_vectors(teacher, spectrum, count)
    if not _is_nested(teacher):
        return _checked_masses(teacher, spectrum, gamma)
    if len(teacher) != count:
        raise InputError(
            f"teacher has masses for {len(teacher)} directions, but there are {count} strengths"
        )
    each = tuple(_checked_masses(masses, spectrum, gamma) for masses in teacher)
    return each if count > 1 else each[0]


def _is_nested(teacher: Any) -> bool:
    return np.iterable(teacher) and any(map(np.iterable, teacher))


def _checked_masses(given: Any, spectrum: SpectrumLaw, gamma: float) -> TeacherMasses:
    masses, null_fraction = (
        checked_shares("the teacher masses", given),
        spectrum.null_fraction(gamma),
    )
    fractions = spectrum.block_fractions()
    # A null mass of 0 is allowed with no null block, so that γ can be swept through 1.
    if null_fraction or masses[fractions.size :] == (0,):
        fractions = np.append(fractions, null_fraction)
    if len(masses) != fractions.size:
        null = ", the null block last" if null_fraction else ""
        raise InputError(
            f"teacher has {len(masses)} masses, but needs {fractions.size}: one a block{null}"
        )
    if np.any((fractions == 0) & (np.array(masses) > 0)):
        raise InputError("teacher has mass in a block whose fraction is 0")
    return TeacherMasses.of(masses, getattr(given, "direction", None))


def _of_vectors(given: Any, spectrum: Measured, count: int) -> Any:
    if isinstance(given, TeacherCoordinates) and len(given) == count:
        return given
    vectors, n = checked_array("the teacher", given), len(spectrum.values)
    if count == 1:
        vector = vectors[:, 0] if vectors.shape == (n, 1) else given
        return TeacherMasses.of(spectrum.teacher_masses(vector), spectrum.teacher_direction(vector))
    if vectors.shape != (n, count):
        raise InputError(
            f"the teacher has the shape {vectors.shape}, but {count} strengths need a column each, "
            f"of {n} entries"
        )
    for vector in vectors.T:
        spectrum.teacher_masses(vector)  # which refuses what has no direction
    vectors = np.array([spectrum.teacher_direction(vector) for vector in vectors.T])
    cosines = np.abs(np.triu(vectors @ vectors.T, 1))
    if cosines.max() > _ORTHOGONAL:
        a, b = np.unravel_index(cosines.argmax(), cosines.shape)
        raise InputError(
            f"the teacher's columns {a + 1} and {b + 1} have the cosine {cosines.max():.3g}, but "
            "must be orthogonal"
        )
    left, _, right = np.linalg.svd(vectors, full_matrices=False)
    return TeacherCoordinates(map(tuple, (left @ right @ spectrum.eigenvectors()).tolist()))
