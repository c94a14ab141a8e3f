"""Singular values that AAᵀ leaves in doubt, found again by Golub–Kahan steps on A itself."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from mcflow.kernels.layout import NARROW, PLAIN, TRANSPOSED
from mcflow.methods.gram_accuracy import GramError
from mcflow.methods.lanczos.bidiagonal import Run, leading_singular_pairs
from mcflow.methods.lanczos.products import Products
from mcflow.sources.modes import Modes
from theory.errors import Floats
from theory.results.case import Case

ERROR = GramError(2e-8, 2e-14)  # twice the limit on a residual
LANES = NARROW  # runs that advance together


def doubtful(case: Case, values: Floats, noise: Floats, spike: Floats) -> np.ndarray:
    if case.precision == "single":
        # There the promise is a share of the norm, which squares keep down to a fifth of it.
        return np.asarray(values[..., -1] < np.maximum(values[..., 0], noise) / 5)
    return ERROR.doubtful(values, noise, spike)


def mend(products: Products, modes: Modes, columns: slice, sizes: Floats, results: Floats) -> None:
    theta, times = modes.case.theta[:, columns], modes.case.times[columns]

    def runs() -> Iterator[tuple[Run, Floats, Floats, Floats]]:
        for i, j in np.argwhere(doubtful(modes.case, results[0], sizes[0], sizes[1] * theta)):
            d, c, w, noise, spike = (part[0] for part in modes.moments(times[j : j + 1]))
            run = leading_singular_pairs(
                noise, theta[i, j] * spike, modes.teacher, w, results[:, i, j], modes.case.precision
            )
            yield run, d, c, next(run)

    waiting = runs()
    active: list[tuple[Run, Floats, Floats, Floats]] = []
    while active := active + list(islice(waiting, min(times.size, LANES) - len(active))):
        for form in (TRANSPOSED, PLAIN):
            started, ds, cs, vectors = zip(*active, strict=True)
            images, active = products.of(form, ds, cs, vectors), []
            for run, d, c, image in zip(started, ds, cs, images, strict=True):
                with suppress(StopIteration):  # a run ends only after a step's second product
                    active.append((run, d, c, run.send(image)))
