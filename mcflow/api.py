"""`simulate`, `merge` and `replay`."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

import xarray as xr
from numpy.typing import ArrayLike

from mcflow import engine
from mcflow.draws import Ensemble
from mcflow.merging import merge_stores
from mcflow.provenance import require_same_stream
from mcflow.resources import Resources, require_memory
from mcflow.study import Study
from mcflow.validation import refuse_unknown
from theory import InputError, Model
from theory.description import read_description, store_path
from theory.errors import LARGEST_SCALE, Floats, checked_count, checked_number
from theory.results import Results, as_dataset, load
from theory.sweeps import SWEEPABLE, describe


class RunOptions(TypedDict, total=False):
    n: int | Sequence[int] | None
    theta: ArrayLike | None
    w: ArrayLike | None
    times: ArrayLike | None
    realizations: int | Sequence[int] | None
    target_error: float | None
    part: str | tuple[int, int] | None
    seed: int | None
    method: str | None
    keep: int | str | None
    workers: int | None
    memory: int | str | None
    scheduler: Any
    max_time: float | str | None


def simulate(
    model: Model | None = None,
    *,
    sweep: Mapping[str, ArrayLike] | None = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Draw realizations of `model`, and return their eigenvalues and overlaps.

    The options are those of `mcflow run`: see `RunOptions`. `scheduler` can be a Dask `Client` too.
    What is left out comes from `store` if that exists, which resumes it, and else from the paper's
    experiment. With no store, results stay in memory. After `max_time`, `done` tells what is there.
    `sweep` maps gamma, alpha or lambda_minus to values that replace the model's own.

    >>> ds = simulate(Model(), n=40, theta=[0, 6], times=[1, 10], realizations=3, seed=1)
    >>> ds.eigenvalues.shape
    (3, 2, 2, 40)
    """
    refuse_unknown(options, RunOptions.__annotations__)
    refuse_unknown(sweep or (), SWEEPABLE, "in sweep, ")
    if model is not None and not isinstance(model, Model):
        raise InputError(f"model is {model!r}, but must be a theory.Model")
    if sweep and "n" in sweep and options.get("n") is not None:
        raise InputError("n is given twice, as an option and in sweep")
    given: dict[str, Any] = {**(model.options() if model else {}), **options, **(sweep or {})}
    resources = Resources.parse({name: given.pop(name, None) for name in Resources.model_fields})
    if store is None:
        return engine.run_in_memory(given, resources, progress)
    with engine.out_of_time_is_no_error():
        engine.run_to_store(given, store_path(store), resources, progress)
    return load(store)


def merge(out: str | os.PathLike[str], *parts: str | os.PathLike[str]) -> xr.Dataset:
    """Join the stores of `parts` into `out`. What no part holds is left for a resume."""
    merge_stores(store_path(out), [store_path(part) for part in parts])
    return load(out)


def replay(
    results: Results, *, realization: int, theta: float, time: float, **case: float
) -> tuple[Floats, Floats]:
    """The weights A_t and the teacher v of one realization, in the eigenbasis of XXᵀ.

    The stored eigenvalues are those of A + Aᵀ. Any θ and time can be asked for, stored or not.
    In a sweep, name the case: `replay(store, realization=0, theta=6, time=10, n=200)`.
    """
    refuse_unknown(case, SWEEPABLE)
    if isinstance(results, xr.Dataset):
        header = {name: json.loads(as_dataset(results).attrs[name]) for name in ("study", "stream")}
        selected = (name for name in SWEEPABLE if name in results.coords and not results[name].dims)
        case = {name: results[name].item() for name in selected} | case
    else:
        header = read_description(store_path(results))
    if header["study"]["method"] == "implicit":
        raise InputError("the implicit method draws no matrix, so there is none to replay")
    require_same_stream(header, "the store")
    study = Study.new(header["study"])
    matches = [each for each in study.cases if case.items() <= each.parameters.items()]
    if len(matches) != 1:
        raise InputError(
            f"{len(matches)} cases match; name one by its swept parameters, such as "
            + describe(study.cases[0].parameters)
        )
    if checked_count("realization", realization, low=0) >= (count := matches[0].realizations):
        raise InputError(f"realization is {realization}, but the last is {count - 1}")
    require_memory(20 * matches[0].n ** 2, Resources().budget(), f"replaying n = {matches[0].n}")
    return Ensemble.of(matches[0]).weights(
        int(realization),
        checked_number("theta", theta, 0, LARGEST_SCALE),
        checked_number("time", time, 0, float("inf")),
    )
