"""What can be stored of a realization. Each variable is declared once, here."""

from collections.abc import Mapping
from dataclasses import dataclass

from theory.errors import Floats

# Arrays by their variables' names, each over (realization, theta or w, time, its own axes).
Values = Mapping[str, Floats]


@dataclass(frozen=True)
class Variable:
    name: str
    axes: tuple[str, ...] = ()  # after realization, theta or w, and time


EIGENVALUES = Variable("eigenvalues", ("index",))
OVERLAPS = Variable("overlaps", ("index",))

SPECTRUM = (EIGENVALUES, OVERLAPS)


def spectrum_values(pairs: Floats) -> Values:
    """From eigenvalues and overlaps along the first axis."""
    return {variable.name: values for variable, values in zip(SPECTRUM, pairs, strict=True)}
