"""Phase diagrams. Their boundaries are computed curves, not contours of a grid.

θ is the teacher's strength. An outlier lies above the bulk at time t if θ exceeds θ_c(t).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq

from theory.dyson.family import Family
from theory.dyson.outlier import top_outlier
from theory.errors import Floats, InputError, checked_array, checked_number, checked_times
from theory.model import Model, checked_theta
from theory.setup.definition import Modes
from theory.setup.observable import Observable
from theory.setup.parameters import SCALARS
from theory.windows.kinds import timeline
from theory.windows.turning import Rows, turning_points


@dataclass(frozen=True)
class TimeDiagram:
    """The overlap over the (θ, t) plane. There is an outlier where θ exceeds `theta_c`."""

    theta: Floats
    times: Floats
    theta_c: Floats  # one for each time
    overlap: Floats  # (theta, times)
    t_opt: Floats  # the best time to stop, for each θ
    observed: Observable  # says whether `overlap` is of an eigenvector or a singular vector
    time_noun: str  # "time" or "step"
    right_t_opt: Floats | None = None  # `t_opt` of the right singular vector, if there is one


@dataclass(frozen=True)
class PhaseDiagram:
    """The regime (see `Model.regime`) at each θ and each value of one parameter.

    For θ below `onset` no outlier ever appears. For θ above `final` one remains at t = ∞.
    """

    theta: Floats
    parameter: str
    values: Floats
    regime: NDArray[np.str_]  # (theta, values)
    onset: Floats  # the minimum of θ_c(t) over t, for each value
    final: Floats  # θ_c(∞), for each value
    reentrant: list[
        list[tuple[float, float]]
    ]  # for each value, the ranges of θ in which an outlier vanishes and comes back

    @property
    def wedge_width(self) -> Floats:
        """The relative width, 1 − onset/final, of the range of θ in which outliers do not last.

        It is 1 where outliers appear but none lasts. It is 0 where `onset` equals `final`, even if
        both are 0 or infinite.
        """
        wedge = self.onset < self.final
        return 1 - np.divide(self.onset, self.final, out=np.ones_like(self.final), where=wedge)


def time_diagram(model: Model, theta: ArrayLike, times: ArrayLike) -> TimeDiagram:
    """Returns the overlap at each θ and time, with the threshold and the best time to stop.

    Args:
        model: A `Model`.
        theta: The teacher's strengths.
        times: The times; whole steps if the model has a step size.

    Returns:
        `overlap` with the shape (theta, times), `theta_c` over times and `t_opt` over theta.
        If singular values are observed, `overlap` and `t_opt` refer to the left singular vector,
        and `right_t_opt` to the right one. Pass `model.right` to get the right vector's overlap.

    >>> time_diagram(Model(), theta=[2, 6], times=[1, 10, 100]).overlap.shape
    (2, 3)
    """
    theta, times = checked_theta(theta).ravel(), checked_times(times).ravel()
    overlap = model.overlap(theta[:, None], times)
    t_opt, *right = (side.t_opt(theta) for side in model.sides)
    words = model.setup.observed, model.setup.optimizer.time_noun
    return TimeDiagram(theta, times, model.theta_c(times), overlap, t_opt, *words, *right)


def phase_diagram(
    model: Model, theta: ArrayLike, lambda_minus: ArrayLike | None = None, **axis: ArrayLike | None
) -> PhaseDiagram:
    """Returns the regime at each θ and each value of one scalar of the model.

    Args:
        model: Gives everything but the scalar that varies.
        theta: The teacher's strengths at which `regime` is wanted. The list may be empty.
        lambda_minus: Values of the smallest singular value λ₋, to replace the model's own.
        **axis: In place of `lambda_minus`, the values of another scalar, such as `gamma`, `alpha`
            or `noise`.

    Returns:
        `regime` with the shape (theta, values), and the boundaries `onset`, `final` and
        `reentrant` with an entry for each value.

    >>> phase_diagram(Model(), theta=[0.5, 6], noise=[0.1, 1]).regime.tolist()
    [['weak', 'weak'], ['strong', 'transient']]
    """
    axes = {k: v for k, v in {"lambda_minus": lambda_minus, **axis}.items() if v is not None}
    if len(axes) != 1 or not axes.keys() <= SCALARS.keys():
        raise InputError(
            f"a diagram takes one of {', '.join(SCALARS)}, but got {', '.join(axes) or 'none'}"
        )
    ((name, given),) = axes.items()
    if not SCALARS[name].axis:
        raise InputError(f"there is no theory of {name} to draw")
    if name not in model.options():
        held = ", ".join(each for each in SCALARS if each in model.options())
        raise InputError(f"this spectrum has no {name}; the model's scalars are {held}")
    theta, values = checked_theta(theta).ravel(), checked_array(name, given).ravel()
    if not values.size:
        raise InputError(f"{name} is empty")
    models = [Model.from_options(model.options() | {name: value}) for value in values]
    line = timeline([each.setup for each in models])
    levels = [line.levels(member) for member in range(values.size)]
    for each, own in zip(models, levels, strict=True):
        each.setup.require_resolved(theta, own)
    reentrant = []
    for member, own in enumerate(levels):
        steps = np.unique(own)
        several = line.regimes(member, (steps[1:] + steps[:-1]) / 2) == "reentrant"
        ends = steps[np.diff(several, prepend=False, append=False)].tolist()
        reentrant.append(list(zip(ends[::2], ends[1::2], strict=True)))
    return PhaseDiagram(
        theta,
        name,
        values,
        regime=np.stack([line.regimes(member, theta) for member in range(values.size)], axis=1),
        onset=np.array([own.min() for own in levels]),
        final=np.where(
            [each.setup.edgeless(np.inf) for each in models], np.inf, [own[-1] for own in levels]
        ),
        reentrant=reentrant,
    )


def critical_lambda_minus(model: Model, width: float = 0.01) -> float:
    """Returns the largest `lambda_minus` (λ₋) at which `PhaseDiagram.wedge_width` equals `width`.

    The wedge is the range of θ whose outliers do not last. It narrows as λ₋ → 1 but need not close,
    so a width must be chosen. The result is NaN if the wedge is never wider than `width`, or if it
    is wider than `width` even at λ₋ = 1.
    """
    width = checked_number("width", width, 1e-10, 1)

    def excess(values: ArrayLike) -> Floats:
        return phase_diagram(model, [], values).wedge_width - width

    scan = np.append(np.geomspace(1e-4, 0.1, 12, endpoint=False), np.linspace(0.1, 1, 37))
    wide = np.flatnonzero(excess(scan) > 0)
    if not wide.size or wide[-1] == scan.size - 1:
        return np.nan
    return float(brentq(lambda value: excess(value)[0], *scan[wide[-1] : wide[-1] + 2], xtol=1e-10))


class Decay(NamedTuple):
    weight_decay: float
    overlap: float


def best_weight_decay(model: Model, theta: float) -> Decay:
    """Returns the decay that gives the largest overlap at t = ∞, and that overlap.

    The decay is inf if more decay is always better, and NaN if no decay value gives an outlier. If
    singular values are observed, the overlap refers to the left singular vector.

    Weight decay erases the initial weights, and early stopping does not. To compare the two fairly,
    use the `best_stop` of the same model with `init_scale=0`.
    """
    theta = float(checked_theta(theta))
    family = Family.of([replace(model.setup, step_size=None, momentum=0)])

    def overlap(_: Rows, log_decay: Floats) -> Floats:
        rows = np.zeros(log_decay.size, np.intp)
        modes = Modes(*(column[rows] for column in family.modes))
        members = Family(modes, {"weight_decay": np.exp(log_decay).ravel()}, family.model)
        return members.map(top_outlier, np.arange(rows.size), np.inf, theta)[1].reshape(
            log_decay.shape
        )

    low, high = 2 * np.log(model.spectrum.extremes())
    grid = np.arange(low - 14, high + 14, 0.1)
    rows = np.zeros(grid.size, np.intp)
    peaks = turning_points(overlap, rows, grid)
    decays, values = np.r_[np.exp(peaks.x), 0, np.inf], np.r_[peaks.y, overlap(rows, grid[[0, -1]])]
    best = values.argmax()
    return Decay(float(decays[best]) if values[best] else np.nan, float(values[best]))
