"""What a method declares and does. `test_contract.py` holds every method to it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from theory.errors import InputError
from theory.results.case import Case
from theory.results.variables import Values


class Cost(NamedTuple):
    """Rough seconds on one core. They size tasks and estimates, and choose the default method."""

    draw: float
    each_time: float


class Method(ABC):
    name: str
    default_keep: int | str = 1
    most_kept: float = 200
    precisions: tuple[str, ...] = ("double", "single")
    # Whether it solves the matrices that `replay` gives, so that its times form a trajectory.
    has_matrices = True
    matrices_at_once = 1  # a task with fewer leaves it partly idle

    def threads_share_a_draw(self, case: Case) -> bool:
        """Whether threads can work together on one matrix."""
        return False

    def require_supported(self, case: Case) -> None:
        """Raises `InputError` with the reason. It takes no time or memory of order N."""
        if case.precision not in self.precisions:
            raise InputError(f"the {self.name} method has no {case.precision} precision")

    def require_room_for_theta(self, name: str, stored: int) -> None:  # noqa: B027
        """Raises `InputError` if `stored` values of θ or w cannot be joined by more."""

    def probes(self, cases: Sequence[Case]) -> dict[str, str]:
        """Checksums of any draws of its own, which a resume must find unchanged."""
        return {}

    @abstractmethod
    def memory(self, case: Case) -> int:
        """The bytes that one task needs beside its results."""

    @abstractmethod
    def cost(self, case: Case) -> Cost: ...

    def realization_seconds(self, case: Case) -> float:
        cost = self.cost(case)
        return cost.draw + cost.each_time * case.times.size

    @abstractmethod
    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Values:
        """The case's variables, at `columns` of its times."""
