"""The base classes of methods and plans. `test_contract.py` tests every method against them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mcflow.batching import lazy
from mcflow.costs import Cost
from mcflow.solvers.base import MOST_KEPT_BY_LANCZOS
from theory.results.case import Case
from theory.results.variables import Values

ALL_TIMES = slice(None)


@dataclass(frozen=True, eq=False)
class Plan(ABC):
    """How one case is computed. A plan depends only on its case, and holds no large arrays.

    Making a plan and reading its `memory` must be cheap: neither may take O(N) time or memory.
    """

    case: Case

    @property
    @abstractmethod
    def words(self) -> str:
        """A description of the plan, for users."""

    @property
    @abstractmethod
    def memory(self) -> int:
        """The bytes that one task (a unit of parallel work) needs, not counting its results."""

    @property
    @abstractmethod
    def cost(self) -> Cost:
        """The cost of one realization."""

    @lazy
    def seconds(self) -> float:
        """The estimated seconds to compute one realization."""
        return self.cost.seconds

    @property
    def uses_threads(self) -> bool:
        """Whether several threads can work on one matrix together."""
        return False

    @property
    def most_tasks(self) -> int:
        """One realization's times may be divided among at most this many tasks."""
        return self.case.times.size

    @property
    def fewest_matrices(self) -> int:
        """The fewest matrices that a task should have, so that no SIMD lane is left idle."""
        return 1

    @property
    def sharing(self) -> Hashable:
        """A key for grouping plans. Cases with equal keys are solved from one set of draws.

        It is None if this case should be solved alone.
        """
        return None

    @abstractmethod
    def solve(self, realizations: range, columns: slice = ALL_TIMES, threads: int = 1) -> Values:
        """Returns the case's variables for these realizations, at the times in `columns`."""

    def solve_together(
        self, plans: Sequence["Plan"], realizations: range, columns: slice, threads: int
    ) -> Sequence[Values]:
        """Returns the variables of each plan's case. The plans must all have the same `sharing`."""
        return [plan.solve(realizations, columns, threads) for plan in plans]


class Method(ABC):
    name: str
    default_keep: int | str = 1
    most_kept: float = MOST_KEPT_BY_LANCZOS
    replayable = True  # whether `mcflow.replay` can rebuild the matrices that this method solved
    independent_times = False  # if True, each time is drawn afresh, so times form no trajectory

    @abstractmethod
    def plan(self, case: Case) -> Plan:
        """Returns the plan for a case. Raises `InputError` if the method does not support it."""

    def require_room_for_theta(self, name: str, stored: int) -> None:  # noqa: B027
        """Raises `InputError` if this method cannot add further values of θ to an existing store.

        `name` is the axis's name for the error message, and `stored` is its length in the store.
        """

    def probes(self, cases: Sequence[Case]) -> dict[str, str]:
        """Returns checksums of any draws special to this method. A resumed run must match them."""
        return {}
