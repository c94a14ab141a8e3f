"""How the teacher's weight is spread over the bulk: μ(x) = −Im pᵀG(x)p/π.

G is the resolvent of the spiked matrix, and p is the vector that overlaps are measured against.
Usually p is the teacher v. Then pᵀGp = φ/Δ, with Δ = (1 − θψ)² − θ²φχ and the sums φ, ψ and χ of
`Profile.teacher_sums`. For right singular vectors p is the teacher's right direction, with its own
sums φₚ and ψₚ, and pᵀGp = (φₚ − θ² φ (φₚχ − ψₚ²))/Δ.
"""

import numpy as np

from theory.dyson.bulk import Bulk
from theory.dyson.profile import Profile
from theory.errors import Floats

# The noise is raised to at least this share of the spike, so that Δ is never 0.
_LEAST_NOISE = 1e-100


def teacher_density(bulk: Bulk, x: Floats, theta: Floats) -> Floats:
    """Returns μ of a single bulk, for each pair of x and θ."""
    profile, embedding = bulk.profile, bulk.embedding
    if (unit := profile.unit[0]) == 0:
        return np.zeros(x.shape)
    points, each = np.unique(np.abs(x), return_inverse=True)
    solution, pole = bulk.solve_observed(points[None])
    v, p = profile.on_v, profile.on_v + profile.off_v
    beside_v = p * (1 - v)
    weights = [
        (p, v, v * profile.f[0]),
        _gram_weights(profile, v),
        _gram_weights(profile, beside_v),
    ]
    sums = bulk.mode_sums(solution.y, profile.masses * np.concatenate(weights))
    (phi_p, phi, psi), *grams = np.split(sums[:, each], 3)
    gram_v, gram_p = (a * c - b * b for a, b, c in grams)

    # To avoid overflow, the numerator and Δ are both divided by max(spike, noise)².
    spike = theta * profile.learned[0]
    larger = np.maximum(spike, unit)
    noise = np.maximum(unit / larger, _LEAST_NOISE)
    # The density at −x equals the density at x with the spike negated.
    signs = np.where(x < 0, -1, 1)
    strength = signs * spike / larger
    delta = noise**2 - 2 * noise * strength * psi - strength**2 * gram_v
    product = (noise**2 * phi_p - strength**2 * phi * gram_p) / delta

    inside = (solution.density[each] > 0) & np.isin(signs, embedding.signs)
    density = np.where(inside, np.maximum(-product.imag, 0), 0) * embedding.copies / (np.pi * unit)
    # Modes with no noise can give the density a pole at 0. μ has it too if the teacher has mass on
    # those modes and none of it has been learned.
    silent = (bulk.basis[0, 2] == 0) & (profile.masses[0] > 0)
    stays = silent.any() & ((spike == 0) | ~profile.f[0, silent].any())
    return np.where(pole[0, each] & stays, np.inf, density)


def _gram_weights(profile: Profile, mask: Floats) -> tuple[Floats, Floats, Floats]:
    """Returns three weight vectors, whose sums a, b and c against g give ac − b² = φχ − ψ².

    Here φ and ψ are summed only over the modes in `mask`. The filter f is shifted by a constant on
    those modes. The shift leaves ac − b² unchanged, but makes it exactly 0 for a constant f.
    """
    f = profile.f[0]
    rest = f - mask * f[(profile.masses[0] * mask).argmax()]
    return mask, mask * rest, rest * rest
