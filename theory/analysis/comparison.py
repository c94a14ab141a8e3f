"""Simulation beside theory, for each case, θ and time."""

from __future__ import annotations

from itertools import islice, tee

import numpy as np
import xarray as xr

from theory.analysis.directions import follow
from theory.analysis.predicted import BULK_POINTS, Predicted, bulk_laws, predictions
from theory.analysis.tails import Tails
from theory.analysis.tolerance import (
    bulk_tolerance,
    draws_needed,
    loss_tolerance,
    mean_tolerance,
    verdict,
)
from theory.errors import Floats
from theory.finite.losses import loss
from theory.finite.prediction import Prediction
from theory.model import Model
from theory.results.dataset import ResultsOrStore, checked_dataset, study_in
from theory.results.selection import CaseResults, resolved_cases, tabulate
from theory.results.tally import fractions_below, statistics
from theory.results.unfinished import report_left_out, stages
from theory.results.variables import LOSSES, TEST_LOSS

_ROUNDING = {"double": 1e-12, "single": 1e-5}  # rounding error, relative to the matrix's norm
_ZERO_LOSS = 1e-20  # a loss below this fraction of the loss at t = 0 counts as zero
# The bulk's CDF is compared only at points farther from 0 than this multiple of the rounding error.
_CLEAR_OF_ROUNDING = 10


def compare(results: ResultsOrStore, model: Model | None = None) -> xr.Dataset:
    """Returns a table that compares simulated results with the theory, over sweeps, θ and time.

    The tolerance is the sampling error plus the theory's own uncertainty. `verdict` is "differs" if
    simulation and theory differ by more than the tolerance. Otherwise it is "agrees", or
    "inconclusive" if the tolerance is unknown or over half the predicted value. `flagged` is true
    for "differs". If the noise has no fourth moment, the spectrum is not judged. For SGD and a
    user's learner nothing is judged, and the theory's columns are only a reference.

    Args:
        results: A store, or what `mcflow.simulate` or `mcflow.load` returns.
        model: The model to compare with, in place of the stored one. Swept parameters are kept.

    Returns:
        A table over (swept parameters, theta, time). `top` is the mean top eigenvalue, and
        `overlap` is its eigenvector's mean overlap with the teacher. Both have further columns with
        the suffixes `_error`, `_limit`, `_expected`, `_uncertainty`, `_tolerance`, `_verdict` and
        `_draws_needed` (the realizations needed for a conclusive verdict). The table also holds
        `edge`, `theta_c`, `verdict`, and `bulk_distance` with its tolerance and verdict. If
        `train_loss` and `test_loss` are stored, they appear too, with the suffixes `_error`,
        `_expected`, `_uncertainty` (0 for an exact mean), `_tolerance` and `_verdict`.

        A teacher with several directions adds a dimension `direction`. Each direction has its own
        `top` and `overlap`, which are read from the eigenpairs that start at `index`. `place` says
        where the direction lies, such as "outlier" or "edge".

        For singular values, `overlap` is for the left vector and `right_overlap` for the right one.
        Both have the same suffixes, and either is absent if it was not stored.

    >>> import mcflow
    >>> ds = mcflow.simulate(n=40, theta=[0, 6], times=[1, 10, 100], realizations=5, seed=1)
    >>> table = compare(ds)
    >>> table.verdict.shape, bool(table.flagged.any())
    ((2, 3), False)
    """
    dataset = checked_dataset(results)
    *earlier, latest = parts = stages(dataset)
    latest = latest[list(parts[0].data_vars)]  # drop measures that some realizations still lack
    report_left_out(dataset, latest)
    table = _compare_finished(latest, model)
    # If θ or times are still being added, the older points have more realizations. Use them all.
    for part in reversed(earlier):
        for name, column in _compare_finished(part[list(latest.data_vars)], model).items():
            table[name].loc[{axis: column[axis] for axis in column.dims}] = column
    return table


def _compare_finished(dataset: xr.Dataset, model: Model | None) -> xr.Dataset:
    cases = cases_with_theory(dataset, model)
    losses = [name for name in LOSSES if name in dataset]
    first, sides = cases[0], cases[0].sides
    first.require_theory()
    means = ["top", *(name for side in sides for name in side.named({"overlap": None}))]
    tests = (len(means) * len(first.directions) + 1 + len(losses)) * len(cases) * first.theta.size
    axes = {"direction": first.directions, str(first.grid.name): first.grid.to_numpy()}
    axes["time"] = first.times
    predicted, laws = predictions(cases), bulk_laws(filter(_has_bulk, cases))
    rounding = _ROUNDING[study_in(dataset).precision]
    rights, copies = tee(side for case in cases for side in case.sides if side is not case)
    of_rights = zip(rights, predictions(copies), strict=True)

    def columns(case: CaseResults) -> dict[str, np.ndarray]:
        law = next(laws) if _has_bulk(case) else None
        table = _compare_case(case, next(predicted), law, losses, tests, rounding)
        if "overlap" not in means:
            table = {k: v for k, v in table.items() if not k.startswith("overlap")}
        for right, own in islice(of_rights, int("right_overlap" in means)):
            found = _compare_means(right, own, tests, rounding).items()
            table |= right.named({k: v for k, v in found if k.startswith("overlap")})
        return table | {"verdict": _joint_verdict(table, [*means, *losses])}

    table = tabulate(dataset, cases, columns, axes)
    for name in (*(f"{part}_verdict" for part in (*means, "bulk", *losses)), "verdict"):
        table[name] = table[name].where(table["realizations"] > 0, "inconclusive")
        table[name.replace("verdict", "flagged")] = table[name] == "differs"
    if first.model.rank == 1:  # with one direction, drop its axis and the columns that locate it
        return table.squeeze("direction", drop=True).drop_vars(["index", "place"])
    return table


def cases_with_theory(dataset: xr.Dataset, model: Model | None = None) -> list[CaseResults]:
    """Returns the dataset's cases. Raises InputError if the results have no model or no θ."""
    cases = resolved_cases(dataset, model)
    cases[0].require_model_and_theta()
    return cases


def _compare_means(
    case: CaseResults, predicted: Predicted, tests: int, rounding: float
) -> dict[str, np.ndarray]:
    count, limits = case.count, predicted.limits
    found, prediction, speaker, index, place = follow(case, predicted)
    _, theta_c, outlier, overlap = (column[case.directions] for column in limits)
    edge, highest = limits.edge[0], np.take_along_axis(limits.outlier, speaker, axis=0)
    table: dict[str, np.ndarray] = {
        "realizations": np.array(count),
        **found,
        "index": index,
        "place": place,
        "top_limit": np.fmax(highest, edge),
        "overlap_limit": overlap,
        "edge": edge,
        "theta_c": theta_c,
        "detached": np.isfinite(outlier),
    }
    if case.grid.name == "w":
        table["theta"] = case.theta
    for name, unit in (("top", _norm(case, predicted.edge)), ("overlap", 1)):
        table |= _judge_mean(name, table, prediction, predicted.edge, case, tests, rounding * unit)
    return table


def _norm(case: CaseResults, edge: Floats) -> Floats:
    """Returns a rough upper bound on the eigenvalues' magnitude, over (theta or w, time)."""
    model = case.realized.direction(0)
    learned = np.abs(model.setup.filters(model.setup.modes.singular_values, case.times).f).max(
        axis=1
    )
    return edge + 2 * case.theta * max(case.model.strengths) * learned


def _compare_case(
    case: CaseResults,
    predicted: Predicted,
    law: Floats | None,
    losses: list[str],
    tests: int,
    rounding: float,
) -> dict[str, np.ndarray]:
    table = _compare_means(case, predicted, tests, rounding)
    for name in losses:
        table |= _judge_loss(name, case, tests)
    distance = (
        np.array(np.nan) if law is None else _bulk_distance(case, predicted.edge, law, rounding)
    )
    points = 2 * BULK_POINTS.size * tests
    gaussian = bulk_tolerance(case.spectrum_size, case.count, points, case.model.rank)
    tolerance = np.where(case.setup.has_closed_form, gaussian + Tails(case).of_bulk(), np.nan)
    table |= {"bulk_distance": distance, "bulk_tolerance": tolerance}
    table["bulk_verdict"] = verdict(distance, tolerance, 1)
    return table


def _joint_verdict(table: dict[str, np.ndarray], names: list[str]) -> np.ndarray:
    # An unmeasured bulk, as when only the leading eigenvalues are kept, does not prevent agreement.
    bulk = np.where(np.isnan(table["bulk_distance"]), "agrees", table["bulk_verdict"])
    parts = np.stack(np.broadcast_arrays(*(table[f"{name}_verdict"] for name in names), bulk))
    undisputed = np.where((parts == "agrees").all(axis=0), "agrees", "inconclusive")
    return np.where((parts == "differs").any(axis=0), "differs", undisputed)


def _judge_mean(
    name: str,
    table: dict[str, np.ndarray],
    prediction: Prediction,
    edge: Floats,
    case: CaseResults,
    tests: int,
    rounding: Floats | float,
) -> dict[str, np.ndarray]:
    uncertainty = getattr(prediction, f"{name}_uncertainty")
    expected = np.where(np.isnan(uncertainty), np.nan, getattr(prediction, name))
    difference, error = table[name] - expected, table[f"{name}_error"]
    tolerance = mean_tolerance(prediction, name, difference, error, case.count, tests)
    tolerance = tolerance + Tails(case).of_mean(name, prediction, edge, difference) + rounding
    return {
        f"{name}_expected": expected,
        f"{name}_uncertainty": uncertainty,
        f"{name}_tolerance": tolerance,
        f"{name}_verdict": verdict(difference, tolerance, expected),
        f"{name}_draws_needed": draws_needed(prediction, name, tests),
    }


def _judge_loss(name: str, case: CaseResults, tests: int) -> dict[str, np.ndarray]:
    mean, error = (part[..., 0] for part in statistics(case.data[name], 1))
    theta, times = np.broadcast_arrays(case.theta, case.times)
    exact = loss(case.setup, theta, times, case.n, tested=name == TEST_LOSS.name)
    zero = _ZERO_LOSS * case.model.train_loss(theta, 0, case.n)
    difference = mean - exact.mean
    tolerance = loss_tolerance(exact, difference, case.count, tests) + zero / 4
    tolerance = tolerance + Tails(case).of_loss(exact.mean, difference)
    tolerance = np.where(np.isfinite(exact.mean) & case.setup.has_closed_form, tolerance, np.nan)
    return {
        name: mean,
        f"{name}_error": error,
        f"{name}_expected": exact.mean,
        f"{name}_uncertainty": exact.bias,
        f"{name}_tolerance": tolerance,
        f"{name}_verdict": verdict(difference, tolerance, np.maximum(exact.mean, zero)),
    }


def _has_bulk(case: CaseResults) -> bool:
    return case.indices.size >= case.spectrum_size


def _bulk_distance(case: CaseResults, edge: Floats, law: Floats, rounding: float) -> Floats:
    """Returns the Kolmogorov distance between the eigenvalues and their predicted CDF `law`.

    It is NaN where the whole bulk is too small to tell from rounding error.
    """
    points = edge[:, None] * BULK_POINTS
    both = np.hstack([-points[:, ::-1], points])
    found = fractions_below(case, both)
    negative = 1 - law[:, ::-1] if case.setup.observed.is_signed else np.zeros_like(law)
    gaps = np.abs(found - np.hstack([negative, law]))
    least = _CLEAR_OF_ROUNDING * rounding * _norm(case, edge)
    distance = gaps.max(axis=-1, where=np.abs(both) >= least[..., None], initial=0)
    return np.where(edge > least, distance, np.nan)
