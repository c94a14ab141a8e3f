"""The top edge L of the bulk, and the real solution of the Dyson equation above it.

At L two real solutions meet, which is called a fold. There the largest eigenvalue (Perron root) ρ
of C Σ αₖ bₖ bₖᵀ gₖ² is 1. No other edge also has every gₖ positive. `profile` defines the symbols.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from theory.dyson import thin_tail
from theory.dyson.profile import Profile, iterate_fold, matvec, perron_pair, solve
from theory.errors import ConvergenceError, Floats
from theory.setup.embedding import E0

MAX_STEPS = 200
_ROUNDING = 8 * np.finfo(float).eps
# If some g exceeds this, 1/g = bₖ·y loses six digits to cancellation, so `thin_tail` is used.
_THIN = 1e6
# If √(z − L) is below this, the Jacobian is numerically singular, so `Fold`'s expansion is used.
_CLOSE = 1e-7


@dataclass(frozen=True)
class Fold:
    """The top edge, just above which y(z) ≈ y + slope √(z − position) in the profile's units."""

    position: Floats
    y: Floats
    slope: Floats
    g: Floats  # g at the edge, stored because 1/(bₖ·y) is inaccurate where g is huge

    def __getitem__(self, rows: Any) -> "Fold":
        return Fold(*(getattr(self, field.name)[rows] for field in fields(self)))

    def expansion(self, profile: Profile) -> tuple[Floats, Floats]:
        """Returns g at the edge and g₁, in g(z) ≈ g − g₁ √(z − L)."""
        return self.g, self.g**2 * profile.per_mode(self.slope)

    @property
    def thin(self) -> NDArray[np.bool_]:
        return self.g.max(axis=1) > _THIN

    @property
    def reach(self) -> Floats:
        """Roughly the largest √(z − L) for which `expansion` holds."""
        return np.where(self.thin, self.g.max(axis=1) ** -0.5, 1)


def top_edge(profile: Profile) -> Fold:
    # `_checked_fold` catches a failed solve, so NumPy need not warn.
    with np.errstate(all="ignore"):
        y, perron = iterate_fold(_fold_step, profile, [2.0, 0, -1], MAX_STEPS)
        fold, sound = _checked_fold(profile, y, 1 / profile.per_mode(y), perron)
        if (rows := ~sound | fold.thin).any():
            part = profile[rows]
            y[rows], fold.g[rows], perron[rows] = thin_tail.find_fold(part, MAX_STEPS)
            again, sound[rows] = _checked_fold(part, y[rows], fold.g[rows], perron[rows])
            fold.position[rows], fold.slope[rows] = again.position, again.slope
    if not sound.all():
        raise ConvergenceError("the edge of the bulk did not converge")
    return fold


def _checked_fold(
    profile: Profile, y: Floats, g: Floats, perron: Floats
) -> tuple[Fold, NDArray[np.bool_]]:
    """Returns the `Fold` at `y`, and for each row whether it really is the top edge."""
    perron, rho = perron_pair(profile.coupling, profile.gram(g**2), perron)
    gq = g * profile.per_mode(perron)
    weighted = profile.fractions * gq
    length = np.sqrt(np.vecdot(weighted, g) / np.vecdot(weighted, gq**2))
    moments = profile.moments(g)
    solved = (np.abs(y + moments @ profile.coupling)[:, 1:] < 1e-11).all(axis=1)
    sound = solved & (np.abs(rho - 1) < 1e-8) & (g.min(axis=1) > 0) & np.isfinite(length)
    return Fold(y[:, 0] + moments[:, 2], y, perron * length[:, None], g), sound


def _fold_step(profile: Profile, y: Floats, perron: Floats) -> tuple[Floats, Floats, Any]:
    """Returns y and the Perron vector after a Newton step, and which rows are done.

    The edge's z is unknown, so the one equation that contains z is replaced by ρ^(−1/2) = 1. That
    form of ρ = 1 is nearly linear in y.
    """
    g = 1 / profile.per_mode(y)
    gram = profile.gram(g * g)
    perron, rho = perron_pair(profile.coupling, gram, perron)
    jacobian = np.eye(3) - profile.coupling @ gram
    residual = -(y + profile.moments(g) @ profile.coupling)
    gq = g * profile.per_mode(perron)
    jacobian[:, 0] = profile.moments(gq * gq * g)
    residual[:, 0] = (np.sqrt(rho) - 1) * np.vecdot(matvec(gram, perron), perron)
    step = solve(jacobian, residual)
    change = profile.per_mode(step) * g
    shrink, grow = -change.min(axis=1), change.max(axis=1)
    damping = 1 / np.maximum(1, np.maximum(shrink / 0.75, grow / 3))
    # `floor` is the relative rounding error of 1/g, which is a difference of numbers of size |y|.
    largest = g.max(axis=1)
    floor = _ROUNDING * np.abs(y).sum(axis=1) * largest
    going = (np.maximum(shrink, grow) >= 1e-8 + floor) & (largest < 10 * _THIN)
    return y + damping[:, None] * step, perron, ~going


def above_edge(profile: Profile, fold: Fold, root: Floats) -> tuple[Floats, Floats]:
    """Returns g and −dg/d`root` at z = L + `root`². Unlike dg/dz, this slope is finite at L."""
    thin = fold.thin
    if thin.any():
        g, slope = np.empty_like(fold.g), np.empty_like(fold.slope)
        for rows, climb in ((thin, _climb_from_fold), (~thin, _climb)):
            g[rows], slope[rows] = climb(profile[rows], fold[rows], root[rows])
    else:
        g, slope = _climb(profile, fold, root)
    # On the correct branch, every g is positive and no larger than at the edge.
    if not (((g > 0) & (g <= (1 + 1e-8) * fold.g)).all() and np.isfinite(slope).all()):
        raise ConvergenceError("the Dyson equation left its branch above the edge")
    return g, g**2 * profile.per_mode(slope)


def _climb(profile: Profile, fold: Fold, root: Floats) -> tuple[Floats, Floats]:
    """Returns g and dy/d(root) at z = L + root²."""
    y = fold.y + fold.slope * root[:, None]
    slope = fold.slope.copy()
    active = np.flatnonzero(root > _CLOSE)
    part = profile[active]
    for _ in range(MAX_STEPS):
        if not active.size:
            return 1 / profile.per_mode(y), slope
        # No damping is needed: the equation is convex, and from this start Newton is monotone.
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


def _climb_from_fold(profile: Profile, fold: Fold, root: Floats) -> tuple[Floats, Floats]:
    """Like `_climb`, but solves for y − y(L), which stays accurate where z rounds to L."""
    rise, slope = fold.slope * root[:, None], fold.slope.copy()
    active = np.flatnonzero(root > _CLOSE * fold.reach)
    for _ in range(MAX_STEPS):
        if not active.size:
            return 1 / (1 / fold.g + profile.per_mode(rise)), slope
        part, at_edge = profile[active], fold.g[active]
        gain = part.per_mode(rise[active])
        g = 1 / (1 / at_edge + gain)
        jacobian = np.eye(3) - profile.coupling @ part.gram(g * g)
        fall = part.moments(at_edge * (g * gain)) @ profile.coupling
        step = solve(jacobian, root[active, None] ** 2 * E0 - rise[active] + fall)
        rise[active] += step
        slope[active] = 2 * root[active, None] * solve(jacobian, E0)
        active = active[~(np.abs(part.per_mode(step) * g) < 1e-12).all(axis=1)]
    raise ConvergenceError("the Dyson equation did not converge above the edge")
