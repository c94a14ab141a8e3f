"""The implicit method, which draws no matrix: its two samplers, and what each costs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mcflow.draws.inputs import inputs_memory, inputs_seconds
from mcflow.draws.stream import checksum
from mcflow.methods.base import Cost, Method, Piece, typical_steps
from mcflow.solvers.base import PROJECTION
from theory import InputError, Model, Spectrum
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values
from theory.setup.definition import Layout

MAX_BLOCKS = 8


class Implicit(Method):
    name = "implicit"
    replayable, independent_times = False, True

    def require_supported(self, case: Case) -> None:
        if case.precision != "double":
            raise InputError(f"the implicit method has no {case.precision} precision")
        if not case.setup.has_closed_form:
            raise InputError("the implicit method needs a closed form; use dense or lanczos")
        if case.measures:
            raise InputError(
                f"the measure {case.measures[0]} needs the weights, but the implicit method draws "
                "no matrix; use dense or lanczos"
            )
        if not PROJECTION.holds(case.model.rank):
            raise InputError("the implicit method takes one direction; use dense or lanczos")
        if not case.model.law.rotation_invariant:
            raise InputError(
                "the implicit method needs noise that is invariant under rotations, which "
                f"{case.model.noise_law} is not; use dense or lanczos"
            )

    def threads_share_a_draw(self, case: Case) -> bool:
        return sampler_for(case).shares_a_draw

    def require_room_for_theta(self, name: str, stored: int) -> None:
        if stored == 1:
            raise InputError(
                f"the store has one {name}, and the implicit method drew its noise only where that "
                f"one needed it, so no other {name} can share those draws; name a new store"
            )

    def probes(self, cases: Sequence[Case]) -> dict[str, str]:
        return {sampler.probe_name: sampler.probe for sampler in map(sampler_for, cases)}

    def memory(self, case: Case) -> int:
        return sampler_for(case).memory(case)

    def cost(self, case: Case) -> Cost:
        return sampler_for(case).cost(case)

    def steps(self, case: Case) -> Floats:
        return sampler_for(case).steps(case)

    def solve(self, piece: Piece) -> Values:
        # A lone θ draws the noise in another way. So one that a store adds to others goes twice.
        copies = 2 if piece.case.among_other_theta and len(piece.theta) == 1 else 1
        pairs = sampler_for(piece.case).solve(piece._replace(theta=piece.theta.repeat(copies, 0)))
        pairs = pairs.swapaxes(1, 2)[:, ::copies]
        pairs[..., 1:] **= 2
        return {variable.name: pairs[..., i] for i, variable in enumerate(piece.case.variables)}


class Sampler(ABC):
    probe_name: str
    shares_a_draw: bool
    _probed: Model

    @abstractmethod
    def memory(self, case: Case) -> int: ...

    @abstractmethod
    def cost(self, case: Case) -> Cost: ...

    @abstractmethod
    def steps(self, case: Case) -> Floats:
        """Returns the typical steps of a run at each time."""

    @abstractmethod
    def solve(self, piece: Piece) -> Floats:
        """Returns an array over (realization, time, θ, index) of a value and its projections."""

    @cached_property
    def probe(self) -> str:
        """A checksum of fixed draws, which a change to the sampler or its generator would move."""
        case = Case({"n": 30, "gamma": 1.0}, self._probed, 1, 2, 1, np.array([10.0]), (0.0, 6.0))
        return checksum(self.solve(Piece.of(case, range(3)))[..., 0])


class FewBlocks(Sampler):
    """The sampler for few blocks, which N enters only through χ² variables."""

    probe_name, shares_a_draw, _probed = "implicit", False, Model()

    def memory(self, case: Case) -> int:
        count, steps = _joined_blocks(case).sizes.size, 1.5 * self.steps(case).max()
        side = 1.3 * self._directions(case, steps) + 64
        # While the arrays grow, the old ones are there too.
        return int(8 * 1.6 * (count + 2) * side**2 + 8 * (100 + case.keep) * steps)

    def _directions(self, case: Case, steps: Floats) -> Floats:
        """Returns how many directions of a block so many steps meet."""
        count, sides = _joined_blocks(case).sizes.size, case.setup.observed.embedding.copies
        return np.minimum((count - 1) * steps / sides, max(case.shape))

    def cost(self, case: Case) -> Cost:
        count, steps = _joined_blocks(case).sizes.size, self.steps(case)
        entries = (count + 1) * self._directions(case, steps) ** 2
        checks = case.keep * (9 + len(case.grid)) * 1e-7 * steps
        draws = 5e-9 * count**2 * (count - 1) * steps
        return Cost(0, float(np.mean(checks + steps * (draws + 4e-11 * entries))))

    def steps(self, case: Case) -> Floats:
        steps = typical_steps(case.model.at_size(case.n), case.n, case.keep, case.theta, case.times)
        return steps * case.setup.observed.embedding.copies  # a step on squares is two of these

    def solve(self, piece: Piece) -> Floats:
        from mcflow.methods.few_blocks import solve

        return solve(piece, _joined_blocks(piece.case))


class AnySpectrum(Sampler):
    """The sampler for all else, whose steps each hold a few vectors of length N."""

    probe_name, shares_a_draw, _probed = "dice", True, Model(Spectrum.power_law(1.5))

    def memory(self, case: Case) -> int:
        room, n = self._room(case), max(case.shape) + 16
        own = 8 * n * (self._vectors(case) * room + 60 + 6 * case.keep * len(case.grid))
        return int(own + 80 * room**2) + 2**21 + inputs_memory(case, 1)

    def cost(self, case: Case) -> Cost:
        steps, n = self.steps(case), sum(case.shape) / 2
        each_step = 1e-4 + n * (3e-8 + 2.5e-10 * self._vectors(case) * steps)
        return Cost(0, float(np.mean(steps * each_step)) + inputs_seconds(case))

    def _questions(self, case: Case) -> int:
        """Returns how often a step asks W."""
        if not case.setup.start_symmetry:
            return 0
        d = case.setup.filters(case.setup.modes.singular_values, case.times).d
        return 1 if case.setup.observed.two_sided and d.min() >= 0 else 2

    def _vectors(self, case: Case) -> float:
        """Returns the vectors that a step holds: its own, and 1.5 for each question to W or Γ."""
        return 2.5 + 1.5 * self._questions(case)

    def steps(self, case: Case) -> Floats:
        # At fixed w every θ is near the edge, and finding it would take time of order N.
        theta = np.zeros((len(case.grid), case.times.size)) if case.by_w else case.theta
        return typical_steps(case.model, case.n, case.keep, theta, case.times)

    def _room(self, case: Case) -> int:
        return min(int(1.5 * self.steps(case).max()) + 16, case.shape.rows) + 2

    def solve(self, piece: Piece) -> Floats:
        from mcflow.methods.any_spectrum import solve

        return solve(piece, self._room(piece.case), self._questions(piece.case))


_FEW_BLOCKS, _ANY_SPECTRUM = FewBlocks(), AnySpectrum()


def sampler_for(case: Case) -> Sampler:
    spectrum = case.model.spectrum
    # A continuum is told before its layout, which would be of length N.
    if spectrum.drawn or (case.n > MAX_BLOCKS and spectrum.cells()):
        return _ANY_SPECTRUM
    # The singular values of a GOE start are no block model, since it ties the rows to the columns.
    blocked = case.setup.observed.two_sided or not case.setup.start_symmetry
    few = blocked and _joined_blocks(case).sizes.size <= MAX_BLOCKS
    return _FEW_BLOCKS if few else _ANY_SPECTRUM


def _joined_blocks(case: Case) -> Layout:
    """Returns the case's layout, with equal singular values in one block."""
    layout = case.setup.layout(case.n)
    values, block = np.unique(layout.singular_values, return_inverse=True)
    sizes = np.bincount(block, layout.sizes).astype(np.int64)
    return Layout(values, sizes, np.bincount(block, layout.masses).astype(float), layout.samples)
