"""The top edge L of the bulk, and the real solution of the Dyson equation above it.

L is the fold at which the Perron root ρ of C Σ αₖ bₖ bₖᵀ gₖ² reaches 1. Only one solution has ρ = 1
with every gₖ positive, so a converged iteration that kept them positive has found the top edge.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from theory.errors import ConvergenceError, Floats
from theory.profile import E0, Profile, solve, times

_MAX_STEPS = 200
_ROUNDING = 8 * np.finfo(float).eps


@dataclass(frozen=True)
class Fold:
    """Just above the edge, y(z) ≈ y + slope √(z − position). In the profile's units."""

    position: Floats
    y: Floats
    slope: Floats

    def __getitem__(self, rows: Any) -> "Fold":
        return Fold(*(getattr(self, field.name)[rows] for field in fields(self)))

    def expansion(self, profile: Profile) -> tuple[Floats, Floats]:
        """g at the edge and g₁, in g(z) ≈ g − g₁ √(z − L)."""
        g = 1 / profile.per_mode(self.y)
        return g, g**2 * profile.per_mode(self.slope)


def top_edge(profile: Profile) -> Fold:
    y = np.tile([2.0, 0, -1], (len(profile), 1))
    perron = np.tile(E0, (len(profile), 1))
    active, part = np.arange(len(profile)), profile
    for _ in range(_MAX_STEPS):
        y[active], perron[active], done = _fold_step(part, y[active], perron[active])
        if done.all():
            break
        if done.any():
            active, part = active[~done], part[~done]
    else:
        raise ConvergenceError("the edge of the bulk did not converge")
    g = 1 / profile.per_mode(y)
    perron, _ = _perron(profile.coupling, profile.gram(g**2), perron)
    gq = g * profile.per_mode(perron)
    weighted = profile.fractions * gq
    length = np.sqrt(np.vecdot(weighted, g) / np.vecdot(weighted, gq**2))
    return Fold(y[:, 0] + profile.moments(g)[:, 2], y, perron * length[:, None])


def _perron(coupling: Floats, gram: Floats, start: Floats) -> tuple[Floats, Floats]:
    """By repeated squaring. The shift separates ρ from an eigenvalue that can be near −ρ."""
    matrix = coupling @ gram
    norm = np.sqrt(np.einsum("bij,bji->b", matrix, matrix))
    power = matrix / norm[:, None, None] + 0.6 * np.eye(3)
    for _ in range(6):
        power = power @ power
    vector = times(power, start)
    vector /= np.abs(vector).sum(axis=1, keepdims=True)
    left = times(gram, vector)
    return vector, np.vecdot(left, left @ coupling) / np.vecdot(left, vector)


def _fold_step(profile: Profile, y: Floats, perron: Floats) -> tuple[Floats, Floats, Any]:
    """A Newton step in which ρ^(−1/2) = 1, nearly linear in y, replaces the equation with z."""
    g = 1 / profile.per_mode(y)
    gram = profile.gram(g * g)
    perron, rho = _perron(profile.coupling, gram, perron)
    jacobian = np.eye(3) - profile.coupling @ gram
    residual = -(y + profile.moments(g) @ profile.coupling)
    gq = g * profile.per_mode(perron)
    jacobian[:, 0] = profile.moments(gq * gq * g)
    residual[:, 0] = (np.sqrt(rho) - 1) * np.vecdot(times(gram, perron), perron)
    step = solve(jacobian, residual)
    change = profile.per_mode(step) * g
    shrink, grow = -change.min(axis=1), change.max(axis=1)
    damping = 1 / np.maximum(1, np.maximum(shrink / 0.75, grow / 3))
    # 1/g is a difference of numbers of size |y|, which bounds how well it can be known.
    floor = _ROUNDING * np.abs(y).sum(axis=1) * g.max(axis=1)
    return y + damping[:, None] * step, perron, np.maximum(shrink, grow) < 1e-8 + floor


def above_edge(profile: Profile, fold: Fold, root: Floats) -> tuple[Floats, Floats]:
    """g and −dg/d(root), at z = L + root². Finite at root = 0, where dg/dz is not."""
    y = fold.y + fold.slope * root[:, None]
    slope = fold.slope.copy()
    # Closer in, the Jacobian is singular to rounding and the expansion is the more accurate.
    active = np.flatnonzero(root > 1e-7)
    part = profile[active]
    for _ in range(_MAX_STEPS):
        if not active.size:
            g = 1 / profile.per_mode(y)
            return g, g**2 * profile.per_mode(slope)
        # The equation is convex and the start is on the stable side: plain Newton is monotone.
        g = 1 / part.per_mode(y[active])
        jacobian = np.eye(3) - profile.coupling @ part.gram(g * g)
        z = fold.position[active] + root[active] ** 2
        step = solve(jacobian, z[:, None] * E0 - y[active] - part.moments(g) @ profile.coupling)
        dy_dz = solve(jacobian, E0)
        y[active] += step
        slope[active] = 2 * root[active, None] * dy_dz
        floor = _ROUNDING * z[:, None] * np.abs(part.per_mode(dy_dz))
        going = ~(np.abs(part.per_mode(step)) < 1e-13 / g + floor).all(axis=1)
        if not going.all():
            active, part = active[going], part[going]
    raise ConvergenceError("the Dyson equation did not converge above the edge")
