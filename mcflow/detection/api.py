"""`detect`."""

import secrets
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from mcflow import blas
from mcflow.detection.estimates import blind_estimates
from mcflow.detection.flow import TIMES, Flow, centered
from mcflow.detection.noise import Noise, examine
from mcflow.detection.options import DETECT_OPTIONS, LEVEL, SHIFTS
from mcflow.detection.pairing import paired
from mcflow.detection.seam import seam_factors
from mcflow.detection.significance import Significance, draw_shifts, require_resolution
from mcflow.detection.tops import top_eigenpairs, worker_memory
from mcflow.execution.resources import Resources, require_memory
from mcflow.options import parse_options
from theory import InputError
from theory.errors import Floats, checked_times
from theory.setup.spectra import measured


def detect(
    inputs: ArrayLike,
    targets: ArrayLike,
    *,
    seed: int | None = None,
    center: bool = False,
    times: ArrayLike | None = None,
    shifts: int = SHIFTS,
    level: float = LEVEL,
    workers: int | None = None,
    memory: int | str | None = None,
) -> xr.Dataset:
    """Whether targets = θ (inputs · v) vᵀ + noise for some θ > 0, and when to stop to find v.

    `inputs` and `targets` are arrays or DataFrames of one shape, with samples in rows. The
    keywords are the flags of `mcflow detect`.

    Returns `p_value`, `significant`, `t_stop`, `direction` over `feature`, `estimated_overlap`,
    `estimated_theta`, and curves over `time`. Where the estimates cannot be trusted they are NaN,
    and the attribute `withheld` says why.

    >>> x, noise = np.random.default_rng(0).standard_normal((2, 200, 10))
    >>> float(detect(x, noise + x.mean(axis=1, keepdims=True), seed=1).p_value)
    0.01
    """
    given = {"seed": seed, "center": center, "times": times, "shifts": shifts, "level": level}
    options = {"seed": secrets.randbits(63), "center": False, "shifts": SHIFTS, "level": LEVEL}
    options |= parse_options(DETECT_OPTIONS, given | {"workers": workers, "memory": memory})
    return _detect(inputs, targets, options)


def _detect(inputs: Any, targets: Any, options: dict[str, Any]) -> xr.Dataset:
    x, y, names = paired(inputs, targets)
    center, level = options["center"], options["level"]
    require_resolution(len(x), options["shifts"], level)
    asked = np.sort(checked_times(options["times"])) if "times" in options else None
    if asked is not None and not asked.any():
        raise InputError("nothing is learned at t = 0; give a later time")
    rng = np.random.default_rng(options["seed"])
    shifts = draw_shifts(len(x), options["shifts"], rng)
    workers = _workers(x, TIMES if asked is None else asked.size, shifts.size, options)
    with blas.one_thread():
        # It judges which modes are only rounding by the type that the numbers came in.
        spectrum = measured.from_data(inputs, center, normalize=False)
        flow = Flow.of(spectrum, *(map(centered, (x, y)) if center else (x, y)))
        times = flow.default_times() if asked is None else asked
        tops, vectors = top_eigenpairs(flow, times, shifts, rng.standard_normal(flow.n), workers)
        test = Significance.of(tops * seam_factors(x, y, shifts)[:, None], level)
        result = _judged(flow, times, tops, vectors, test, examine(flow, center))
    settings = {"level": level, "samples": len(x), "shifts": shifts.size - 1}
    settings["seed"] = str(options["seed"])  # it may not fit in a file's integers
    return result.assign_coords(feature=np.fromiter(names, object)).assign_attrs(settings)


def _workers(x: Floats, times: int, shifts: int, options: dict[str, Any]) -> int:
    """As many as were asked for and fit in memory."""
    resources, n = Resources(options.get("workers"), options.get("memory")), x.shape[1]
    shared = 8 * (7 * x.size + 8 * n * n + times * (50 * n + 5 * shifts))
    each, budget = worker_memory(n, times), resources.budget()
    require_memory(shared + each, budget, f"detect on {len(x)} samples of {n} features")
    return min(resources.cores(), (budget - shared) // each)


def _judged(
    flow: Flow, times: Floats, tops: Floats, vectors: Floats, test: Significance, noise: Noise
) -> xr.Dataset:
    significant = test.stands_out.any()
    faults = [] if significant else ["the signal is not significant"]
    faults += [f"the noise does not look white ({noise.fault})"] if noise.fault else []
    overlap, theta = np.full((2, times.size), np.nan)
    if not faults:
        overlap, theta = blind_estimates(flow, noise.size, times, tops[0], vectors, test)
        faults += ["the top eigenvalue is too near the edge"] if np.isnan(overlap).all() else []
    stop = np.nanargmax(np.where(times > 0, test.scores, np.nan) if faults else overlap)
    direction = flow.basis @ vectors[stop]
    low, median, high = np.quantile(tops[1:], [0.05, 0.5, 0.95], axis=0) * flow.weight_unit
    return xr.Dataset(
        {
            "p_value": test.p_value,
            "significant": significant,
            "white": not noise.fault,
            "t_stop": times[stop],
            "direction": ("feature", direction * np.sign(direction[np.abs(direction).argmax()])),
            "estimated_overlap": overlap[stop],
            "estimated_theta": theta[stop],
            "estimated_noise": noise.size * flow.target_unit,
            "critical_score": test.critical,
            "top": ("time", tops[0] * flow.weight_unit),
            "null_low": ("time", low),
            "null_median": ("time", median),
            "null_high": ("time", high),
            "score": ("time", test.scores),
            "overlap_curve": ("time", overlap),
            "theta_curve": ("time", theta),
        },
        {"time": times},
        {"withheld": ", and ".join(faults)},
    )
