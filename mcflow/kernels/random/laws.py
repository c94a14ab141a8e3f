"""The entries of label noise that is not Gaussian, with variance 1.

Each kernel transforms the standard normals in `z` to its distribution, in place. Any further draws
for row r come from the generator states[r]. Only `student` reads `nu`, the degrees of freedom.
"""

import math

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from mcflow.kernels.jit import Matrix, WordMatrix, kernel
from mcflow.kernels.random.generator import chisquare, next_chisquare

# The grid spacing, last grid point and number of terms of the Taylor table of erf(g/√2). Beyond
# g = _REACH, that function rounds to 1.
_STEP, _REACH, _TERMS = 1 / 32, 8.5, 8


def _taylor_series() -> Matrix:
    """Returns the Taylor coefficients of √3 erf(g/√2), in a row for each grid point g."""
    g = np.arange(0, _REACH + _STEP, _STEP)
    slopes = np.sqrt(2 / np.pi) * np.exp(-(g**2) / 2)
    higher = slopes[:, None] * hermevander(-g, _TERMS - 2) / np.cumprod(np.arange(1, _TERMS))
    values = [math.erf(each / np.sqrt(2)) for each in g]
    return np.ascontiguousarray(np.sqrt(3) * np.column_stack([values, higher]))


_SERIES = _taylor_series()


@kernel
def rademacher(z: Matrix, states: WordMatrix, nu: float) -> None:
    for r in range(len(z)):
        for i in range(z.shape[1]):
            z[r, i] = np.copysign(1.0, z[r, i])


@kernel
def uniform(z: Matrix, states: WordMatrix, nu: float) -> None:
    """Replaces each g in `z` by √3 erf(g/√2). The result is uniform if g is a standard normal.

    Short Taylor series are several times faster than a library's erf.
    """
    for r in range(len(z)):
        for i in range(z.shape[1]):
            size = min(abs(z[r, i]), _REACH)
            nearest = np.uint32(size / _STEP + 0.5)
            offset, value = size - nearest * _STEP, _SERIES[nearest, _TERMS - 1]
            for k in range(2, _TERMS + 1):
                value = value * offset + _SERIES[nearest, _TERMS - k]
            z[r, i] = np.copysign(value, z[r, i])


@kernel
def laplace(z: Matrix, states: WordMatrix, nu: float) -> None:
    for r in range(len(z)):
        rng, row = states[r], z[r]
        for i in range(row.size):
            row[i] *= np.sqrt(chisquare(rng, 2.0) / 2)


@kernel
def student(z: Matrix, states: WordMatrix, nu: float) -> None:
    for r in range(len(z)):
        rng, row = states[r], z[r]
        state, increment = (rng[0], rng[1]), (rng[2], rng[3])
        for i in range(row.size):
            square, state = next_chisquare(rng, state, increment, nu)
            row[i] *= np.sqrt((nu - 2) / square)
        rng[0], rng[1] = state


BY_FAMILY = {"rademacher": rademacher, "uniform": uniform, "laplace": laplace, "student": student}
