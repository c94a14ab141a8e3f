"""The distributions that the label noise can have.

Each describes one entry of the noise before any change of basis, and has variance 1.
"""

import math
from dataclasses import dataclass
from typing import Any

from theory.errors import InputError


@dataclass(frozen=True)
class NoiseLaw:
    name: str
    tail_index: float = math.inf  # the moments below this order are finite
    rotation_invariant: bool = False
    excess_kurtosis: float = 0.0

    @property
    def family(self) -> str:
        """The name without its parameter, such as "student" for "student:5"."""
        return self.name.partition(":")[0]

    @property
    def has_fourth_moment(self) -> bool:
        """Whether the fourth moment is finite. If so, the Gaussian theory holds at N = ∞."""
        return self.tail_index > 4

    def largest_entry(self, count: float, chance: float) -> float:
        """Returns a bound on the magnitudes of `count` entries drawn from Student's law.

        The probability that any entry exceeds the bound is at most `chance`.
        """
        from scipy.special import stdtrit

        nu = self.tail_index
        return -stdtrit(nu, chance / (2 * count)) * math.sqrt((nu - 2) / nu)

    @property
    def caveat(self) -> str | None:
        """The warning to print beside the theory, or None if the theory applies."""
        if self.has_fourth_moment:
            return None
        return (
            f"The noise law {self.name} has no fourth moment, so the Gaussian theory does not "
            "apply; it is given only as a reference."
        )


_FIXED = {
    law.name: law
    for law in (
        NoiseLaw("gaussian", rotation_invariant=True),
        NoiseLaw("rademacher", excess_kurtosis=-2),
        NoiseLaw("uniform", excess_kurtosis=-1.2),
        NoiseLaw("laplace", excess_kurtosis=3),
    )
}


def noise_law_named(name: Any) -> NoiseLaw:
    kind, colon, degrees = str(name).lower().replace(" ", "").partition(":")
    if kind in _FIXED and not colon:
        return _FIXED[kind]
    try:
        nu = float(degrees if kind == "student" else "")
    except ValueError:
        raise InputError(
            f"noise_law is {name!r}, but must be {', '.join(_FIXED)} or like student:5"
        ) from None
    if not 2 < nu <= 1e12:
        raise InputError(
            f"noise_law is {name!r}, but Student's law has a variance only for ν above 2 "
            "(and ν is at most 1e12)"
        )
    return NoiseLaw(
        f"student:{nu!r}".removesuffix(".0"),
        tail_index=nu,
        excess_kurtosis=6 / (nu - 4) if nu > 4 else math.inf,
    )
