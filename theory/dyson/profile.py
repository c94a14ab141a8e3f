"""The inputs of the Dyson equation for a model at given times.

The weights A are K × N, and there are γN samples. The equation is solved for the `Embedding`, which
is A + Aᵀ for eigenvalues and [[0, A], [Aᵀ, 0]] for singular values.

A mode is an eigenvector of the inputs' covariance. Index k stands for a share αₖ of the modes, all
alike, and gₖ is their diagonal entry of the resolvent at z. The noise has variances σₖₗ = bₖᵀ C bₗ,
where the embedding gives the 3-vectors bₖ and the matrix C. So 1/gₖ = bₖ·y for any number of modes,
and the equation is y = z e₀ − C Σ αₖ bₖ gₖ in three unknowns y.

A mode's `Filters` multiply the initial weights (d), the teacher (f), the label noise (c) and the
thermal noise (h). The teacher is v, and w = f ∘ v is its learned part.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats
from theory.setup.definition import Filters, Setup
from theory.setup.embedding import E0, Embedding, Entries

Numbers = NDArray[Any]  # real or complex


@dataclass(frozen=True)
class Profile:
    """A batch of independent Dyson equations, one in each row.

    Each is scaled so that the largest noise power P = d² + c²/γ + h² and the largest |f| are 1.
    """

    fractions: Floats  # (rows, modes): the shares αₖ
    masses: Floats  # (rows, modes): the teacher's squared norm in each mode
    basis: Floats  # (rows, 3, modes): the vectors bₖ
    f: Floats  # (rows, modes)
    # (rows, modes): the scaled filter d, which correlates Aᵢⱼ with Aⱼᵢ if the initial weights are
    # symmetric. It is 0 if they are not, and also for eigenvalues, where σ has that correlation.
    mirror: Floats
    unit: Floats  # (rows,): converts scaled eigenvalues to true ones; 0 where there is no noise
    width: Floats  # (rows,): the embedding's number of rows, divided by N
    learned: Floats  # (rows,): the largest |f| before scaling
    embedding: Embedding

    @staticmethod
    def build(
        model: Setup, fractions: Floats, masses: Floats, filters: Filters, *ratios: float
    ) -> "Profile":
        """Returns the profile for these `filters`. `ratios`, if given, override γ and K/N."""
        embedding, (d, f, _, _) = model.observed.embedding, filters
        gamma, aspect = ratios or (model.gamma, model.outputs_per_input)
        size = np.hypot(d, filters.fresh(gamma))
        unit = size.max(axis=1)
        noisy = (unit > 0)[:, None]
        divisor = np.where(noisy, unit[:, None], 1)
        # A row with no noise gets a dummy power of 1. Its `unit` is 0, which cancels that later.
        power = np.where(noisy, (size / divisor) ** 2, 1)
        f = np.where(masses > 0, f, 0)
        learned = np.abs(f).max(axis=1)
        mirror, ones = d / divisor * model.start_symmetry, np.ones_like(unit)
        basis = np.stack([np.ones_like(d), embedding.second(mirror), power], axis=1)
        f = f / np.where(learned > 0, learned, 1)[:, None]
        entries = Entries(fractions, masses, basis, f, mirror, unit, ones)
        entries = embedding.embed(entries, ones * np.ravel(aspect))
        return Profile(*entries, learned, embedding)

    @property
    def coupling(self) -> Floats:
        return self.embedding.coupling

    @property
    def on_v(self) -> Floats:
        """A mask of the modes in which the teacher v lies. On those modes, v = √masses."""
        return self.embedding.on_v(self.f.shape[1])

    @property
    def off_v(self) -> Floats:
        """The vector (p − v)/√masses, where p is the vector that overlaps are measured against.

        It is 0 except for right singular vectors.
        """
        return self.embedding.probed(self.f.shape[1]) - self.on_v

    @property
    def learning_masses(self) -> Floats:
        return self.masses * self.embedding.on_w(self.f.shape[1])

    def __len__(self) -> int:
        return len(self.unit)

    def __getitem__(self, rows: Any) -> "Profile":
        return replace(
            self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)[:-1]}
        )

    def per_mode(self, y: Numbers) -> Numbers:
        """Returns bₖ·y for every mode."""
        return (y[:, None, :] @ self.basis)[:, 0]

    def moments(self, values: Numbers) -> Numbers:
        """Returns Σ αₖ bₖ valuesₖ."""
        return matvec(self.basis, self.fractions * values)

    def gram(self, values: Numbers) -> Numbers:
        """Returns Σ αₖ bₖ bₖᵀ valuesₖ."""
        return (self.basis * (self.fractions * values)[:, None]) @ self.basis.swapaxes(1, 2)

    def teacher_sums(self, values: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """Returns (φ, ψ, χ) = Σ massesₖ gₖ (1, fₖ, fₖ²), with `values` in the place of g."""
        weighted = self.masses * values
        v, w = self.on_v, self.f
        return np.vecdot(v, weighted), np.vecdot(v * w, weighted), np.vecdot(w * w, weighted)


def matvec(matrices: Numbers, vectors: Numbers) -> Numbers:
    return (matrices @ vectors[..., None])[..., 0]


def solve(matrices: Numbers, vectors: Numbers) -> Numbers:
    """Solves a batch of 3 × 3 systems. A singular one gives inf or NaN in its own row only."""
    (a, b, c), (d, e, f), (g, h, i) = matrices.transpose(1, 2, 0)
    x, y, z = np.broadcast_to(vectors, matrices.shape[:2]).T
    first, second, third = e * i - f * h, f * g - d * i, d * h - e * g
    adjugate_times = [
        first * x + (c * h - b * i) * y + (b * f - c * e) * z,
        second * x + (a * i - c * g) * y + (c * d - a * f) * z,
        third * x + (b * g - a * h) * y + (a * e - b * d) * z,
    ]
    with np.errstate(divide="ignore", invalid="ignore"):
        return (np.array(adjugate_times) / (a * first + b * second + c * third)).T


def perron_pair(coupling: Floats, gram: Floats, start: Floats) -> tuple[Floats, Floats]:
    """Returns the leading eigenvector and eigenvalue ρ of `coupling` @ `gram`.

    The matrix is squared repeatedly. It is shifted first, since another eigenvalue can be near −ρ.
    """
    matrix = coupling @ gram
    norm = np.sqrt(np.einsum("bij,bji->b", matrix, matrix))
    power = matrix / norm[:, None, None] + 0.6 * np.eye(3)
    for _ in range(6):
        power = power @ power
    vector = matvec(power, start)
    vector /= np.abs(vector).sum(axis=1, keepdims=True)
    left = matvec(gram, vector)
    return vector, np.vecdot(left, left @ coupling) / np.vecdot(left, vector)


def iterate_fold(
    step: Callable[[Profile, Floats, Floats], tuple[Floats, Floats, Any]],
    profile: Profile,
    start: list[float],
    max_steps: int,
) -> tuple[Floats, Floats]:
    """Repeats `step` until each row is done, and returns the unknowns and the Perron vector."""
    unknowns, perron = np.tile(start, (len(profile), 1)), np.tile(E0, (len(profile), 1))
    active, part = np.arange(len(profile)), profile
    for _ in range(max_steps):
        unknowns[active], perron[active], done = step(part, unknowns[active], perron[active])
        if done.all():
            break
        if done.any():
            active, part = active[~done], part[~done]
    return unknowns, perron
