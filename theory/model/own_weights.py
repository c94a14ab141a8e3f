"""Estimates the overlap from one matrix of trained weights, without knowing the teacher."""

from __future__ import annotations

import warnings
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh

from theory.errors import LARGEST_SCALE, Floats, InputError, checked_array, checked_number
from theory.finite.blind import blind_estimator
from theory.model.sized import Model
from theory.setup.definition import Setup
from theory.setup.spectra.measured import Measured


class BlindEstimate(NamedTuple):
    overlap: float
    theta: float
    direction: Floats


def blind_estimate(
    model: Model,
    weights: ArrayLike,
    t: float,
    *,
    basis: Literal["modes", "features"],
    singular_values: ArrayLike | None = None,
) -> BlindEstimate:
    """Returns the overlap of the top eigenvector of A + Aᵀ, estimated without the teacher.

    If the model observes singular values, the overlap refers to A's top left singular vector. But
    `direction` is then the right singular vector, which is the learned feature, and `theta` is NaN
    while some modes have learned almost nothing. A mode is an eigenvector of XXᵀ for the inputs X.

    Args:
        model: How the weights were trained: the inputs, the noise, the start and the optimizer.
            Only the strength of its teacher is used, as the unit of θ.
        weights: A, (K, N).
        t: The time that they were trained for.
        basis: The basis of `weights`. "modes" is the eigenbasis of XXᵀ, which `mcflow.replay` and
            a `Snapshot` use. "features" is the inputs' own basis, and needs a spectrum built from
            data, a covariance or a list.
        singular_values: X's singular value for each mode, (N,). Give them only for Gaussian
            inputs, which require them.

    Returns:
        The estimated `overlap` and `theta`, and the top eigenvector as `direction`, in the basis of
        `weights`. `overlap` is 0 and `theta` is NaN unless the top eigenvalue exceeds its 99th
        percentile under noise alone. If the rest of the spectrum does not fit the model, `overlap`
        and `theta` are NaN, and a warning says why.

    >>> import mcflow, theory
    >>> ds = mcflow.simulate(n=200, times=10, realizations=1, seed=1)
    >>> a, v = mcflow.replay(ds, realization=0, theta=6, time=10)
    >>> found = blind_estimate(theory.Model(), a, t=10, basis="modes")
    >>> bool(abs(found.overlap - (found.direction @ v) ** 2) < 0.05)
    True
    """
    setup = model.setup
    setup.require_one_direction("the blind estimate")
    a = checked_array("weights", weights)
    if a.ndim != 2 or not a.size or not np.isfinite(a).all():
        raise InputError(f"weights has the shape {a.shape}, but must be a finite matrix")
    n, times = a.shape[1], setup.optimizer.checked_times([checked_number("t", t, 0, np.inf)])
    shape = setup.checked_shape(a.shape)
    values, modes = _singular_values(setup, n, singular_values), rotation_to_modes(setup, basis)
    estimator = blind_estimator(setup, values, setup.samples(n), times)
    if estimator.side:
        _, top, vector = (part[:1] for part in np.linalg.svd(a, full_matrices=False))
    else:
        top, vector = map(np.transpose, eigh(a + a.T, subset_by_index=(n - 1, n - 1)))
    if misfit := estimator.misfit(0, shape.turned(a, modes)):
        warnings.warn(
            f"the weights do not fit the model, so nothing is estimated: {misfit}; check the "
            "model's noise and init_scale, the time and the basis",
            stacklevel=2,
        )
        return BlindEstimate(np.nan, np.nan, vector[0])
    if not estimator.detects(top)[0]:
        return BlindEstimate(0.0, np.nan, vector[0])
    found = estimator.estimate(
        np.zeros(1, np.intp), top, vector if modes is None else vector @ modes
    )
    return BlindEstimate(found.overlap.item(), found.theta.item() / model.strengths[0], vector[0])


def _singular_values(model: Setup, n: int, given: ArrayLike | None) -> Floats:
    layout = model.layout(n)
    if not model.spectrum.drawn:
        if given is not None:
            raise InputError("singular_values is for Gaussian inputs; this model has its own")
        return np.repeat(layout.singular_values, layout.sizes)
    if given is None or np.shape(given) != (n,):
        raise InputError(f"Gaussian inputs are drawn, so give the {n} singular_values of this X")
    return checked_array("singular_values", given, 0, LARGEST_SCALE)


def rotation_to_modes(model: Setup, basis: str) -> Floats | None:
    if basis == "modes":
        return None
    if basis != "features":
        raise InputError(f"basis is {basis!r}, but must be modes or features")
    if not isinstance(model.spectrum, Measured) or model.spectrum.basis is None:
        raise InputError("this model has no features; build it from data, a covariance or a list")
    return model.spectrum.eigenvectors()
