"""The top eigenvalue and its overlap at finite N: means and spreads across the transition.

Near the threshold θ_c they follow the universal law in `edge_law`. Far above θ_c they follow the
N = ∞ outlier with Gaussian fluctuations. Each formula is written for one of these ranges, and has a
correction that makes it hold in both.

A mode is an eigenvector of XXᵀ for the inputs X. Mode k has the share αₖ of all modes, and gₖ is
its diagonal entry of the noise's resolvent at z. The teacher v adds a low-rank spike to the weights
A. Overlaps are measured against a vector p, which is v except for right singular vectors.
docs/methods/theory.md defines the other symbols, under "Finite N".
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from theory.dyson.edge import Fold, above_edge
from theory.dyson.outlier import (
    NOISELESS,
    probe_response,
    response,
    response_slope,
    root_above_edge,
)
from theory.dyson.profile import Profile, matvec, solve
from theory.errors import Floats
from theory.finite import edge_law

# A mean's uncertainty is (`_PER_SPREAD` × spread + `_PER_FALL` × fall) / edge_modes^(1/3), where
# only an overlap has a fall: its shortfall from N = ∞. The factors cover the errors in simulations.
_PER_SPREAD, _PER_FALL = 1.25, 3.0
# The uncertainty is at least `_PER_DISTANCE` × (1 − θ_c/θ) × the edge law's correction to the mean.
_PER_DISTANCE = 2.0
# With a random teacher and fewer learned modes than this, the uncertainties are unknown (NaN).
_FEW_LEARNED = 4.5
# The top singular value's distribution is unknown where `_asymmetry` is below both `_SYMMETRIC` and
# `_BLURRED` / edge_modes^(1/3).
_SYMMETRIC, _BLURRED = 0.5, 2.0
_MANY_MODES = 100  # with fewer `edge_modes`, the overlap's skewness is not the edge law's


class EdgeScales(NamedTuple):
    """The factors that scale a model onto the edge law.

    Just above the edge L, Σ αₖ gₖ falls by `kappa` √(z − L). An outlier solves θ F(z) = 1, and F
    falls by `kappa_f` √(z − L). `r` is √(uᵀgu / vᵀgv) at L, where u is the learned part of v.
    """

    kappa: Floats
    kappa_f: Floats
    r: Floats


class Expected(NamedTuple):
    top: Floats
    overlap: Floats


class Prediction(NamedTuple):
    top: Floats
    top_spread: Floats
    top_skewness: Floats
    overlap: Floats
    overlap_spread: Floats
    overlap_skewness: Floats  # NaN where it is unknown
    w: Floats
    edge_modes: Floats  # how many modes an eigenvector at the edge is spread over
    # How far the true means can lie from `top` and `overlap`; NaN where that is unknown.
    top_uncertainty: Floats
    overlap_uncertainty: Floats


def edge_scales(profile: Profile, fold: Fold) -> EdgeScales:
    """Returns the scales. All are NaN with no noise, and `r` is NaN if nothing is learned."""
    g, g1 = fold.expansion(profile)
    slope, r = response_slope(profile, g, g1)
    size = np.where(profile.unit > 0, profile.unit, np.nan) ** 1.5
    kappa = np.vecdot(profile.fractions, g1) * profile.width / size
    return EdgeScales(
        kappa, slope * profile.learned / size, np.where(r > 0, r, np.nan) * profile.learned
    )


def edge_share(profile: Profile, fold: Fold) -> tuple[Floats]:
    """Returns the number of modes that an eigenvector at the edge is spread over, divided by N."""
    g1, fractions = fold.expansion(profile)[1], profile.fractions
    return (profile.width * np.vecdot(fractions, g1) ** 2 / np.vecdot(fractions, g1**2),)


def _asymmetry(profile: Profile, g: Floats, other: Floats) -> Floats:
    """Returns how far the weights A are from symmetric: 0 at the edge of a symmetric A, up to 1.

    The result is 1 − Σ αₖ dₖ² gₖ g₀. Here d is `profile.mirror`, which is 0 except for singular
    values from a GOE start. `other` is a second array like `g`, and g₀ is its entry for A's rows.
    The Dyson equation ignores the correlation of Aᵢⱼ with Aⱼᵢ in that case. At order 1/N, the
    correlation adds a geometric series whose ratio is Σ αₖ dₖ² gₖ g₀.
    """
    return 1 - np.vecdot(profile.fractions * profile.mirror**2, g) * np.vecdot(profile.on_v, other)


def _too_symmetric(asymmetry: Floats, modes: Floats) -> Floats:
    return np.logical_and(asymmetry < _SYMMETRIC, asymmetry * np.cbrt(modes) < _BLURRED)


def likeness_to_symmetric(profile: Profile, fold: Fold, n: Floats | int) -> Floats:
    """Returns how nearly the top singular value behaves as if A were symmetric, from 0 to 1.

    It is 1 at a GOE start, and exactly 0 for an iid start and for the eigenvalues of A + Aᵀ.
    """
    asymmetry = _asymmetry(profile, fold.g, fold.g)
    return (1 - asymmetry) / np.hypot(1, asymmetry * np.cbrt(n * edge_share(profile, fold)[0]))


def nearly_symmetric(profile: Profile, fold: Fold, n: Floats) -> tuple[Floats]:
    """Returns where A is so nearly symmetric that its top singular value is not Tracy–Widom."""
    return (_too_symmetric(_asymmetry(profile, fold.g, fold.g), n * edge_share(profile, fold)[0]),)


def predict(profile: Profile, fold: Fold, theta: Floats, n: Floats, random: bool) -> Prediction:
    """Returns the prediction at size `n`. `random` says that each realization draws its teacher."""
    inputs, n, copies = n, n * profile.width, profile.embedding.copies
    # Zero noise is replaced by a tiny one, which gives the same numbers with no special case.
    unit = np.maximum(profile.unit, theta * profile.learned / NOISELESS)
    strength = theta * profile.learned / np.where(unit > 0, unit, 1)
    g, g1 = fold.expansion(profile)
    kappa = np.vecdot(profile.fractions, g1)
    s, pull = np.cbrt(kappa * n), response(profile, g)
    kappa_f, r = response_slope(profile, g, g1)
    with np.errstate(divide="ignore", over="ignore"):
        w = s * (pull - 1 / strength) / kappa_f
    law, above = edge_law.moments(w), w > 0
    mean_q, shape = law.mean_overlap, law.overlap_shape

    top, top_variance = fold.position + law.shift / s**2, law.excess_variance / s**4
    overlap, overlap_variance, fall, top_doubt, overlap_doubt = np.zeros((5, len(profile)))
    asymmetry = _asymmetry(profile, g, g)

    rows = ~above
    part, t = profile[rows], strength[rows]
    direction = probe_response(part, g[rows], t)[0]
    weight = np.vecdot(part.masses * g1[rows], direction**2) / (kappa * n)[rows]
    weight /= (1 + t * response(replace(part, f=-part.f), g[rows])) ** 2
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # `far` and `near` are equal, but `far` becomes 0/0 at the threshold.
        far = law.tail_overlap[rows] / (1 - t * pull[rows]) ** 2
        near = (mean_q * (s / (strength * kappa_f)) ** 2)[rows]
    overlap[rows] = weight * np.where(w[rows] < -1, far, near)
    overlap_variance[rows] = overlap[rows] ** 2 / shape[rows]

    if above.any():
        part, edge, t = profile[above], fold[above], strength[above]
        root = root_above_edge(part, edge, t)
        limit, gain, there = _outlier_overlap(part, edge, t, root)
        top[above] += root**2
        excess = law.excess_overlap[above] / (2 * t**2 * (r * kappa_f * s)[above])
        overlap[above] = limit + excess * gain
        fall[above] = np.maximum(limit - overlap[above], 0) * copies
        # Far above the threshold the edge law's corrections may be entirely wrong, so they set a
        # floor on the uncertainty. It matters where the teacher's modes have almost no noise.
        doubt = _PER_DISTANCE * (1 - 1 / (t * pull[above]))
        top_doubt[above] = doubt * np.abs(law.shift / s**2)[above]
        overlap_doubt[above] = doubt * np.abs(excess * gain) * copies
        asymmetry[above] = _asymmetry(part, there, there)
        # The Gaussian variances are singular at the threshold, so they are taken a little above.
        lifted = np.maximum(root, 1e-3 / s[above])
        of_top, of_slope = _gaussian_variances(part, edge, t, lifted, random) / n[above]
        of_overlap = of_slope * _outlier_overlap(part, edge, t, lifted)[0] ** 2
        # Apply the edge law's excess variance as a factor. Adding it could give a negative total.
        lifted_w = np.maximum(w[above], 1e-3)
        top_variance[above] = of_top * (1 + law.excess_variance[above] / (4 * lifted_w))
        overlap_variance[above] = of_overlap * lifted_w / 2 * (mean_q**2 / shape)[above]

    top_spread = np.sqrt(np.maximum(top_variance, 0)) * unit
    overlap = np.clip(overlap * copies, 0, 1)
    second_order, unknown = np.zeros(len(profile)), np.zeros(len(profile), bool)
    if random:
        scatter, learned_modes = _teacher_scatter(profile, inputs)
        second_order, unknown = overlap * scatter, (learned_modes < _FEW_LEARNED) & (strength > 0)
    overlap_variance = overlap_variance * copies**2 + second_order**2
    overlap_spread = np.sqrt(np.clip(overlap_variance, 0, 0.25))
    modes = n * kappa**2 / np.vecdot(profile.fractions, g1**2)
    order = 1 / np.where(
        unknown | _too_symmetric(asymmetry, modes), np.nan, asymmetry * np.cbrt(modes)
    )
    # Near the threshold the formulas omit part of the right overlap, so add it to the uncertainty.
    unreached = copies * _unreached(profile, g1) / (kappa * n)
    second_order = second_order + unreached * np.where(above, 1, np.abs(1 - law.tail_overlap))
    of_overlap = (_PER_SPREAD * overlap_spread + _PER_FALL * fall) * order + second_order
    return Prediction(
        top * unit,
        top_spread,
        law.skewness,
        np.where(unit > 0, overlap, np.nan),
        overlap_spread,
        np.where((modes > _MANY_MODES) & ~profile.off_v.any(), law.overlap_skewness, np.nan),
        w,
        modes,
        np.maximum(_PER_SPREAD * top_spread * order, top_doubt * unit),
        np.maximum(of_overlap, overlap_doubt),
    )


def _outlier_overlap(
    profile: Profile, fold: Fold, strength: Floats, root: Floats
) -> tuple[Floats, Floats, Floats]:
    """Returns an outlier's overlap with p, the ratio of that to its overlap with v, and g.

    For singular values, the overlaps refer to the eigenvector of [[0, A], [Aᵀ, 0]].
    """
    g, g1 = above_edge(profile, fold, root)
    slope, ratio = response_slope(profile, g, g1)
    gain = probe_response(profile, g, strength)[1]
    return root / (ratio * strength**2 * slope) * gain, gain, g


def _unreached(profile: Profile, g1: Floats) -> Floats:
    """Returns the squared norm of the part of p − v that is orthogonal to the spike.

    The norm weights the modes by `g1`, as an eigenvector at the edge does.
    """
    weights = profile.masses * g1 * (profile.off_v > 0)
    along, square = np.vecdot(weights, profile.f), np.vecdot(weights, profile.f**2)
    return np.maximum(weights.sum(axis=1) - along**2 / np.where(square > 0, square, 1), 0)


def _teacher_scatter(profile: Profile, n: Floats) -> tuple[Floats, Floats]:
    """Returns the overlap's relative scatter over random teachers, and the number of learned modes.

    Let f be the share of the teacher that a mode has learned. If f differs between modes, the
    overlap loses a fraction (1 − ⟨f⟩/√⟨f²⟩)/2. The scatter is proportional to that loss, divided by
    the effective number of modes in the variance of f. Linearising in the teacher would not do,
    since the linear term can vanish or be dominated by a single mode.
    """
    masses = profile.learning_masses
    mean, square = np.vecdot(masses, profile.f), np.vecdot(masses, profile.f**2)
    second, fourth = (np.vecdot(masses, (profile.f - mean[:, None]) ** k) for k in (2, 4))
    with np.errstate(divide="ignore", invalid="ignore"):
        cost = (1 - mean / np.sqrt(square)) / 2
        scatter = np.where(second**2 > 0, 3 * np.abs(cost) * fourth / (n * second**2), 0)
        return scatter, n * square**2 / np.vecdot(masses, profile.f**4)


def _gaussian_variances(
    profile: Profile, fold: Fold, strength: Floats, root: Floats, random: bool
) -> Floats:
    """Returns n × Var(the outlier's position) and n × Var(overlap / mean overlap).

    If ε ppᵀ is added to the matrix, d(outlier)/dε is the overlap with p. So both variances follow
    from the covariance of the outlier at two nearby values of ε. The code varies `root`, which is
    √(outlier − edge), in place of ε.
    """

    def state(root: Floats) -> tuple[Floats, Floats]:
        g, g1 = above_edge(profile, fold, root)
        source = probe_response(profile, g, strength)[0]
        length = np.vecdot(profile.masses * g1, source**2) / (2 * root)
        return g, source / np.sqrt(length)[:, None]

    def covariance(one: tuple[Floats, Floats], other: tuple[Floats, Floats]) -> Floats:
        shared = matvec(profile.basis, profile.masses * one[0] * one[1] * other[0] * other[1])
        stability = np.eye(3) - profile.coupling @ profile.gram(one[0] * other[0])
        total = np.vecdot(shared, solve(stability, shared @ profile.coupling))
        if random:
            # A random teacher's squared entries follow a Dirichlet law. Add the variance from them.
            masses = profile.learning_masses
            gains = [g * source**2 for g, source in (one, other)]
            centred = [gain - np.vecdot(masses, gain)[:, None] for gain in gains]
            total += profile.width * np.vecdot(masses, centred[0] * centred[1])
        if profile.mirror.any():
            (g, x), (h, y) = ((g, g * source) for g, source in (one, other))
            rows, columns = profile.on_v, profile.masses * profile.mirror
            mirrored = np.prod([np.vecdot(part, z) for part in (rows, columns) for z in (x, y)], 0)
            total += mirrored * (1 / _asymmetry(profile, g, h) + 1 / _asymmetry(profile, h, g))
        return 2 * total

    low, high = state(0.99 * root), state(1.01 * root)
    across = covariance(low, high)
    bend = covariance(low, low) - 2 * across + covariance(high, high)
    return np.array([across, bend / (0.04 * root**2) ** 2])
