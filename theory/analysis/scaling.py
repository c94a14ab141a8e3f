"""Finite-size scaling of a sweep over n: exponents, limits, θ_c and the ends of windows.

A window is an interval of time with an outlier. w is the scaled distance above the threshold θ_c.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from theory.analysis.comparison import cases_with_theory
from theory.analysis.crossings import Transition, passages, transition
from theory.analysis.extrapolation import FEWEST_SIZES, Extrapolation, extrapolate
from theory.analysis.limits import reasons_for_no_limit, uneven_batches
from theory.analysis.regimes import ABOVE, CROSSOVER, EXPONENTS, Regimes, regimes
from theory.analysis.resampling import SampleMoments, resampled, standard_errors
from theory.errors import Floats, InputError, checked_count
from theory.model import Model
from theory.results.case import describe
from theory.results.dataset import GIVEN, ResultsOrStore, as_dataset, load
from theory.results.selection import CaseResults, tabulate
from theory.results.tally import tops
from theory.results.variables import SIDES

# The estimates made at each θ or w and time. Each overlap exponent needs its overlaps to be stored.
AT_A_POINT = (*EXPONENTS, "right_overlap_exponent", "limit")
ESTIMATES = (*AT_A_POINT, "theta_c", "t_c")
_SUFFIXES = ("", "_error", "_statistical", "_systematic", "_chi2", "_sizes")
# θ_c is fitted as 1/θ, and t_c as log t. Each function maps a fitted value back, and also returns
# the absolute derivative of that map, by which the errors are multiplied.
_UNDO: dict[str, Callable[[float], tuple[float, float]]] = {
    "theta_c": lambda x: (1 / x, 1 / x**2) if x > 0 else (np.nan, np.nan),
    "t_c": lambda x: (np.exp(x), np.exp(x)),
}


@dataclass(frozen=True)
class Fit:
    name: str  # one of ESTIMATES
    point: dict[str, float]  # the swept parameters, θ or w and time at which the fit was made
    line: Extrapolation
    end: int = 0  # for `t_c`, 1 where a window opens and 2 where it closes

    def columns(self) -> dict[str, float]:
        line = self.line
        value, slope = _UNDO.get(self.name, lambda x: (x, 1))(line.estimate)
        errors = slope * line.statistical, slope * line.systematic
        values = value, np.hypot(*errors), *errors, line.chi2, line.sizes.size
        columns = {self.name + suffix: v for suffix, v in zip(_SUFFIXES, values, strict=True)}
        return columns | ({"t_c_end": self.end} if self.end else {})


def scaling(
    results: ResultsOrStore, resamples: int = 400, *, assume_limit: bool = False
) -> xr.Dataset:
    """Returns fits over n for each θ or w and time, with their errors and the theory's values.

    Three quantities are fitted as N^−exponent: the top eigenvalue's `shift` from its predicted
    limit, its `fluctuation`, and the `overlap`. The top eigenvalue's `limit`, `theta_c` and `t_c`
    are extrapolated to N = ∞ from the data alone. For a learner with no theory, like SGD with a
    `batch_fraction`, the shift is not fitted, and the `_theory` values are only a reference.
    Nothing is fitted where there is no limit as N → ∞, as for SGD at a fixed batch size.

    Args:
        results: A store or a dataset, with a sweep over 3 or more values of n.
        resamples: How many bootstrap samples give the statistical errors.
        assume_limit: Asserts that your own learner has a limit as N → ∞. Else it gets no fits.

    Returns:
        Over (other swept parameters, theta or w, time): `shift_exponent`, `fluctuation_exponent`,
        `overlap_exponent`, `limit`, `theta_c` and `t_c`. `t_c` is the nearest time at which an
        outlier appears (t₁) or disappears (t₂), and `t_c_end` is 1 or 2 accordingly.
        Results with `right_overlaps` add `right_overlap_exponent`.

        Each estimate also has `_error` (the one to quote), that error's parts `_statistical` and
        `_systematic`, `_chi2` (per degree of freedom), `_sizes` (the number of sizes fitted) and
        `_theory`. An estimate that the data do not resolve is NaN. Where `crossover` is true, no
        asymptotic law applies, so `_theory` is NaN for the exponents and `limit`. Where there is no
        limit, every estimate and its `_theory` are NaN, and `no_limit`, otherwise empty, says why.

        The attribute `left_out` has sentences that say which sizes and times are not fitted, and
        why. `sizes` lists the values of n. `realizations` gives the least and the greatest number
        of realizations in a fitted case.

    >>> import mcflow
    >>> ds = mcflow.simulate(n=[20, 40, 80], theta=[0, 2], times=10, realizations=5, seed=1)
    >>> scaling(ds, resamples=20).overlap_exponent_theory.values.tolist()
    [[1.0], [nan]]
    """
    return scaling_with_fits(results, resamples, assume_limit=assume_limit)[0]


def scaling_with_fits(
    results: ResultsOrStore, resamples: int = 400, *, assume_limit: bool = False
) -> tuple[xr.Dataset, list[Fit]]:
    """Returns `scaling`'s table, and each fit with its points for `theory.plots.fits_figure`."""
    given = results if isinstance(results, xr.Dataset) else load(results)
    _require_model(given)
    dataset, resamples = as_dataset(given), checked_count("resamples", resamples, low=10)
    fitted = _sweeps_over_n(dataset)
    sweeps = [_Sweep(cases, dataset, resamples, assume_limit) for cases in fitted]
    sweeps.sort(key=lambda sweep: _others(sweep.head))
    tables = (sweep.table for sweep in sweeps)
    table = tabulate(dataset, [sweep.head for sweep in sweeps], lambda _: next(tables))
    of_fits = (sentence for sweep in sweeps for sentence in sweep.left_out)
    table.attrs["left_out"] = [*_unfitted_cases(dataset, fitted), *of_fits]
    counts = [case.count for cases in fitted for case in cases]
    table.attrs["sizes"] = sorted({case.n for cases in fitted for case in cases})
    table.attrs["realizations"] = [min(counts), max(counts)]
    return table, [fit for sweep in sweeps for fit in sweep.fits]


def _require_model(results: xr.Dataset) -> None:
    if GIVEN in results.attrs and "study" not in results.attrs:
        raise InputError(
            "scaling needs a model at 3 or more values of n, but these results have no model; "
            "give your training to simulate as its learner, with a list of n"
        )


def _sweeps_over_n(dataset: xr.Dataset) -> list[list[CaseResults]]:
    """Returns the groups of cases that `scaling` fits together, or raises InputError.

    The cases of a group differ only in n. Their random draws are independent.
    """
    if not any(side.name in dataset for side in SIDES):
        raise InputError(
            "scaling needs overlaps to tell an outlier from the edge, but these results have none; "
            "give the learner's Layer a teacher or an output_teacher"
        )
    if dataset.sizes.get("n", 1) < FEWEST_SIZES:
        raise InputError("scaling needs a sweep over 3 or more values of n")

    # Make n the last axis, so that cases that differ only in n are consecutive for `groupby`.
    cases = [case for case in cases_with_theory(dataset.transpose(..., "n")) if case.count > 1]
    for case in cases:
        case.setup.require_one_direction("scaling")
    if (count := dataset.sizes.get("direction", 1)) > 1:
        raise InputError(f"scaling assumes one direction, but the layer has {count}; select one")
    sweeps = [sorted(group, key=lambda case: case.n) for _, group in groupby(cases, _others)]
    if sweeps := [sweep for sweep in sweeps if len(sweep) >= FEWEST_SIZES]:
        return sweeps
    raise InputError("scaling needs 3 values of n with 2 or more finished realizations each")


def _others(case: CaseResults) -> list[Any]:
    return [value for name, value in case.parameters.items() if name != "n"]


def _moments(cases: Sequence[CaseResults], resamples: int) -> SampleMoments:
    """Returns bootstrap moments over (n, sample, theta or w, time).

    The seed is fixed, so that left and right overlaps are resampled alike.
    """
    rng = np.random.default_rng(0)
    samples = (resampled(tops(case), resamples, rng) for case in cases)
    return SampleMoments(*map(np.array, zip(*samples, strict=True)))


def _unfitted_cases(dataset: xr.Dataset, sweeps: list[list[CaseResults]]) -> Iterator[str]:
    """Yields a sentence for each size, or whole sweep over n, that enters no fit."""
    names = [name for name in sweeps[0][0].parameters if name in dataset.dims and name != "n"]
    fitted = {
        tuple(cases[0].parameters[name] for name in names): {case.n for case in cases}
        for cases in sweeps
    }
    for values in product(*(dataset[name].to_numpy().tolist() for name in names)):
        place = f" at {describe(dict(zip(names, values, strict=True)))}" if names else ""
        if values not in fitted:
            yield f"Nothing is fitted{place}: fewer than 3 sizes have 2 finished realizations."
        elif missing := set(dataset["n"].to_numpy().tolist()) - fitted[values]:
            reason = "fewer than 2 realizations are finished"
            yield _leaves_out(f"Every fit{place}", sorted(missing), reason)


def _leaves_out(fit: str, sizes: list[int], reason: str) -> str:
    return f"{fit} leaves out n = {', '.join(map(str, sizes))}, where {reason}."


class _Sweep:
    """Fills a table over (theta or w, time) from cases that differ only in n."""

    def __init__(
        self, cases: Sequence[CaseResults], dataset: xr.Dataset, resamples: int, assume_limit: bool
    ) -> None:
        first = cases[0]
        parameters = {name: value for name, value in first.parameters.items() if name != "n"}
        self.head = replace(first, parameters=parameters)
        self.fits: list[Fit] = []
        self.left_out: list[str] = []
        sides = {
            f"{own[0].setup.observed.prefix}overlap_exponent": own
            for own in zip(*(case.sides for case in cases), strict=True)
        }
        names = [name for name in ESTIMATES if "overlap" not in name or name in sides]
        columns = [name + suffix for name in names for suffix in (*_SUFFIXES, "_theory")]
        self.table: dict[str, Any] = {
            column: np.full(first.theta.shape, np.nan) for column in (*columns, "t_c_end")
        }
        self._cases, self._sizes = cases, np.array([case.n for case in cases], float)
        self._swept = {name: value for name, value in parameters.items() if name in dataset.dims}
        self._axes = {str(first.grid.name): first.grid.to_numpy(), "time": first.times}
        reasons = reasons_for_no_limit(first.model, first.times, assume_limit)
        self.table["no_limit"] = reasons
        self._has_limit = reasons == ""
        self._note_times_without_limit(reasons)
        if uneven := uneven_batches(first.model, [case.n for case in cases]):
            self.left_out.append(uneven)
        for k, (name, own) in enumerate(sides.items()):
            moments = _moments(own, resamples)
            laws = regimes(own, moments.overlap[:, 0])
            self._fit_overlap(name, moments.overlap, laws)
            if k == 0:  # the fits below are the same for left and right vectors
                self._fit_top(moments, laws)
                self._fit_thresholds(moments.ratio)
                if first.grid.name == "theta":
                    self._fit_ends(moments.ratio)
        self.fits.sort(key=lambda fit: ESTIMATES.index(fit.name))

    def _note_times_without_limit(self, reasons: NDArray[np.str_]) -> None:
        for reason in filter(None, dict.fromkeys(reasons.tolist())):
            times = self.head.times[reasons == reason]
            place = [describe(self._swept)] if self._swept else []
            if times.size == reasons.size:
                place.append("any time")
            elif times.size > 1 and times.size == np.count_nonzero(self.head.times):
                place.append("any time after 0")
            else:
                place.append(f"time = {', '.join(f'{t:.5g}' for t in times)}")
            self.left_out.append(f"Nothing is fitted at {', '.join(place)}: {reason}.")

    def _record(
        self, name: str, where: tuple[Any, Any], line: Extrapolation | None, end: int = 0
    ) -> None:
        if line is not None:
            pairs = zip(self._axes.items(), where, strict=True)
            point = {axis: float(values[i]) for (axis, values), i in pairs if isinstance(i, int)}
            self.fits.append(fit := Fit(name, self._swept | point, line, end))
            for column, value in fit.columns().items():
                self.table[column][where] = value

    def _note(self, name: str, point: dict[str, float], found: Transition) -> None:
        """Records which sizes the estimate `name` leaves out at this point, and why."""
        fit = f"{name} at {describe(self._swept | point)}"
        self.left_out += [_leaves_out(fit, sizes, why) for why, sizes in found.left_out.items()]
        if found.line is None:
            self.left_out.append(f"{fit} is not fitted, as fewer than 3 sizes are left.")

    def _points(self) -> Iterator[tuple[int, int]]:
        """Yields the (θ or w, time) indices that have a limit at N = ∞."""
        return product(range(self.head.grid.size), np.flatnonzero(self._has_limit).tolist())

    def _predict(self, name: str, values: Floats) -> None:
        self.table[f"{name}_theory"][:] = np.where(self._has_limit, values, np.nan)

    def _fit_overlap(self, name: str, overlap: Floats, laws: Regimes) -> None:
        for i, j in self._points():
            line = _exponent(self._sizes, overlap[..., i, j], laws.correction[:, i, j])
            self._record(name, (i, j), line)
        self._predict(name, EXPONENTS["overlap_exponent"][laws.kind])

    def _fit_top(self, moments: SampleMoments, laws: Regimes) -> None:
        kind, correction = laws
        limits = np.array([_limit(case, case.limit) for case in self._cases])
        if not self.head.model.setup.has_closed_form:
            limits[:] = np.nan  # which leaves the shift unfitted
        for i, j in self._points():
            top, spread = moments.top[..., i, j], moments.spread[..., i, j]
            own = top, top - limits[:, i, j, None], spread, correction[:, i, j]
            for name, line in _laws_of_top(self._sizes, *own, kind[i, j] == ABOVE).items():
                self._record(name, (i, j), line)
        for name in ("shift_exponent", "fluctuation_exponent"):
            self._predict(name, EXPONENTS[name][kind])
        limit = _limit(self.head, self.head.model)
        self._predict("limit", np.where(kind == CROSSOVER, np.nan, limit))
        self.table["crossover"] = (kind == CROSSOVER) & self._has_limit

    def _fit_thresholds(self, ratio: Floats) -> None:
        theta = np.array([case.theta for case in self._cases])
        order = np.argsort(self.head.grid.to_numpy())
        inverse = 1 / np.where(theta > 0, theta, np.nan)[:, order]
        for j in np.flatnonzero(self._has_limit).tolist():
            found = transition(self._sizes, inverse[..., j], ratio[..., j][..., order])
            self._record("theta_c", (slice(None), j), found.line)
            # If every size is left out, the grid was likely not meant to find θ_c, so add no note.
            if sum(map(len, found.left_out.values())) < self._sizes.size:
                self._note("theta_c", {"time": self.head.times[j]}, found)
        self._predict("theta_c", self.head.model.theta_c(self.head.times))

    def _fit_ends(self, ratio: Floats) -> None:
        times = self.head.times
        usable = (times > 0) & np.isfinite(times) & self._has_limit
        order = np.array([j for j in np.argsort(times) if usable[j]], int)
        x, every_x = np.log(times[order]), np.log(np.clip(times, 1e-300, 1e300))
        for i, theta in enumerate(self.head.grid.to_numpy().tolist() if x.size > 1 else ()):
            own = ratio[:, :, i][..., order]
            # Look for crossings at the largest size, since a weak outlier may show only there.
            found = passages(x, own[-1])
            distances = [abs(every_x - passage.centre) for passage in found]
            for k, (points, centre, opens) in enumerate(found):
                end = transition(self._sizes, np.tile(x[points], (len(own), 1)), own[..., points])
                number = 1 if opens else 2
                self._note(f"t{number} near {np.exp(centre):.3g}", {"theta": theta}, end)
                if (line := end.line) is not None:
                    where = i, (np.argmin(distances, axis=0) == k) & self._has_limit
                    self._record("t_c", where, line, number)
                    predicted = _nearest_end(self.head.model, theta, opens, line.estimate)
                    self.table["t_c_theory"][where] = predicted


def _laws_of_top(
    n: Floats, top: Floats, shift: Floats, spread: Floats, eps: Floats, outlier: bool
) -> dict[str, Extrapolation | None]:
    """Returns fits of the top eigenvalue's shift exponent, fluctuation exponent and limit.

    `top`, `shift` and `spread` are over (n, bootstrap sample). `eps` is the relative size of the
    leading correction at each n.
    """
    shift = shift * np.sign(shift[0, 0])
    # With no outlier, the corrections to the mean scale with the spread. So their size relative to
    # a small shift is larger than `eps` by the factor spread/shift.
    excess = 1 if outlier else max(spread[:, 0].sum() / max(abs(shift[:, 0]).sum(), 1e-300), 1)
    if excess * eps[0] > 1:
        shift = np.full(shift.shape, np.nan)  # skip this fit, as corrections may outweigh the shift
    leading = (n / n[0]) ** (-1 if outlier else -2 / 3)
    corrections = spread[0, 0] * np.c_[leading * eps, leading * eps**2]
    return {
        "shift_exponent": _exponent(n, shift, eps, excess),
        "fluctuation_exponent": _exponent(n, spread, eps),
        "limit": _fit(n, top, np.c_[n**0, leading], corrections),
    }


def _exponent(n: Floats, samples: Floats, eps: Floats, unit: float = 1) -> Extrapolation | None:
    """Returns a fit of `samples` to N^−exponent, with relative corrections near `unit * eps`."""
    logarithms = np.log(np.where(samples > 0, samples, np.nan))
    return _fit(n, logarithms, np.c_[-np.log(n), n**0], unit * np.c_[eps, eps**2])


def _fit(n: Floats, samples: Floats, terms: Floats, corrections: Floats) -> Extrapolation | None:
    errors = standard_errors(samples)
    if np.isnan(errors).any():
        return None
    return extrapolate(n, samples[:, 0], errors, terms, corrections)


def _limit(case: CaseResults, model: Model) -> Floats:
    edge = model.edge(case.times) + np.zeros(case.theta.shape)
    return edge if case.grid.name == "w" else np.fmax(model.outlier(case.theta, case.times), edge)


def _nearest_end(model: Model, theta: float, opens: bool, log_time: float) -> float:
    """Returns the predicted start or end of a window nearest to this time, or NaN."""
    try:
        ends = [start if opens else end for start, end in model.windows(theta)]
    except InputError:  # the fit is still valid where the theory cannot find the windows
        return np.nan
    finite = [t for t in ends if 0 < t < np.inf]
    return min(finite, key=lambda t: abs(np.log(t) - log_time), default=np.nan)
