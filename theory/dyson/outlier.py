"""The top outlier ξ, which solves θ F(ξ) = 1 with F = ψ + √(φχ).

The spike is θ (v wᵀ + w vᵀ), where v is the teacher and w = f ∘ v is its learned part. With g the
noise's resolvent, φ = vᵀgv, ψ = vᵀgw and χ = wᵀgw. Mode k, an eigenvector of the inputs'
covariance, has learned a share fₖ of the teacher.
"""

import numpy as np
from scipy.optimize.elementwise import find_root

from theory.dyson.edge import Fold, above_edge
from theory.dyson.profile import Profile
from theory.errors import ConvergenceError, Floats

# If the spike is this many times the noise, the noise moves the outlier by less than rounding.
NOISELESS = 1e9


def response(profile: Profile, g: Floats) -> Floats:
    """Returns F. Where ψ < 0 it avoids cancellation by using F = (φχ − ψ²)/(|ψ| + √(φχ))."""
    phi, psi, chi = profile.teacher_sums(g)
    result = np.abs(psi) + np.sqrt(phi * chi)
    if (rows := psi < 0).any():
        # φχ − ψ² is a variance of f. Shift f by one of its values, so a constant f gives exactly 0.
        f, weights = profile.f[rows], (profile.masses * g)[rows]
        f = f - np.take_along_axis(f, weights.argmax(axis=1)[:, None], axis=1)
        f = f - (np.vecdot(weights, f) / phi[rows])[:, None]
        result[rows] = phi[rows] * np.vecdot(weights, f * f) / result[rows]
    return result


def response_slope(profile: Profile, g: Floats, g1: Floats) -> tuple[Floats, Floats]:
    """Returns the change in F that goes with a change `g1` in g, and r = √(χ/φ)."""
    phi, _, chi = profile.teacher_sums(g)
    r = np.sqrt(chi / phi)
    square = np.vecdot(profile.masses * g1, (profile.f + r[:, None] * profile.on_v) ** 2)
    return square / (2 * np.where(r > 0, r, 1)), r


def probe_response(profile: Profile, g: Floats, strength: Floats) -> tuple[Floats, Floats]:
    """Returns the vector Δ G p, and the ratio of an outlier's overlap with p to that with v.

    The probe p is the vector that overlaps are measured against, G is the spiked matrix's
    resolvent, and Δ = (1 − θψ)² − θ²φχ. Entry k of Δ G p comes divided by gₖ √`profile.masses`ₖ.
    """
    phi, psi, chi = profile.teacher_sums(g)
    v, w, rest = profile.on_v, profile.f, profile.off_v
    of_v, of_w = 1 - strength * psi, strength * phi
    if not rest.any():
        return of_v[:, None] * v + of_w[:, None] * w, np.ones(len(profile))
    with_v, with_w = (np.vecdot(profile.masses * g * rest, each) for each in (v, w))
    along = of_v * with_v + of_w * with_w
    delta, back = of_v**2 - strength * of_w * chi, strength * chi * with_v + of_v * with_w
    parts = (delta, rest), (of_v + strength * back, v), (of_w + strength * along, w)
    return np.sum([size[:, None] * each for size, each in parts], axis=0), (1 + along / phi) ** 2


def threshold(profile: Profile, fold: Fold) -> Floats:
    """Returns the θ above which there is an outlier. It is inf if nothing has been learned."""
    pull = profile.learned * response(profile, fold.g)
    with np.errstate(over="ignore"):
        return np.divide(profile.unit, pull, out=np.full(len(profile), np.inf), where=pull > 0)


def top_outlier(profile: Profile, fold: Fold, theta: Floats) -> tuple[Floats, Floats]:
    """Returns the top outlier's position and overlap, or NaN and 0 where there is none."""
    position, overlap = np.full(len(profile), np.nan), np.zeros(len(profile))
    detached = theta > threshold(profile, fold)
    ones = np.ones_like(profile.f)
    bare = theta * profile.learned * response(profile, ones)

    alone = detached & (bare >= NOISELESS * profile.unit)
    _, along, square = profile[alone].teacher_sums(ones[alone])
    position[alone], overlap[alone] = bare[alone], (1 + along / np.sqrt(square)) / 2
    overlap[alone] *= probe_response(profile[alone], ones[alone], 1 / (along + np.sqrt(square)))[1]

    rows = detached & ~alone
    if rows.any():
        part, fold = profile[rows], fold[rows]
        strength = theta[rows] * part.learned / part.unit
        root = root_above_edge(part, fold, strength)
        g, g1 = above_edge(part, fold, root)
        slope, r = response_slope(part, g, g1)
        position[rows] = (fold.position + root**2) * part.unit
        overlap[rows] = root / (r * strength**2 * slope) * probe_response(part, g, strength)[1]
    if not (np.isfinite(position[detached]).all() and np.isfinite(overlap).all()):
        raise ConvergenceError("the outlier has no finite position or overlap")
    return position, np.minimum(overlap * profile.embedding.copies, 1)


def root_above_edge(profile: Profile, fold: Fold, strength: Floats) -> Floats:
    """Returns √(ξ − L), where L is the edge. F is smooth in this variable."""
    reach = fold.reach

    def excess(scaled: Floats, row: Floats) -> Floats:
        rows = row.astype(np.intp)
        part, root = profile[rows], scaled * reach[rows]
        g, _ = above_edge(part, fold[rows], root)
        value = 1 / (response(part, g) * strength[rows]) - 1
        # If θ is barely above the threshold, rounding can make `value` positive at the edge. Cap
        # it at 0 there, so that the root stays bracketed.
        return np.where(root == 0, np.minimum(value, 0), value)

    # The spike's own top eigenvalue bounds ξ − L, by Weyl's inequality.
    bound = np.sqrt(1.01 * strength * response(profile, np.ones_like(profile.f)))
    found = find_root(
        excess,
        (np.zeros_like(bound), bound / reach),
        args=(np.arange(len(profile), dtype=float),),
        tolerances={"xatol": 1e-13, "xrtol": 1e-14},
    )
    # `find_root` also reports success at a discontinuity, so check the residual too.
    if not (found.success & (np.abs(found.f_x) < 1e-6)).all():
        raise ConvergenceError("the outlier did not converge")
    return found.x * reach
