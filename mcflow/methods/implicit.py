"""The implicit method, which uses one of two samplers to get spectra without drawing a matrix.

A sampler runs Lanczos, and draws the random matrix only along the vectors that it multiplies.
A mode is an eigenvector of the inputs' covariance. Modes with the same eigenvalue form a block.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import ClassVar

import numpy as np

from mcflow.batching import lazy
from mcflow.costs import Cost
from mcflow.draws.inputs import inputs_cost, inputs_memory
from mcflow.draws.key import DrawKey
from mcflow.draws.stream import checksum
from mcflow.methods.base import ALL_TIMES, Method, Plan
from mcflow.methods.steps import typical_steps
from theory import InputError, Model, Spectrum
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values
from theory.setup.definition import Layout

MAX_BLOCKS = 8


class Implicit(Method):
    name = "implicit"
    replayable, independent_times = False, True

    def plan(self, case: Case) -> Plan:
        if case.precision != "double":
            raise InputError(f"the implicit method has no {case.precision} precision")
        if not case.setup.has_closed_form:
            raise InputError("the implicit method needs a closed form; use dense or lanczos")
        if case.measures:
            raise InputError(
                f"the measure {case.measures[0]} needs the weights, but the implicit method draws "
                "no matrix; use dense or lanczos"
            )
        if case.model.rank > 1:
            raise InputError("the implicit method takes one direction; use dense or lanczos")
        if not case.model.law.rotation_invariant:
            raise InputError(
                "the implicit method needs noise that is invariant under rotations, which "
                f"{case.model.noise_law} is not; use dense or lanczos"
            )
        return sampler_for(case)(case)

    def require_room_for_theta(self, name: str, stored: int) -> None:
        if stored == 1:
            raise InputError(
                f"the store has one {name}, and the implicit method drew its noise only where that "
                f"one needed it, so no other {name} can share those draws; name a new store"
            )

    def probes(self, cases: Sequence[Case]) -> dict[str, str]:
        return {sampler.probe_name: _probe(sampler) for sampler in map(sampler_for, cases)}


class SamplerPlan(Plan):
    probe_name: ClassVar[str]
    probed: ClassVar[Model]  # the model that `_probe` samples to detect a change to this sampler

    @abstractmethod
    def sample(self, realizations: range, times: Floats, theta: Floats, threads: int) -> Floats:
        """Returns the leading eigenvalues or singular values, and their vectors' projections.

        The axes are (realization, time, θ, index, field). Field 0 is the value. The other fields
        project the eigenvector, or the left and right singular vectors, on the teacher.
        `theta` is indexed by (θ, time).
        """

    def solve(self, realizations: range, columns: slice = ALL_TIMES, threads: int = 1) -> Values:
        case, theta = self.case, self.case.theta[:, columns]
        # A run for one θ draws different noise than a run for several. So a single θ that is added
        # to a store with several is passed twice, to reproduce the noise of the stored results.
        copies = 2 if case.among_other_theta and len(theta) == 1 else 1
        pairs = self.sample(realizations, case.times[columns], theta.repeat(copies, 0), threads)
        pairs = pairs.swapaxes(1, 2)[:, ::copies]
        pairs[..., 1:] **= 2
        return {variable.name: pairs[..., i] for i, variable in enumerate(case.variables)}


@cache
def _probe(sampler: type[SamplerPlan]) -> str:
    """Returns a checksum of a small seeded run. It changes if the sampler or its generator does."""
    case = Case({"n": 30, "gamma": 1.0}, sampler.probed, 1, 2, 1, np.array([10.0]), (0.0, 6.0))
    return checksum(sampler(case).sample(range(3), case.times, case.theta, 1)[..., 0])


class FewBlocks(SamplerPlan):
    """The sampler for inputs with few distinct singular values. It holds no vector of length N."""

    probe_name, probed = "implicit", Model()
    words = "Lanczos on a matrix that is drawn only along the run's own vectors, in blocks of modes"

    @lazy
    def _blocks(self) -> Layout:
        return _joined_blocks(self.case)

    @lazy
    def steps(self) -> Floats:
        """The typical number of Lanczos steps in a run, at each training time."""
        case, sides = self.case, self.case.setup.observed.embedding.copies
        # For singular values, this sampler takes twice as many steps as `typical_steps` estimates.
        return sides * typical_steps(case, case.model.at_size(case.n), case.theta)

    def _directions(self, steps: Floats) -> Floats:
        """Returns about how many basis vectors a run holds per block after `steps` steps."""
        count, sides = self._blocks.sizes.size, self.case.setup.observed.embedding.copies
        return np.minimum((count - 1) * steps / sides, max(self.case.shape))

    @property
    def memory(self) -> int:
        count, steps = self._blocks.sizes.size, 1.5 * self.steps.max()
        side = 1.3 * self._directions(steps) + 64
        # While the arrays are enlarged, the old ones are still in memory.
        return int(8 * 1.6 * (count + 2) * side**2 + 8 * (100 + self.case.keep) * steps)

    @property
    def cost(self) -> Cost:
        count, steps = self._blocks.sizes.size, self.steps
        return Cost(
            vector_flops=float(2 * (count + 1) * steps @ self._directions(steps) ** 2),
            scalar_flops=150 * self.case.keep * (9 + len(self.case.grid)) * steps.sum(),
            normals=2 * count**2 * (count - 1) * steps.sum(),
        )

    def sample(self, realizations: range, times: Floats, theta: Floats, threads: int) -> Floats:
        from mcflow.methods.few_blocks import solve

        return solve(self.case, self._blocks, realizations, times, theta)


class AnySpectrum(SamplerPlan):
    """The sampler for any spectrum of inputs. Each Lanczos step keeps a few vectors of length N."""

    probe_name, probed = "dice", Model(Spectrum.power_law(1.5))
    words = "Lanczos on a matrix that is drawn only along the run's own vectors, of length n"
    uses_threads = True

    @lazy
    def steps(self) -> Floats:
        """The typical number of Lanczos steps in a run, at each training time."""
        case = self.case
        # A study may give w, the scaled distance from the threshold, instead of θ. Converting w to
        # θ takes O(N) time, so the estimate uses θ = 0, where the top value is also near the edge.
        theta = np.zeros((len(case.grid), case.times.size)) if case.by_w else case.theta
        return typical_steps(case, case.model, theta)

    @property
    def room(self) -> int:
        """How many Lanczos steps a run's arrays have room for at first."""
        return min(int(1.5 * self.steps.max()) + 16, self.case.shape.rows) + 2

    @lazy
    def _products_with_w(self) -> int:
        """How many times a Lanczos step multiplies a vector by the initial weights W."""
        setup = self.case.setup
        if not setup.start_symmetry:
            return 0
        d = setup.filters(setup.modes.singular_values, self.case.times).d
        return 1 if setup.observed.is_signed and d.min() >= 0 else 2

    @property
    def _step_bytes(self) -> float:
        """The bytes that each step adds to a run's memory.

        A step keeps its Lanczos vector. Each product with the initial weights W or the noise Γ also
        keeps one vector in double precision and one in single, which count as 1.5 vectors.
        """
        return 8 * (max(self.case.shape) + 16) * (2.5 + 1.5 * self._products_with_w)

    @property
    def memory(self) -> int:
        others = 8 * (max(self.case.shape) + 16) * 60 + 80 * self.room**2 + 2**21
        return int(self.room * self._step_bytes + others) + inputs_memory(DrawKey.of(self.case), 1)

    @property
    def cost(self) -> Cost:
        steps, n = self.steps, sum(self.case.shape) / 2
        each_step = Cost(normals=3 * n, bytes=600 * n, calls=100)
        passes = Cost(bytes=float(self._step_bytes * steps @ steps))
        return (
            float(steps.sum()) * each_step
            + passes
            + steps.size * inputs_cost(DrawKey.of(self.case))
        )

    def sample(self, realizations: range, times: Floats, theta: Floats, threads: int) -> Floats:
        from mcflow.methods.any_spectrum import Sampler

        sampler = Sampler(self.case, self.room, self._products_with_w)
        return sampler.solve(realizations, times, theta, threads)


def sampler_for(case: Case) -> type[SamplerPlan]:
    spectrum = case.model.spectrum
    # Rule out a continuous spectrum first, because listing its blocks takes O(N) memory.
    if spectrum.drawn or (case.n > MAX_BLOCKS and spectrum.cells()):
        return AnySpectrum
    # With symmetric (GOE) initial weights, row i and column i are correlated. The few-block sampler
    # cannot draw the singular values of such a matrix.
    has_blocks = case.setup.observed.is_signed or not case.setup.start_symmetry
    return (
        FewBlocks if has_blocks and _joined_blocks(case).sizes.size <= MAX_BLOCKS else AnySpectrum
    )


def _joined_blocks(case: Case) -> Layout:
    """Returns the case's blocks of modes, after merging those with the same singular value."""
    layout = case.setup.layout(case.n)
    values, block = np.unique(layout.singular_values, return_inverse=True)
    sizes = np.bincount(block, layout.sizes).astype(np.int64)
    return Layout(values, sizes, np.bincount(block, layout.masses).astype(float), layout.samples)
