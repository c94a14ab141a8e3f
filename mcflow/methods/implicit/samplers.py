"""The implicit method's two samplers: which takes a case, and what it costs there."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from mcflow.methods.base import Cost
from mcflow.methods.ritz import typical_steps
from mcflow.sources.stream import checksum
from theory import Model, Spectrum
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import EIGENVALUES, Values
from theory.setup.definition import Layout

MAX_BLOCKS = 8


class Sampler(ABC):
    probe_name: str
    shares_a_draw: bool
    _probed: Model

    @abstractmethod
    def memory(self, case: Case) -> int: ...

    @abstractmethod
    def cost(self, case: Case) -> Cost: ...

    @abstractmethod
    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Values: ...

    @cached_property
    def probe(self) -> str:
        """A checksum of fixed draws, which a change to the sampler or its generator would move."""
        case = Case({"n": 30, "gamma": 1.0}, self._probed, 1, 2, 1, np.array([10.0]), (0.0, 6.0))
        return checksum(self.solve(case, range(3), slice(None), 1)[EIGENVALUES.name])


class FewBlocks(Sampler):
    """N enters only through χ² variables."""

    probe_name, shares_a_draw, _probed = "implicit", False, Model()

    def memory(self, case: Case) -> int:
        count, steps = _joined_blocks(case).sizes.size, 1.2 * self._steps(case).max()
        side = min(1.3 * (count - 1) * steps, case.n) + 64
        # While the arrays grow, the old ones are there too.
        return int(8 * 1.6 * (count + 1) * side**2 + 8 * (100 + case.keep) * steps)

    def cost(self, case: Case) -> Cost:
        count, steps = _joined_blocks(case).sizes.size, self._steps(case)
        entries = (count + 1) * np.minimum((count - 1) * steps, case.n) ** 2
        checks = case.keep * (9 + len(case.grid)) * 1e-7 * steps
        draws = 5e-9 * count**2 * (count - 1) * steps
        return Cost(0, float(np.mean(checks + steps * (draws + 4e-11 * entries))))

    def _steps(self, case: Case) -> Floats:
        return typical_steps(case.model.at_size(case.n), case.n, case.keep, case.theta, case.times)

    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Values:
        from mcflow.methods.implicit.few_blocks import solve

        return solve(case, _joined_blocks(case), realizations, columns)


class AnySpectrum(Sampler):
    """A step holds a few vectors of length N."""

    probe_name, shares_a_draw, _probed = "dice", True, Model(Spectrum.power_law(1.5))

    def memory(self, case: Case) -> int:
        room = self._room(case)
        return int(8 * (case.n + 16) * (self._vectors(case) * room + 40) + 80 * room**2)

    def cost(self, case: Case) -> Cost:
        steps, n = self._steps(case), case.n
        each_step = 1e-4 + n * (3e-8 + 2.5e-10 * self._vectors(case) * steps)
        spectrum = 4e-8 * n * min(n, case.model.gamma * n) * case.model.spectrum.drawn
        return Cost(0, float(np.mean(steps * each_step)) + spectrum)

    def _vectors(self, case: Case) -> float:
        """Of doubles, a step: the basis, and one and a half for each time that W or Γ is asked."""
        d = case.model.filters(case.model.modes.singular_values, case.times).d
        return 4 if case.model.observed.two_sided and d.min() >= 0 else 5.5

    def _steps(self, case: Case) -> Floats:
        # At fixed w every θ is near the edge, and finding it would take time of order N.
        theta = np.zeros((len(case.grid), case.times.size)) if case.by_w else case.theta
        return typical_steps(case.model, case.n, case.keep, theta, case.times)

    def _room(self, case: Case) -> int:
        return min(int(1.3 * self._steps(case).max()) + 8, case.n) + 2

    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Values:
        from mcflow.methods.implicit.any_spectrum import solve

        return solve(case, realizations, columns, threads, self._room(case))


_FEW_BLOCKS, _ANY_SPECTRUM = FewBlocks(), AnySpectrum()


def sampler_for(case: Case) -> Sampler:
    spectrum = case.model.spectrum
    # A continuum is told before its layout, which would be of length N.
    if spectrum.drawn or (case.n > MAX_BLOCKS and spectrum.cells()):
        return _ANY_SPECTRUM
    few = case.model.observed.two_sided and _joined_blocks(case).sizes.size <= MAX_BLOCKS
    return _FEW_BLOCKS if few else _ANY_SPECTRUM


def _joined_blocks(case: Case) -> Layout:
    """With equal singular values in one block."""
    layout = case.model.layout(case.n)
    values, block = np.unique(layout.singular_values, return_inverse=True)
    sizes = np.bincount(block, layout.sizes).astype(np.int64)
    return Layout(values, sizes, np.bincount(block, layout.masses).astype(float), layout.samples)
