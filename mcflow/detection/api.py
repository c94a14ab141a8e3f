"""`detect`, which tests a user's inputs and targets for a rank-one signal.

The top value is the top eigenvalue, or singular value, of the weights that gradient flow learns,
and the top vector is its eigenvector or singular vector. The test ranks the data's top value among
copies of the data whose targets are cyclically shifted or randomly sign-flipped.
"""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from mcflow import blas
from mcflow.detection.estimates import blind_estimates, misfit
from mcflow.detection.flow import TIMES, Flow, as_given, centered
from mcflow.detection.held_out import held_out_agreement
from mcflow.detection.memory import Memory, may_be_drift
from mcflow.detection.noise import examine
from mcflow.detection.options import DETECT_OPTIONS, LEVEL, SHIFTS
from mcflow.detection.pairing import complete_pairs, paired
from mcflow.detection.significance import (
    Significance,
    draw_flips,
    draw_shifts,
    require_resolution,
    shifted,
)
from mcflow.detection.tops import Tops, top_eigenpairs, worker_memory
from mcflow.execution.resources import Resources, require_memory
from mcflow.options import parse_options
from theory import InputError
from theory.errors import Floats, checked_times
from theory.setup.spectra import measured

_TOO_ALIKE = (
    "neighbouring rows are too alike. If the rows are in time order, try the differences between "
    "successive rows of both tables. If they are independent samples that are merely sorted, "
    "shuffle both tables in the same way. If they are repeated measurements, give one row for each "
    "subject"
)
_NO_PROOF = "This does not show that the tables are unrelated."
_NOT_LOOKED_FOR = (
    "The symmetric test did not look for targets that fall as their own features rise, or that "
    "follow other features than their own. The observable singular does."
)


def detect(
    inputs: ArrayLike,
    targets: ArrayLike,
    *,
    seed: int | None = None,
    center: bool = True,
    missing: str | float | Sequence[str | float] | None = None,
    times: ArrayLike | None = None,
    observable: str | None = None,
    shifts: int = SHIFTS,
    level: float = LEVEL,
    workers: int | None = None,
    memory: int | str | None = None,
) -> xr.Dataset:
    """Tests whether targets = θ (inputs · v) vᵀ + noise with θ > 0, and finds v by early stopping.

    `inputs` and `targets` are arrays, DataFrames or DataArrays, with samples in rows. The keywords
    are the flags of `mcflow detect`. `center=False` keeps the columns' means.

    If the tables differ in the number or names of their columns, or `observable` is "singular", the
    signal is θ (inputs · v) aᵀ for a second vector a. The test then does not depend on a target's
    unit, `target_direction` estimates a, and `estimated_overlap` is the overlap with a.

    Returns `p_value`, `significant`, `t_stop`, `direction` over `feature`, `estimated_overlap`,
    `estimated_theta`, and curves over `time`. Where the estimates cannot be trusted they are NaN,
    and the attribute `withheld` says why. `p_value` is NaN if neighbouring rows are too alike.
    A result that is not significant does not show that the tables are unrelated, and its attribute
    `caveat` says what was not looked for. `t_stop` is the best time for the direction, not for
    prediction.

    >>> x, noise = np.random.default_rng(0).standard_normal((2, 200, 10))
    >>> float(detect(x, noise + x.mean(axis=1, keepdims=True), seed=1).p_value)
    0.01
    """
    given = {"seed": seed, "center": center, "times": times, "shifts": shifts, "level": level}
    options = {"seed": secrets.randbits(63), "center": True, "shifts": SHIFTS, "level": LEVEL}
    options |= parse_options(
        DETECT_OPTIONS, given | {"observable": observable, "workers": workers, "memory": memory}
    )
    inputs, targets = complete_pairs(inputs, targets, missing)
    return _detect(inputs, targets, options)


class _Search(NamedTuple):
    """The settings that all the solves in one `detect` call share."""

    times: Floats
    start: Floats  # a random direction, which gives the eigenvectors their signs
    workers: int


class _Tested(NamedTuple):
    # Shifted and flipped copies each give a test. This is the test with the larger p-value.
    test: Significance
    rivals: str  # the copies that `test` used: "shifts" or "sign flips"
    tops: Tops  # row 0 has the data's top values, and the other rows have the rivals'
    clearest: int  # the index of the time at which the data's z-score among the copies is largest
    course: Floats  # each sample's targets projected on the top vector at `clearest`
    too_short: bool

    @property
    def significant(self) -> bool:
        return bool(self.test.stands_out.any()) and not self.too_short


def _detect(inputs: Any, targets: Any, options: dict[str, Any]) -> xr.Dataset:
    x, y, observable, names = paired(inputs, targets, options.get("observable"))
    center, level = options["center"], options["level"]
    require_resolution(len(x), options["shifts"], level)
    asked = np.sort(checked_times(options["times"])) if "times" in options else None
    if asked is not None and not asked.any():
        raise InputError("nothing is learned at t = 0; give a later time")
    rng = np.random.default_rng(options["seed"])
    shifts = draw_shifts(len(x), options["shifts"], rng)
    workers = _workers(
        max(x, y, key=np.size), TIMES if asked is None else asked.size, shifts.size, options
    )
    with blas.one_thread():
        # Pass `inputs` and not `x`: the original dtype decides which singular values count as 0.
        spectrum = partial(measured.from_data, inputs, normalize=False)
        # The test always uses centred tables, or nonzero means would look like a signal.
        centred = Flow.of(spectrum(center=True), centered(x), centered(y), observable)
        flow = centred if center else Flow.of(spectrum(center=False), x, y, observable)
        times = flow.default_times() if asked is None else asked
        search = _Search(times, rng.standard_normal(flow.outputs), workers)
        standard = centred.standardized()
        tested = _tested(standard, search, Memory.of(x, standard.targets), shifts, level, rng)
        result = _test_results(tested, times, standard)
        result = result.merge(_stop(flow, center, search, tested), combine_attrs="no_conflicts")
    settings = {"level": level, "samples": len(x), "shifts": shifts.size - 1}
    settings["seed"] = str(options["seed"])  # as text, since it may overflow a file's integers
    coords = {axis: np.fromiter(own, object) for axis, own in names.items()}
    return result.assign_coords(coords).assign_attrs(settings, observable=observable)


def _workers(x: Floats, times: int, shifts: int, options: dict[str, Any]) -> int:
    """Returns the number of workers asked for, reduced to what fits in memory."""
    resources, n = Resources(options.get("workers"), options.get("memory")), x.shape[1]
    shared = 8 * (14 * x.size + 14 * n * n + times * (50 * n + 10 * shifts))
    each, budget = worker_memory(n, times) + 8 * x.size, resources.budget()
    require_memory(shared + each, budget, f"detect on {len(x)} samples of {n} features")
    return min(resources.cores(), (budget - shared) // each)


def _tested(
    flow: Flow,
    search: _Search,
    memory: Memory,
    shifts: NDArray[np.intp],
    level: float,
    rng: np.random.Generator,
) -> _Tested:
    """Returns the test of the top value against shifted and flipped copies. `flow` is centred."""
    times, start, workers = search
    flips = draw_flips(flow.samples, memory.length, shifts.size - 1, rng)
    found = top_eigenpairs(flow, times, shifted(shifts) + flips, start, workers)
    tops = found.values
    groups = {
        "shifts": tops[: shifts.size] * memory.seam_factors(shifts)[:, None],
        "sign flips": np.delete(tops, slice(1, shifts.size), axis=0),
    }
    tests = {name: Significance.of(group, level) for name, group in groups.items()}
    rivals = max(tests, key=lambda name: tests[name].p_value)
    clearest = int(np.where(times > 0, tests[rivals].scores, -np.inf).argmax())
    course, too_short = flow.targets @ found.left[clearest], memory.too_long
    if tests[rivals].stands_out.any():
        # Check whether a slow drift explains the result. The top value is proportional to the dot
        # product of `inputs` and `course`, which are both series over the samples.
        vector, filters = found.right[clearest], flow.filters(times)[clearest]
        inputs = flow.courses @ (filters / filters.max() * vector[: filters.size])
        too_short |= may_be_drift(inputs, course)
    found = found._replace(values=groups[rivals])
    return _Tested(tests[rivals], rivals, found, clearest, course, too_short)


def _test_results(tested: _Tested, times: Floats, flow: Flow) -> xr.Dataset:
    unit, caveat = flow.weight_unit, f"{_NO_PROOF} {_NOT_LOOKED_FOR}" if flow.tied else _NO_PROOF
    low, median, high = np.quantile(tested.tops.values[1:], [0.05, 0.5, 0.95], axis=0) * unit
    return xr.Dataset(
        {
            "p_value": np.nan if tested.too_short else tested.test.p_value,
            "significant": tested.significant,
            "critical_score": tested.test.critical,
            "top": ("time", tested.tops.values[0] * unit),
            "null_low": ("time", low),
            "null_median": ("time", median),
            "null_high": ("time", high),
            "score": ("time", tested.test.scores),
        },
        {"time": times},
        {"null": tested.rivals, "caveat": "" if tested.significant or tested.too_short else caveat},
    )


def _picks_the_tested_targets(flow: Flow, tops: Tops, tested: _Tested) -> bool:
    """Returns whether the top vectors of `tops` and `tested` give similar mixes of the targets.

    The mixes can differ because the test scales each target to variance 1, and `flow` does not.
    """
    course = flow.targets @ tops.left[tested.clearest]
    return bool(np.corrcoef(course, tested.course)[0, 1] ** 2 > 0.5)


def _stop(flow: Flow, center: bool, search: _Search, tested: _Tested) -> xr.Dataset:
    """Returns the time to stop, the direction there, and the estimates that can be trusted."""
    (times, start, workers), noise = search, examine(flow, center)
    tops_of = partial(top_eigenpairs, times=times, copies=[as_given], start=start, workers=workers)
    tops = tested.tops if center and flow.tied else tops_of(flow)
    faults = [] if tested.significant else ["the result is not significant"]
    faults += [f"the noise does not look white ({noise.fault})"] if noise.fault else []
    if not faults and not flow.tied and not _picks_the_tested_targets(flow, tops, tested):
        faults = ["in the targets' own units, other targets lead than in the test"]
    if not faults and (reason := misfit(flow, noise.size)):
        faults = [f"the spectrum is not that of one teacher ({reason})"]
    overlap, theta, right = np.full((3, times.size), np.nan)
    if not faults:
        overlap, theta, right = blind_estimates(flow, noise.size, times, tops, tested.test)
        faults += ["the top eigenvalue is too near the edge"] if np.isnan(overlap).all() else []
    noise_size, left = noise.size * flow.target_unit, tops.left
    if faults and not flow.tied:
        # Scale each target to variance 1, or the noise of a large one could drown the others.
        spreads, flow = flow.spreads, flow.standardized()
        tops = tops_of(flow)
        left = tops.left * spreads
    if not faults and flow.tied:
        rule, merit = "the largest estimated overlap", overlap
    elif tested.significant:
        rule = "held-out samples"
        merit = held_out_agreement(flow, times, tested.clearest, start, workers)
    else:
        rule, merit = "the largest score", tested.test.scores
    stop = np.nanargmax(np.where(times > 0, merit, np.nan))
    direction = flow.basis @ tops.right[stop]
    sign = np.sign(direction[np.abs(direction).argmax()])
    of_targets = {
        "target_direction": ("target", sign * left[stop] / np.hypot.reduce(left[stop])),
        "estimated_right_overlap": right[stop],
    }
    return xr.Dataset(
        {
            "white": not noise.fault,
            "t_stop": times[stop],
            "direction": ("feature", sign * direction),
            "estimated_overlap": overlap[stop],
            "estimated_theta": theta[stop],
            "estimated_noise": noise_size,
            "overlap_curve": ("time", overlap),
            "theta_curve": ("time", theta),
            **({} if flow.tied else of_targets),
        },
        {"time": times},
        {
            "withheld": _TOO_ALIKE if tested.too_short else ", and ".join(faults),
            "stop_rule": f"chosen by {rule}, for the direction and not for prediction",
        },
    )
