"""Finds the bulk's top edge when the noisiest modes are very few.

`profile` and `edge` define the symbols. If those modes are a fraction α of all, their 1/g is of
order √α at the edge, which can be far below the rounding error of 1/g = bₖ·y. So the unknowns here
are the smallest 1/g itself, y₁ and y₂. Every other 1/g is found as a difference from the smallest.
As α → 0, the edge tends to the z at which the smallest 1/g vanishes.
"""

import numpy as np
from numpy.typing import NDArray

from theory.dyson.profile import Profile, iterate_fold, matvec, perron_pair, solve
from theory.errors import Floats
from theory.setup.embedding import E0


def find_fold(profile: Profile, max_steps: int) -> tuple[Floats, Floats, Floats]:
    """Returns y, g and the Perron vector at the edge, for the caller to check."""
    unknowns, perron = iterate_fold(_step, profile, [1.0, 0, -0.5], max_steps)
    centred, inverse = _from_noisiest(profile, unknowns)
    # Convert the first unknown back to y₀, which is the 1/g of a mode with b = (1, 0, 0).
    unknowns[:, 0] = np.vecdot(unknowns, E0 + (centred - profile.basis)[:, :, 0])
    return unknowns, 1 / inverse, perron


def _from_noisiest(profile: Profile, unknowns: Floats) -> tuple[Floats, Floats]:
    """Returns each bₖ with its last two entries relative to the noisiest mode's, and every 1/g."""
    centred = profile.basis.copy()
    excess = (unknowns[:, None, 1:] @ centred[:, 1:])[:, 0]
    for _ in range(2):  # the second pass separates modes that rounding left tied in the first
        noisiest = excess.argmin(axis=1)[:, None, None]
        centred[:, 1:] = profile.basis[:, 1:] - np.take_along_axis(
            profile.basis[:, 1:], noisiest, 2
        )
        excess = (unknowns[:, None, 1:] @ centred[:, 1:])[:, 0]
    return centred, unknowns[:, :1] + np.maximum(excess, 0)


def _step(
    profile: Profile, unknowns: Floats, perron: Floats
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Returns the unknowns and the Perron vector after one step, and which rows are done.

    Newton's equations for y₁ and y₂ leave one degree of freedom: a line, along which z varies. The
    step follows that line until the Perron root ρ is 1, or some 1/g has shrunk as far as one step
    allows. If the whole step were damped, modes too rare to affect ρ could stall y₁ and y₂.
    """
    centred, inverse = _from_noisiest(profile, unknowns)
    g = 1 / inverse
    weights = profile.fractions * g * g
    perron, rho = perron_pair(profile.coupling, profile.gram(g * g), perron)
    mixed = (profile.basis * weights[:, None]) @ centred.swapaxes(1, 2)
    jacobian = np.eye(3) - profile.coupling @ mixed
    residual = -(unknowns + profile.moments(g) @ profile.coupling)
    jacobian[:, 0], residual[:, 0] = E0, 0
    # Ignore a residual at the level of rounding. Correcting it would reorder nearly equal modes.
    residual[np.abs(residual).max(axis=1) < 4e-15] = 0
    base, line = solve(jacobian, residual), solve(jacobian, E0)
    shift, rate = (matvec(centred.swapaxes(1, 2), each) for each in (base, line))

    weights *= profile.per_mode(perron) ** 2
    weights *= g / weights.sum(axis=1, keepdims=True)
    to_fold = (np.sqrt(rho) - 1 - np.vecdot(weights, shift)) / np.vecdot(weights, rate)
    # In one step each 1/g may shrink to `least`, which is at most a quarter of its value. A small
    # 1/g may shrink further, but not far below √α, where its modes alone would give ρ = 1.
    tied = np.vecdot(profile.fractions, inverse < 2 * unknowns[:, :1])[:, None]
    least = np.maximum(inverse**1.5, 1e-3 * np.sqrt(np.maximum(profile.fractions, tied)))
    least = np.minimum(least, inverse / 4)
    allowed = np.where(rate > 0, (least - inverse - shift) / rate, -np.inf)
    along = np.maximum(to_fold, allowed.max(axis=1))[:, None]

    change, moved = shift + along * rate, unknowns + base + along * line
    moved[:, 0] = np.maximum(inverse + change, least).min(axis=1)
    return moved, perron, ~(np.abs(change * g).max(axis=1) > 1e-9)
