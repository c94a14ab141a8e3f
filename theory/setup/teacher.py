"""The teacher's strengths, and a class for each way to give its directions.

The teacher is the matrix θ Σ sₐ vₐ vₐᵀ, with overall size θ, strengths sₐ and unit directions vₐ. A
mode is an eigenvector of XXᵀ, where X holds the inputs. A group is a set of modes that share a
singular value of X. In a discrete spectrum, each group is a block. A continuous spectrum counts as
one block. The modes with singular value 0, if any, form one more block. A direction's mass in a
group or block is its squared length there.

`teacher_of` makes a `Teacher` from the option `teacher`. `Teacher.words` holds the option's checked
value: "even", "random", masses or vectors. Models compare, hash and store that value, not the
object.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats, InputError, checked_array, checked_shares
from theory.setup.spectra.law import Atoms, Continuum, SpectrumLaw
from theory.setup.spectra.measured import Measured
from theory.setup.spectra.sampled import Sampled, population_of

MAX_DIRECTIONS = 16
_ORTHOGONAL = 1e-3  # the largest cosine between two directions that counts as orthogonal
_SAME_VALUE = 1e-6  # singular values within this relative distance share an eigenspace


class TeacherMasses(tuple[float, ...]):
    """A teacher's mass in each block, after validation.

    The class tells these numbers apart from a teacher vector, which is also a list of numbers.
    """

    # If the teacher was given as a vector, `direction` is that vector scaled to length 1, and
    # `basis` holds the modes that it was projected on.
    direction: Floats | None = None
    basis: Floats | None = None

    @classmethod
    def of(cls, masses: tuple[float, ...], direction: Floats | None, basis: Floats | None) -> Self:
        teacher = cls(masses)
        teacher.direction, teacher.basis = direction, basis
        return teacher


class TeacherCoordinates(tuple[tuple[float, ...], ...]):
    """A teacher's validated directions, each as N coordinates in a measured spectrum's modes."""

    basis: Floats | None = None  # the spectrum's modes; None if the vectors come from a store


class Placement(NamedTuple):
    """The groups of modes at a finite N, and the mass of each direction in each group."""

    singular_values: Floats
    sizes: NDArray[np.int64]
    masses: Floats  # (direction, group)


class Randomness(NamedTuple):
    """The functions that a random teacher calls for its random numbers."""

    realizations: int
    normals: Callable[[], Floats]  # gives N normals for each realization
    # frames(rows, columns) gives each realization a random matrix with orthonormal columns.
    frames: Callable[[int, int], Floats]


@dataclass(frozen=True, eq=False)
class Teacher(ABC):
    """The `rank` orthonormal directions vₐ of a teacher, among the modes of the inputs.

    A single direction is spread evenly within each block. Several orthogonal directions cannot all
    be even, so each realization draws them at random, with the required mass in each block.
    """

    words: Any
    spectrum: SpectrumLaw
    gamma: float
    rank: int

    is_random = False  # whether each direction is uniform on the sphere
    decouples = True  # whether the theory at N = ∞ can treat each direction separately

    @property
    def caption(self) -> str:
        """This teacher's label on a figure. It is empty for the default teacher."""
        return "given teacher"

    @property
    def vector(self) -> Floats | None:
        """The unit vector in the features' basis, if the teacher was given as one."""
        return None

    @property
    def scatters(self) -> bool:
        """Whether a direction's mass at a given singular value varies between realizations."""
        return self.is_random or (self.rank > 1 and isinstance(self.spectrum, Continuum))

    @abstractmethod
    def words_of(self, a: int) -> Any:
        """Returns the value of the option `teacher` that describes direction `a` alone."""

    @abstractmethod
    def masses(self, groups: Atoms) -> Floats:
        """Returns the mass in each group of equal modes, as a mean over the directions."""

    @abstractmethod
    def words_in_groups(self, masses: Callable[[], Floats]) -> Any:
        """Returns the option `teacher` for the spectrum made discrete at a finite N.

        Each group is a block of that spectrum. `masses()` gives an array (direction, group).
        """

    def fixed_directions(self, placement: Placement) -> Floats | None:
        """Returns the directions as rows, or None if each realization draws its own."""
        if self.is_random or self.rank > 1:
            return None
        return np.repeat(np.sqrt(placement.masses / placement.sizes), placement.sizes, axis=1)

    def directions(self, placement: Placement, randomness: Randomness) -> Floats:
        """Returns the directions as an array with the axes (realization, direction, mode).

        If all realizations share the same directions, the first axis has length 1.
        """
        if (fixed := self.fixed_directions(placement)) is not None:
            return fixed[None]
        sizes, masses = self._drawn_blocks(placement)
        parts = [np.zeros((randomness.realizations, self.rank, size)) for size in sizes]
        for part, own in zip(parts, masses.T, strict=True):
            if (present := np.flatnonzero(own)).size:
                frames = randomness.frames(part.shape[2], present.size)
                part[:, present] = (frames * own[present] ** 0.5).mT
        return np.concatenate(parts, axis=2)

    def require_room(self, placement: Callable[[], Placement]) -> None:
        """Raises InputError if a block has fewer modes than directions to be drawn in it."""
        if self.rank == 1:
            return
        sizes, masses = self._drawn_blocks(placement())
        for k in np.flatnonzero((counts := np.count_nonzero(masses, axis=0)) > sizes):
            raise InputError(
                f"{counts[k]} orthogonal directions do not fit in block {k + 1}, which has "
                f"{sizes[k]} modes at n = {sizes.sum()}; raise n, or give fewer of them mass there"
            )

    def _drawn_blocks(self, placement: Placement) -> tuple[NDArray[np.int64], Floats]:
        """Returns the sizes of the blocks to draw in, and each direction's mass in each block.

        A continuous spectrum has one block of all nonzero modes, and one of any null modes.
        """
        values, sizes, masses = placement
        if not isinstance(self.spectrum, Continuum):
            return sizes, masses
        starts = np.unique([0, *np.flatnonzero(values == 0)])
        return np.add.reduceat(sizes, starts), np.add.reduceat(masses, starts, axis=1)


class Even(Teacher):
    """Each direction's mass in a block equals the block's share of the modes."""

    @property
    def caption(self) -> str:
        return "random teacher" if self.words == "random" else ""

    def words_of(self, a: int) -> Any:
        return "even"

    def masses(self, groups: Atoms) -> Floats:
        return groups.shares

    def words_in_groups(self, masses: Callable[[], Floats]) -> Any:
        return self.words_of(0)


class Random(Even):
    """Each realization draws uniformly random directions, whose masses are even on average."""

    is_random = True

    def words_of(self, a: int) -> Any:
        return "random"

    def directions(self, placement: Placement, randomness: Randomness) -> Floats:
        if self.rank > 1:
            return super().directions(placement, randomness)
        normals = randomness.normals()[:, None]
        return normals / np.sqrt(np.sum(normals**2, axis=-1, keepdims=True))

    def _drawn_blocks(self, placement: Placement) -> tuple[NDArray[np.int64], Floats]:
        return placement.sizes.sum(keepdims=True), np.ones((self.rank, 1))


class BlockMasses(Teacher):
    """A teacher whose mass in each block is given, and is the same for all its directions.

    A teacher that was given as a single vector is converted to such masses.
    """

    @property
    def vector(self) -> Floats | None:
        return self.words.direction

    def words_of(self, a: int) -> Any:
        return self.words

    def masses(self, groups: Atoms) -> Floats:
        _, fractions, block = groups
        if self.rank > 1:
            own = (self.words_of(a) for a in range(self.rank))
            each = [teacher_of(words, self.spectrum, self.gamma, 1).masses(groups) for words in own]
            return np.mean(each, axis=0)
        masses = np.array(self.words)[block] * fractions / np.bincount(block, fractions)[block]
        return masses / masses.sum()

    def words_in_groups(self, masses: Callable[[], Floats]) -> Any:
        return masses().tolist()


class MassesByDirection(BlockMasses):
    """Each of several directions has its own given mass in each block."""

    vector = None

    def words_of(self, a: int) -> Any:
        return self.words[a]


class GivenVectors(MassesByDirection):
    """Several directions, each given with one entry per feature of a `Measured` spectrum."""

    spectrum: Measured

    def words_of(self, a: int) -> Any:
        squares, live = np.square(self.words[a]), self.spectrum.rank
        null = [float(squares[live:].sum())] if live < squares.size else []
        return TeacherMasses([*squares[:live].tolist(), *null])

    @cached_property
    def decouples(self) -> bool:  # type: ignore[override]
        """Whether the theory can treat each direction alone.

        It can if the directions are orthogonal within every eigenspace of XXᵀ.
        """
        order = np.argsort(values := np.array(self.spectrum.values))
        values, vectors = values[order], np.array(self.words)[:, order]
        starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > _SAME_VALUE * values)
        a, b = np.triu_indices(self.rank, 1)
        shared = np.add.reduceat(vectors[a] * vectors[b], starts, axis=1)
        return bool(np.abs(shared).sum(axis=1).max() <= _ORTHOGONAL)

    def fixed_directions(self, placement: Placement) -> Floats:
        return np.array(self.words)

    def require_room(self, placement: Callable[[], Placement]) -> None:
        """Does nothing, since these directions are not drawn."""


@dataclass(frozen=True, eq=False)
class InSample(Teacher):
    """A teacher for inputs that are sampled from a population.

    `given` is the same teacher in the modes of the population's covariance. This class finds the
    teacher's masses in the modes of the sample.
    """

    spectrum: Sampled
    given: Teacher

    is_random = True

    @property
    def caption(self) -> str:
        return self.given.caption

    @property
    def decouples(self) -> bool:  # type: ignore[override]
        return self.given.decouples

    def words_of(self, a: int) -> Any:
        return self.given.words_of(a)

    @property
    def in_population(self) -> Floats:
        """The teacher's mass in each group of equal modes of the population's covariance."""
        return self.given.masses(self.spectrum.groups)

    def masses(self, groups: Atoms) -> Floats:
        return self.spectrum.teacher_masses(groups, self.in_population)

    def words_in_groups(self, masses: Callable[[], Floats]) -> Any:
        return TeacherMasses(masses().tolist())


def teacher_of(words: Any, spectrum: SpectrumLaw, gamma: float, rank: int) -> Teacher:
    """Returns the `Teacher` with `rank` directions for `words`, the value of option `teacher`."""
    if isinstance(spectrum, Sampled):
        given = teacher_of(words, spectrum.population, 1.0, rank)
        return InSample(given.words, spectrum, gamma, rank, given)
    setting, measured = (spectrum, gamma, rank), isinstance(spectrum, Measured)
    if isinstance(words, str):
        if words not in ("even", "random"):
            raise InputError(f"teacher is {words!r}, but must be even, random or block masses")
        # In a random eigenbasis, any teacher is random. A measured spectrum has one mode in each
        # block, so several directions cannot all be even and are drawn at random too.
        random = words == "random" or spectrum.drawn or (measured and rank > 1)
        return (Random if random else Even)(words, *setting)
    if spectrum.drawn:
        raise InputError(
            "isotropic Gaussian inputs have no blocks for teacher masses; give a population's "
            "spectrum too, or leave teacher out"
        )
    _require_same_basis(words, spectrum)
    if isinstance(spectrum, Measured) and not isinstance(words, TeacherMasses):
        if rank == 1:
            return BlockMasses(_masses_of_vector(words, spectrum), *setting)
        return GivenVectors(_checked_vectors(words, spectrum, rank), *setting)
    if not _is_nested(words):
        return BlockMasses(_checked_masses(words, spectrum, gamma), *setting)
    if len(words) != rank:
        raise InputError(
            f"teacher has masses for {len(words)} directions, but there are {rank} strengths"
        )
    each: Any = [_checked_masses(masses, spectrum, gamma) for masses in words]
    if rank == 1:
        return BlockMasses(each[0], *setting)
    return MassesByDirection(TeacherMasses(each), *setting)


def _require_same_basis(words: Any, spectrum: SpectrumLaw) -> None:
    """Raises InputError if the teacher `words` was computed in the modes of another spectrum.

    That happens when a model is copied with a new spectrum but keeps its old teacher.
    """
    ours = words.basis if isinstance(words, TeacherMasses | TeacherCoordinates) else None
    theirs = spectrum.basis if isinstance(spectrum, Measured) else None
    if ours is not None and ours is not theirs and not np.array_equal(ours, np.asarray(theirs)):
        raise InputError(
            "the teacher was resolved in the modes of another spectrum; give its vectors again, "
            "as teacher, together with the new spectrum"
        )


def checked_strengths(strengths: Any) -> tuple[float, ...]:
    values = np.atleast_1d(checked_array("a strength", strengths))
    flags = np.asarray(strengths).dtype == bool
    if flags or values.ndim > 1 or not 1 <= values.size <= MAX_DIRECTIONS:
        raise InputError(f"strengths must be a list of 1 to {MAX_DIRECTIONS} numbers")
    if (values <= 0).any():
        raise InputError(f"a strength is {values.min():g}, but must be positive")
    return tuple(checked_array("a strength", values, 1e-12, 1e12).tolist())


def stored_teacher(teacher: Any, spectrum: SpectrumLaw) -> Any:
    """Returns a `teacher` option read from a store, wrapped in the class that says what it is.

    Otherwise its masses or coordinates would be mistaken for vectors in the features' basis.
    """
    if isinstance(teacher, str):
        return teacher
    if not _is_nested(teacher):
        return TeacherMasses(teacher)
    measured = isinstance(population_of(spectrum), Measured)
    return TeacherCoordinates(map(tuple, teacher)) if measured else teacher


def _is_nested(teacher: Any) -> bool:
    return np.iterable(teacher) and any(map(np.iterable, teacher))


def _checked_masses(given: Any, spectrum: SpectrumLaw, gamma: float) -> TeacherMasses:
    masses = checked_shares("the teacher masses", given)
    null_fraction = spectrum.null_fraction(gamma)
    fractions = spectrum.block_fractions()
    # Without a null block, one extra mass of 0 is still allowed, so that γ can be swept through 1.
    if null_fraction or masses[fractions.size :] == (0,):
        fractions = np.append(fractions, null_fraction)
    if len(masses) != fractions.size:
        null = ", the null block last" if null_fraction else ""
        raise InputError(
            f"teacher has {len(masses)} masses, but needs {fractions.size}: one a block{null}"
        )
    if np.any((fractions == 0) & (np.array(masses) > 0)):
        raise InputError("teacher has mass in a block whose fraction is 0")
    if isinstance(given, TeacherMasses):
        return TeacherMasses.of(masses, given.direction, given.basis)
    return TeacherMasses(masses)


def _masses_of_vector(given: Any, spectrum: Measured) -> TeacherMasses:
    is_column = checked_array("the teacher", given).shape == (len(spectrum.values), 1)
    vector = spectrum.in_feature_order(given, 2)[:, 0] if is_column else given
    masses, direction = spectrum.teacher_masses(vector), spectrum.teacher_direction(vector)
    return TeacherMasses.of(masses, direction, spectrum.basis)


def _checked_vectors(given: Any, spectrum: Measured, count: int) -> TeacherCoordinates:
    """Returns the orthonormal vectors nearest to the given columns, in the spectrum's modes."""
    if isinstance(given, TeacherCoordinates) and len(given) == count:
        return given
    vectors, n = checked_array("the teacher", given), len(spectrum.values)
    if vectors.shape != (n, count):
        raise InputError(
            f"the teacher has the shape {vectors.shape}, but {count} strengths need a column each, "
            f"of {n} entries"
        )
    vectors = spectrum.in_feature_order(given, 2)
    for vector in vectors.T:
        spectrum.teacher_masses(vector)  # called only for its checks, such as for a zero vector
    vectors = np.array([spectrum.teacher_direction(vector) for vector in vectors.T])
    cosines = np.abs(np.triu(vectors @ vectors.T, 1))
    if cosines.max() > _ORTHOGONAL:
        a, b = np.unravel_index(cosines.argmax(), cosines.shape)
        raise InputError(
            f"the teacher's columns {a + 1} and {b + 1} have the cosine {cosines.max():.3g}, but "
            "must be orthogonal"
        )
    left, _, right = np.linalg.svd(vectors, full_matrices=False)
    teacher = TeacherCoordinates(map(tuple, (left @ right @ spectrum.eigenvectors()).tolist()))
    teacher.basis = spectrum.basis
    return teacher
