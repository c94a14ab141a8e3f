"""The parameters that determine the random draws of a case (one point of a parameter sweep)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcflow.draws.stream import Seed
from theory.results.case import Case
from theory.setup.definition import Setup
from theory.setup.shape import Shape

# The parameters that affect the draws. The others only say what the learner does with the draws.
_DRAWN = ("spectrum", "gamma", "teacher", "strengths", "noise_law", "init", "aspect")


@dataclass(frozen=True)
class DrawKey:
    """All that determines a case's random draws. Cases with equal keys have the same draws."""

    seed: Seed
    shape: Shape
    dtype: np.dtype[Any]
    setup: Setup  # with the learner's parameters at their defaults

    @staticmethod
    def of(case: Case) -> "DrawKey":
        setup = Setup(**{name: getattr(case.model, name) for name in _DRAWN})
        return DrawKey(Seed.of(case), case.setup.shape(case.n), case.dtype, setup)

    @property
    def n(self) -> int:
        return self.shape.columns

    @property
    def samples(self) -> int:
        return self.setup.samples(self.n)
