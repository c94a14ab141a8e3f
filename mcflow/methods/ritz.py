"""What the methods that search a Krylov space share: tolerances, steps, and a search's arrays."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mcflow.methods.spikes import Terms
from theory import ConvergenceError, Model
from theory.errors import Floats
from theory.results.case import Case

if TYPE_CHECKING:
    from mcflow.kernels.ritz import Limits

# For each precision: the limit on a residual and the rounding added to it, as `Limits` has them.
TOLERANCES = {"double": (1e-8, 1e-14), "single": (4e-6, 1e-6)}
_SPENT = 1e-12


def typical_steps(model: Model, n: int, keep: int, theta: Floats, times: Floats) -> Floats:
    """At each time. Fitted to runs, for estimates of cost alone."""
    model = replace(model.direction(0), observable="symmetric")  # whose edge is crowded much alike
    if model.spectrum.reaches_zero:
        times = np.minimum(times, 1e6)
    edge, width = model.edge(times), 1 if len(theta) == 1 else 1.5
    crowding = np.nan_to_num(model.edge_scales(times).kappa * edge**1.5)
    steps = width * (8 + 7 * np.cbrt(crowding * n)) * (0.7 + 0.3 * keep**0.67)
    if keep == 1:
        with np.errstate(divide="ignore", invalid="ignore"):
            rate = np.arccosh(model.outlier(theta.min(axis=0), times) / edge)
            steps = np.fmin(steps, width**2 * (8 + 20 / rate))
    return np.minimum(steps + 2 * keep, n)


def most_steps(n: int, keep: int) -> int:
    """Several times what any model needs."""
    return min(n, int(200 + 60 * n ** (1 / 3) * keep**0.67) + 8 * keep)


def limits_for(case: Case, terms: type[Terms], may_fold: bool = True) -> "Limits":
    from mcflow.kernels.ritz import Limits

    tolerance, rounding = TOLERANCES[case.precision]
    steps = most_steps(case.n, case.keep)
    return Limits(case.n, steps, tolerance, terms.residual_cap, rounding, _SPENT, may_fold)


def scratch_rows(keep: int) -> int:
    from mcflow.kernels.leading import VECTORS

    return VECTORS + keep


def widened(array: Any, *lengths: int) -> Any:
    """With its last axes at these lengths, and zeros in what is new."""
    kept = array.ndim - len(lengths)
    wider = np.zeros((*array.shape[:kept], *lengths), array.dtype)
    wider[tuple(map(slice, array.shape))] = array
    return wider


def unconverged(steps: int, n: int) -> ConvergenceError:
    return ConvergenceError(f"Lanczos did not converge in {steps} steps at n = {n}")
