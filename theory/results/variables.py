"""Declares each variable that can be stored for a realization.

Each has the axes (realization, theta, time), and perhaps more. A study may replace the axis theta
with w, the scaled distance of θ from the threshold θ_c.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from theory.errors import Floats

# Maps each variable's name to its array.
Values = Mapping[str, Floats]


@dataclass(frozen=True)
class Variable:
    name: str
    axes: tuple[str, ...] = ()  # the axes that come after time
    may_be_nan: bool = False  # if false, NaN means "not computed"
    of_right: bool = False  # whether it is stored only in studies with right singular vectors


EIGENVALUES = Variable("eigenvalues", ("index",))
# A store's overlaps have their direction axis only if the teacher has several directions.
OVERLAPS = Variable("overlaps", ("index", "direction"))
RIGHT_OVERLAPS = Variable("right_overlaps", OVERLAPS.axes, of_right=True)
TRAIN_LOSS = Variable("train_loss")
TEST_LOSS = Variable("test_loss")
ESTIMATED_OVERLAP = Variable("estimated_overlap")
ESTIMATED_THETA = Variable("estimated_theta", may_be_nan=True)
ESTIMATED_RIGHT = Variable("estimated_right_overlap", may_be_nan=True, of_right=True)

SIDES = (OVERLAPS, RIGHT_OVERLAPS)
SPECTRUM = (EIGENVALUES, *SIDES)
TOP_PAIR = (EIGENVALUES.name, OVERLAPS.name)
LOSSES = (TRAIN_LOSS.name, TEST_LOSS.name)
MEASURES = {
    "losses": (TRAIN_LOSS, TEST_LOSS),
    "blind": (ESTIMATED_OVERLAP, ESTIMATED_THETA, ESTIMATED_RIGHT),
}


# The variables with these names hold no results. They record which realizations are finished, and
# which seed each came from.
BY_PATCH = "done_by_patch"
SEED_MARK = re.compile(r"(implicit_)?seed_(\d+)")


def is_result(name: str) -> bool:
    """Returns whether a variable of a dataset holds simulated values."""
    return name not in ("done", BY_PATCH) and not SEED_MARK.fullmatch(name)


def variable_names(measures: Iterable[str]) -> list[str]:
    """Returns the names under which these measures are stored."""
    return [v.name for name in measures for v in MEASURES.get(name) or [Variable(name)]]


def users_variable(name: str, length: int) -> Variable:
    """Returns the variable that stores a user's measure. `length` is 0 for a scalar measure."""
    return Variable(name, (f"{name}_index",) if length else (), may_be_nan=True)
