"""The Python interface: run a study, merge its parts, or replay one realization's weights."""

from __future__ import annotations

import inspect
import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from mcflow import blas
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import Draws, Source, draws_memory
from mcflow.execution import engine
from mcflow.execution.functions import require_same_learner
from mcflow.execution.resources import RESOURCE_OPTIONS, Resources, require_memory, split_resources
from mcflow.execution.stopping import out_of_time_is_no_error
from mcflow.learners import kind_of
from mcflow.learners.layers import Layer as Layer
from mcflow.learners.users_function import Problem as Problem
from mcflow.measures.users_function import Snapshot as Snapshot
from mcflow.methods import declarations
from mcflow.options import brief, refuse_unknown
from mcflow.store import withdrawing
from mcflow.store.merging import merge_stores
from mcflow.store.opening import existing_description
from mcflow.store.provenance import require_same_stream
from mcflow.study.growth import ABSENT_IF_NONE
from mcflow.study.measures import learner_in
from mcflow.study.table import STUDY_OPTIONS
from mcflow.weights.base import as_columns
from theory import InputError, Model
from theory.errors import LARGEST_SCALE, Floats, checked_count, checked_number
from theory.results.addresses import store_path
from theory.results.case import describe
from theory.results.dataset import (
    GIVEN,
    ResultsOrStore,
    checked_dataset,
    lazy_dataset,
    load,
    study_in,
)
from theory.results.description import study_of
from theory.results.joins import is_joined, runs_in
from theory.results.location import locate
from theory.results.reader import NoStore, Reader, read_description
from theory.results.study import SWEEPABLE, Study, as_list
from theory.setup.parameters import WHERE_A_LEARNER_GOES
from theory.setup.spectra.constructors import SHAPES

_log = logging.getLogger(__name__)

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _suggesting_keywords(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @wraps(function)
    def checked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        refuse_unknown(keywords, inspect.signature(function).parameters)
        return function(*arguments, **keywords)

    return checked


@_suggesting_keywords
def simulate(
    model: Model | None = None,
    *,
    n: int | Sequence[int] | str | None = None,
    theta: ArrayLike | None = None,
    w: ArrayLike | None = None,
    times: ArrayLike | None = None,
    sweep: Mapping[str, ArrayLike] | None = None,
    realizations: int | Sequence[int] | None = None,
    target_error: float | None = None,
    seed: int | None = None,
    part: str | tuple[int, int] | None = None,
    method: str | None = None,
    keep: int | str | None = None,
    precision: str | None = None,
    measure: str | Sequence[str | Callable[..., Any]] | None = None,
    learner: Callable[[Problem], Iterable[ArrayLike]] | None = None,
    basis: str | None = None,
    store: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: Any = None,
    max_time: float | str | None = None,
    progress: bool | None = None,
    withdraw: bool = False,
) -> xr.Dataset:
    """Draw realizations of a model, and return their eigenvalues and overlaps.

    If `store` exists, its study is resumed: omitted arguments take the stored values, and longer
    lists extend it. Otherwise the defaults are the paper's experiment. A grid is a number, a list,
    or text like "log:0.1:2000:50". A case is one combination of the swept parameters.

    Args:
        model: A `theory.Model`.
        n: The matrix size, 500 by default. A list is a sweep.
        theta: A grid of teacher strengths, which share a realization's noise. 6 by default.
        w: A grid of scaled distances from the threshold θ_c, in place of `theta`.
        times: A grid; 0 and inf are valid. By default, 50 that cover the inputs' time scales.
        sweep: Lists that replace scalars of the model, like `{"noise": [0.5, 1]}`.
        realizations: How many to draw per case, or a list with a count for each n. 20 by default.
        target_error: Stops drawing for a case once its mean top overlap has this standard error.
        seed: Fresh entropy by default. It is always recorded.
        part: Computes only one share of the study, like "3/16". `merge` joins the shares.
        method: "dense", "lanczos" or "implicit". By default, each case takes the faster of the
            first two.
        keep: How many leading eigenpairs to store, or "all".
        precision: "double", or "single" for half the memory and errors of 1e-5 of the matrix norm.
        measure: Extra results to store over (swept parameters, realization, theta, time). Each is
            "losses", "blind" (estimates of the overlap and θ made without the teacher), or a
            function that takes a `mcflow.Snapshot` and returns a number or a vector.
        learner: Your own dynamics, as a function that takes a `mcflow.Problem` and yields the
            weights, or a `mcflow.Layer`, at each of its times.
        basis: The basis that `learner` works in. "features" is the data's own, or random if there
            are no data. "modes" is the eigenbasis of XXᵀ. A stored study keeps its basis.
        store: A folder for the results. With none, they stay in memory.
        workers: Local threads or processes. By default, the cores that this process may use.
        memory: A budget in bytes, or like "8GB".
        scheduler: "threads", "processes", or a Dask cluster's address, scheduler file or `Client`.
            By default a study with your functions runs on threads, in your own process.
        max_time: A time limit in seconds, or like "45m". The result's `done` marks what finished.
        progress: Whether to show a bar. By default, on a terminal and in a notebook.
        withdraw: Computes nothing, but undoes an unfinished extension of `store`, and logs what
            that deletes.

    Returns:
        `eigenvalues` and `overlaps` over (swept parameters, realization, theta, time, index), with
        the largest eigenvalue first, and `done` over (swept parameters, realization). Singular
        values have `right_overlaps` too.

    >>> ds = simulate(Model(), n=40, theta=[0, 6], times=[1, 10], realizations=3, seed=1)
    >>> ds.eigenvalues.shape
    (3, 2, 2, 40)
    """
    keywords = {k: v for k, v in locals().items() if k in STUDY_OPTIONS or k in RESOURCE_OPTIONS}
    if model is not None and not isinstance(model, Model):
        raise InputError(f"model is {model!r}, but must be a theory.Model")
    if sweep is not None:
        _require_sweepable(sweep, model)
    if model and model.learner and learner is None:
        raise InputError(
            f"the model only names the learner {model.learner}; {WHERE_A_LEARNER_GOES}"
        )
    if sweep and "n" in sweep and n is not None:
        raise InputError("n is given twice, as an option and in sweep")
    of_model = dict.fromkeys(ABSENT_IF_NONE) | model.options() if model else {}
    if model and learner and _basis_of(store, basis) == "features":
        of_model |= model.setup.stored_features()
    options, resources = split_resources({**of_model, **keywords, **(sweep or {})})
    if withdraw:
        if store is None:
            raise InputError("withdraw needs a store")
        _log.warning("%s", withdrawing.withdraw(store_path(store), options))
        return load(store)
    if store is None:
        return engine.run_in_memory(options, resources, progress)
    with out_of_time_is_no_error():
        engine.run_to_store(options, store_path(store), resources, progress)
        return lazy_dataset(Reader(locate(store)))  # the writer has just checked every file
    return load(store) if (store_path(store) / "zarr.json").exists() else engine.no_results(options)


def _basis_of(store: str | os.PathLike[str] | None, asked: str | None) -> str:
    """Returns the learner's basis: `asked` if given, else the stored one, else "features"."""
    stored = None if store is None else existing_description(store_path(store))
    return asked or (study_of(stored).basis if stored else "features")


def _require_sweepable(sweep: Any, model: Model | None) -> None:
    if not isinstance(sweep, Mapping):
        raise InputError(f"sweep is {brief(sweep)}, but must be a dict like {{'noise': [0.5, 1]}}")
    refuse_unknown(sweep, SWEEPABLE, "in sweep, ")
    for name, values in sweep.items():
        if values is None:
            raise InputError(f"in sweep, {name} is None, but must be numbers")
        if model and name in SHAPES and model.spectrum.options().get(name) is None:
            raise InputError(f"in sweep, {name} is no parameter of the model's spectrum")


def merge(out: str | os.PathLike[str], *parts: str | os.PathLike[str]) -> xr.Dataset:
    """Join stores that were made with `part` into the store that one run would have made.

    Args:
        out: The store to make, or to add to. Resuming it computes whatever the parts lack.
        parts: The parts' stores, which are only read.

    Returns:
        What `load(out)` gives.
    """
    merge_stores(store_path(out), [store_path(part) for part in parts])
    return lazy_dataset(Reader(locate(out)))


def replay(
    results: ResultsOrStore,
    *,
    realization: int,
    theta: float,
    time: float,
    learner: Callable[[Problem], Iterable[ArrayLike]] | None = None,
    **case: float,
) -> tuple[Floats, Floats]:
    """Draw the weights of one realization again.

    Args:
        results: A store, or what `simulate` or `load` returns.
        realization: Its number, from 0.
        theta: Any teacher strength, stored or not.
        time: Any time, but it must be a stored one if the study has a temperature or a `learner`.
        learner: The study's learner function, if any. Pass it again, since results hold no code.
        case: In a sweep, the swept parameters' values, like `n=200`.

    Returns:
        The weights A, of shape (outputs, N), and the teacher v, of shape (N,) or (N, directions).
        Both are in the eigenbasis of XXᵀ, and `Model.to_features` converts them to the features'
        basis. If A is not square, the teacher's left direction is `Model.output_teacher`. If
        `learner` yields a `Layer`, the result is that layer's weights and `teacher`, as yielded.

    >>> ds = simulate(n=40, times=10, realizations=1, seed=1)
    >>> a, v = replay(ds, realization=0, theta=6, time=10)
    >>> a.shape, v.shape
    ((40, 40), (40,))
    """
    refuse_unknown(case, SWEEPABLE)
    realization = checked_count("realization", realization, low=0)
    if not isinstance(results, xr.Dataset):
        try:
            description = read_description(locate(results))
        except NoStore:
            results = load(results)
    if isinstance(results, xr.Dataset):
        if GIVEN in results.attrs:
            raise InputError("these weights were given to spectra, so there is no draw to replay")
        dataset = checked_dataset(results)
        description = {name: json.loads(dataset.attrs[name]) for name in ("study", "stream")}
        description["witnesses"] = json.loads(dataset.attrs.get("witnesses", "{}"))
        selected = (name for name in SWEEPABLE if name in dataset.coords and not dataset[name].dims)
        case = {name: dataset[name].item() for name in selected} | case
        study, realization = _origin(dataset, realization, case | {"theta": theta, "time": time})
    else:
        study = Study.from_json(description["study"])
    functions = learner_in({"learner": learner})
    study = replace(study, functions=functions)
    matches = [c for c in study.cases if case.items() <= (study.options | c.parameters).items()]
    if not declarations(study.method).replayable:
        raise InputError(f"the {study.method} method draws no matrix, so there is none to replay")
    require_same_stream(description, "the store")
    if len(matches) != 1:
        raise InputError(
            f"{len(matches)} cases match; name one by its swept parameters, such as "
            + describe(study.cases[0].parameters)
        )
    if realization >= (count := matches[0].realizations):
        raise InputError(f"realization is {realization}, but the last is {count - 1}")
    key, kind = DrawKey.of(own := matches[0]), kind_of(matches[0])
    need = 40 * own.shape.entries + draws_memory(key, 1)
    need += kind.memory(replace(own, grid=(theta,)), key, 1)
    require_memory(need, Resources().budget(), f"replaying n = {own.n}")
    thetas = np.full((1, 1), checked_number("theta", theta, 0, LARGEST_SCALE))
    times = own.setup.simulated_times([checked_number("time", time, 0, float("inf"))], own.n)
    if kind.depends_on_the_times and time not in own.path:
        raise InputError(f"time is {time:.12g}, but this learner's path has only the stored times")
    if learner and not own.model.learner:
        raise InputError("these results come from no learner of yours, so leave learner out")
    with blas.one_thread():
        if own.model.learner:
            # A dataset that joins several runs keeps only the first run's checksums (`witnesses`).
            first = Study.from_json(description["study"])
            require_same_learner(
                replace(first, functions=functions, witnesses=description["witnesses"]), own
            )
        source = Source(key, 1, with_basis=own.needs_sample_basis)
        draws = Draws(source, range(realization, realization + 1))
        weights = kind(own, source).weights(draws, times, thetas)
        right = weights.right_directions(first_matrix := np.zeros(1, int))[0]
        teacher = weights.directions(first_matrix)[0] if own.setup.observed.is_signed else right
        return weights.matrix(0), as_columns(teacher)


def _origin(dataset: xr.Dataset, label: int, point: Mapping[str, float]) -> tuple[Study, int]:
    """Returns the study and the realization number that produced `label` at `point`.

    Unless the dataset joins several runs, the result is the dataset's own study and `label`.
    """
    study, found = study_in(dataset), set()
    for run in runs_in(dataset):
        numbers = run.numbers.where(dataset["realization"] == label)
        for name, value in point.items():
            if name in numbers.dims and value in numbers[name]:
                numbers = numbers.sel({name: value})
        found |= {(run.seed, run.independent_times, int(k)) for k in np.unique(numbers) if k >= 0}
    if not found and not is_joined(dataset, study):
        return study, label
    if len(found) != 1:
        raise InputError(
            f"{len(found)} runs of this joined dataset have realization {label} there; pick one "
            "row with isel, or replay from the run's own results"
        )
    ((seed, independent_times, number),) = found
    options = study.options | {"seed": seed, "method": "implicit" if independent_times else "dense"}
    for name in (name for name in study.parameter_names if name in dataset.dims):
        options[name] = tuple({*as_list(options[name]), *dataset[name].to_numpy().tolist()})
    return Study.from_options(options | {"realizations": number + 1}), number
