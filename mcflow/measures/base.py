"""What a measure is given, and what it declares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from mcflow.sources.matrices import Matrices
from mcflow.sources.modes import Modes
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values


@dataclass(frozen=True)
class Realization:
    number: int
    matrices: Matrices
    modes: Modes
    columns: slice  # of the case's times
    eigenvalues: Any  # over (theta, time, index), for a measure that needs the spectrum

    @property
    def times(self) -> Floats:
        return self.modes.case.times[self.columns]

    @property
    def theta(self) -> Floats:
        """Over (grid, time)."""
        return self.modes.case.theta[:, self.columns]


class Measure(ABC):
    """One is made for each task. It raises `InputError` for a case that it cannot measure."""

    needs_spectrum = True

    def __init__(self, name: str, case: Case) -> None:
        self.name, self.case = name, case

    @abstractmethod
    def memory(self) -> int:
        """In bytes, beside the matrices."""

    @abstractmethod
    def seconds(self) -> float:
        """For a realization, roughly."""

    @abstractmethod
    def of(self, realization: Realization) -> Values:
        """Its variables, each over (theta, time) and any axis of its own."""
