"""What a method declares and does. `test_contract.py` holds every method to it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcflow.solvers.base import MOST_KEPT_BY_KRYLOV
from theory import Model
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values

# Up to this size, asking the theory would take longer than a few realizations, so every run is
# taken to be at an edge like the paper's.
_QUICK, _USUAL_CROWDING = 1000, 2.2


class Piece(NamedTuple):
    """Some realizations of a case, at some of its times."""

    case: Case
    realizations: range
    times: Floats
    theta: Floats  # over (θ or w, time)
    threads: int

    @staticmethod
    def of(case: Case, rows: range, columns: slice = slice(None), threads: int = 1) -> "Piece":
        return Piece(case, rows, case.times[columns], case.theta[:, columns], threads)


class Cost(NamedTuple):
    """Rough seconds on one core. They size tasks and estimates, and choose the default method."""

    draw: float
    each_time: float

    def of(self, case: Case) -> float:
        """Returns the seconds of a realization."""
        return self.draw + self.each_time * case.times.size


class Method(ABC):
    name: str
    default_keep: int | str = 1
    most_kept: float = MOST_KEPT_BY_KRYLOV
    replayable = True  # it solves the matrices that `replay` gives
    independent_times = False  # so that a realization's times are no trajectory
    matrices_at_once = 1  # a task with fewer leaves it partly idle

    def threads_share_a_draw(self, case: Case) -> bool:
        """Returns whether threads can work together on one matrix."""
        return False

    def gains_by_sharing(self, case: Case) -> bool:
        """Returns whether `solve_together` is clearly faster than `solve` on each piece."""
        return False

    def require_supported(self, case: Case) -> None:  # noqa: B027
        """Raises `InputError` with the reason. It takes no time or memory of order N."""

    def require_room_for_theta(self, name: str, stored: int) -> None:  # noqa: B027
        """Raises `InputError` if `stored` values of θ or w cannot be joined by more."""

    def probes(self, cases: Sequence[Case]) -> dict[str, str]:
        """Returns checksums of any draws of its own, which a resume must find unchanged."""
        return {}

    @abstractmethod
    def memory(self, case: Case) -> int:
        """Returns the bytes that one task needs beside its results."""

    @abstractmethod
    def cost(self, case: Case) -> Cost: ...

    def realization_seconds(self, case: Case) -> float:
        return self.cost(case).of(case)

    @abstractmethod
    def solve(self, piece: Piece) -> Values:
        """Returns the case's variables for this piece of it."""

    def solve_together(self, pieces: Sequence[Piece]) -> Sequence[Values]:
        """Returns what `solve` would, for like pieces of cases that differ only in filters."""
        return [self.solve(piece) for piece in pieces]


def typical_steps(
    model: Model, n: int, keep: int, theta: Floats, times: Floats, by_theory: bool = True
) -> Floats:
    """Returns the steps of a Krylov run at each time. They are fitted, and only estimate costs."""
    sides, size = model.setup.observed.embedding.copies, model.setup.spectrum_size(n)
    share = 1 if sides == 1 else 0.53  # a step on squares is worth nearly two on the embedding
    usual = _USUAL_CROWDING * sides * (size / n) ** 0.5
    crowding, rate = np.full(times.size, usual), np.full(times.size, np.nan)
    two_starts = len(theta) > 1
    if by_theory and n > _QUICK:
        model = model.direction(0)
        if model.spectrum.reaches_zero:
            times = np.minimum(times, np.ceil(model.spectrum.last_time / 1000))
        edge = model.edge(times)
        crowding = np.nan_to_num(model.edge_scales(times).kappa * edge**1.5)
        with np.errstate(divide="ignore", invalid="ignore"):
            rate = np.arccosh(model.outlier(theta.min(axis=0), times) / edge)
    steps = (6 + 6.3 * np.cbrt(crowding * n)) * (keep**0.32 + 0.5 * two_starts)
    if keep == 1:
        with np.errstate(divide="ignore"):
            steps = np.fmin(steps, (1 + 0.85 * two_starts) * (4 + 16 / rate))
    return np.minimum(share * np.maximum(steps, (3 * keep + 12) * sides**0.34), size)
