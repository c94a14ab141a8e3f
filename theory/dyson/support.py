"""All intervals of the bulk at one time, and the outliers between and beyond them.

A band is an interval of the bulk, and a gap lies between bands. The real axis is subdivided until
each cell is all gap or all band. In a gap every gₖ is real, and the share of modes with gₖ < 0 is
the bulk's mass above it. So a cell is all gap if its ends are in gaps with the same signs of gₖ. It
is all band if its ends are in bands and 1/gₖ changes across it by less than Im 1/gₖ.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from theory.dyson.bulk import Bulk
from theory.dyson.edge import top_edge
from theory.dyson.outlier import top_outlier
from theory.dyson.profile import Numbers, Profile
from theory.errors import Floats

_RESOLUTION = 1e-11


def find_gaps(bulk: Bulk) -> list[tuple[float, float]]:
    """Returns the gaps at x > 0 in the profile's units. Their ends lie just outside the bulk."""
    top = float(top_edge(bulk.profile).position[0])
    # The last point is beyond the edge, so that a very narrow top band is not stepped over.
    x = np.linspace(bulk.embedding.near_zero, 1.01 * top, 64)
    solution = bulk.solve(x)
    y, inside = solution.y, solution.inside
    while True:
        wide = np.diff(x) > _RESOLUTION * np.maximum(x[1:], 1e-2)
        cells = np.flatnonzero(wide & ~_settled(bulk, y, inside))
        if not cells.size:
            break
        new = (x[cells, None] + np.diff(x)[cells, None] * np.arange(1, 4) / 4).ravel()
        solution, places = bulk.solve(new), np.repeat(cells + 1, 3)
        x, y = np.insert(x, places, new), np.insert(y, places, solution.y, axis=0)
        inside = np.insert(inside, places, solution.inside)
    # A band that is too narrow to hold any point still separates two gaps.
    joined = ~inside[1:] & ~inside[:-1] & _settled(bulk, y, inside)
    starts = x[~inside & np.append(True, ~joined)]
    stops = x[~inside & np.append(~joined, True)]
    return list(zip(starts[:-1].tolist(), stops[:-1].tolist(), strict=True))


def _settled(bulk: Bulk, y: Numbers, inside: Numbers) -> Numbers:
    """Returns whether each cell between neighbouring points is all gap or all band."""
    settled = []
    step = max(200_000 // bulk.basis.shape[2], 1)
    for start in range(0, len(y) - 1, step):
        points = slice(start, start + step + 1)
        inverse, on = y[points] @ bulk.basis[0], inside[points]
        negative = inverse.real < 0
        gap = (negative[1:] == negative[:-1]).all(axis=1)
        leading = inverse[:, bulk.embedding.leading]
        room = np.minimum(leading[1:].imag, leading[:-1].imag)
        band = (np.abs(np.diff(leading, axis=0)) < room / 2).all(axis=1)
        pole = bulk.has_pole(y[points].T)
        band |= pole[1:] & pole[:-1]
        settled.append(np.where(on[1:] & on[:-1], band, gap & ~on[1:] & ~on[:-1]))
    return np.concatenate(settled)


def intervals(bulk: Bulk, edge: float) -> list[tuple[float, float]]:
    if (unit := float(bulk.profile.unit[0])) == 0:
        return [(0.0, 0.0)]
    least = bulk.embedding.near_zero
    positive = [*(unit * end * (end > least) for gap in find_gaps(bulk) for end in gap), edge]
    ends = bulk.embedding.ends_below(positive) + positive
    found = list(zip(ends[::2], ends[1::2], strict=True))
    # Drop an interval (0, 0) with no mass. For rectangular weights A, the matrix [[0, A], [Aᵀ, 0]]
    # has zero eigenvalues that are not singular values of A.
    empty = found[0] == (0, 0) and bulk.cdf(np.array([[found[1][0] / 2]])) < 1e-9
    return found[1:] if empty else found


def outliers(bulk: Bulk, profile: Profile, theta: float) -> list[tuple[float, float]]:
    """Returns the position and overlap of each outlier, largest first.

    `profile` describes the same model as `bulk`. For a continuous spectrum it uses quadrature nodes
    in place of bins, which is more accurate outside the bulk.
    """
    strength, unit = theta * float(bulk.profile.learned[0]), float(bulk.profile.unit[0])
    gaps = find_gaps(bulk) if strength and unit else []
    found = []
    for sign in profile.embedding.signs:
        # The outlier below the bulk is minus the top outlier of the negated spike.
        mirrored = replace(profile, f=sign * profile.f)
        position, overlap = top_outlier(mirrored, top_edge(mirrored), np.array([theta]))
        if np.isfinite(position[0]):
            found.append((sign * float(position[0]), float(overlap[0])))
        for gap in gaps:
            roots = _in_gap(bulk, gap, sign * strength / unit)
            found += [(sign * x * unit, overlap) for x, overlap in roots]
    return sorted(found, reverse=True)


def _in_gap(bulk: Bulk, gap: tuple[float, float], strength: float) -> list[tuple[float, float]]:
    """Returns the position and overlap of each outlier in one gap.

    Outliers are the x at which the matrix [[−φ, 1/θ − ψ], [1/θ − ψ, −χ]] is singular, with φ, ψ and
    χ from `Profile.teacher_sums`. Both its eigenvalues rise across a gap, so each has at most one
    zero, and none is missed.
    """

    def eigenvalues(x: float) -> Floats:
        phi, psi, chi = bulk.solve(np.array([x])).teacher_sums[0, :3].real
        mixed = 1 / strength - psi
        larger = -(phi + chi) / 2 - np.copysign(np.hypot((phi - chi) / 2, mixed), phi + chi)
        return np.sort([larger, phi * chi / larger - mixed * (mixed / larger)])

    roots = []
    for which in np.flatnonzero((eigenvalues(gap[0]) < 0) & (eigenvalues(gap[1]) > 0)):
        x = brentq(lambda x, i=which: eigenvalues(x)[i], *gap, xtol=1e-20, rtol=1e-14)
        solution = bulk.solve(np.array([x]))
        phi, psi, _, with_v, with_w = solution.teacher_sums[0].real
        phi1, psi1, chi1 = -solution.teacher_sums[0, :3].imag / solution.height[0]
        # The overlap is φ/Δ′, where Δ = (1 − θψ)² − θ²φχ. Δ = 0 is used to eliminate θ²χ.
        a, b = 1 - strength * psi, strength * phi
        length = a * a * phi1 + 2 * a * b * psi1 + b * b * chi1
        along = phi + a * with_v + b * with_w
        roots.append((x, float(min(bulk.embedding.copies * along * along / length, 1))))
    return roots
