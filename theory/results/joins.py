"""Datasets that users have joined with xarray: which runs they hold, and whether those fit.

A join keeps only the first dataset's attributes, and can drop or override values that conflict.
The names of variables always survive, so a dataset is identified by special names, called marks.
A model's mark is a coordinate named after the model's hash. A seed's mark is a variable named
after the seed, and holds the number of each realization drawn with that seed.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import xarray as xr

from theory.errors import Floats, InputError
from theory.results.marks import model_marks
from theory.results.study import Study
from theory.results.variables import SEED_MARK

_MODEL_MARK = re.compile("(model|inputs)_[0-9a-f]{12}")


class Run(NamedTuple):
    """The rows of a dataset that one seed drew."""

    seed: int
    independent_times: bool
    numbers: xr.DataArray  # each row's realization number, or NaN for another run's row


def seed_mark(seed: int, independent_times: bool) -> str:
    """Returns the name of the variable that numbers the realizations of this seed."""
    return f"{'implicit_' * independent_times}seed_{seed}"


def runs_in(dataset: xr.Dataset) -> list[Run]:
    """Returns a run for each seed mark, or one run from the attributes if there are no marks."""
    marks = [mark for name in dataset.data_vars if (mark := SEED_MARK.fullmatch(str(name)))]
    runs = [Run(int(mark[2]), bool(mark[1]), dataset[mark[0]].compute()) for mark in marks]
    own = dataset.attrs
    unmarked = Run(int(own["seed"]), bool(own["independent_times"]), xr.DataArray(np.nan))
    return [run for run in runs if run.numbers.notnull().any()] or [unmarked]


def require_marks(dataset: xr.Dataset, own: Collection[str]) -> None:
    """Raises InputError if the dataset has the mark of a model that is not among `own`."""
    marks = {name for name in map(str, dataset.variables) if _MODEL_MARK.fullmatch(name)}
    if marks.difference(own):
        raise InputError(
            "this dataset joins results of different models; analyse each model's by themselves"
        )


def require_one_model(dataset: xr.Dataset, study: Study) -> None:
    """Raises InputError for a join of different models. An unmarked dataset passes."""
    require_marks(dataset, model_marks(study))
    for name in study.parameter_names:
        if name not in dataset.coords:
            raise InputError(
                f"this dataset has no coordinate {name}: it was dropped, or results that differ in "
                f"it were joined; join those with xarray.concat(runs, {name!r})"
            )
        if dataset[name].dims not in ((), (name,)):
            raise InputError(
                f"this dataset has {name} along {dataset[name].dims[0]}; join results that differ "
                f"in {name} with xarray.concat(runs, {name!r})"
            )


def is_joined(dataset: xr.Dataset, study: Study) -> bool:
    """Returns whether the dataset has points, realizations or seeds that `study` lacks."""
    own = {study.grid_name: study.grid, "time": study.times, **study.sweeps}
    own |= {name: (study.options[name],) for name in study.parameter_names if name not in own}
    return (
        any(not np.isin(dataset[name], values).all() for name, values in own.items())
        or dataset["realization"].size > np.max(study.realizations)
        or [run.seed for run in runs_in(dataset)] != [study.seed]
    )


def whole_rows(tops: Floats) -> np.ndarray:
    """Returns a mask of the realizations that have a value at every (theta, time) point in use.

    `tops` holds the top eigenvalues, over (realization, theta, time). A point is in use if any
    realization has a value there. The `done` flags miss the gaps that a join fills with NaN.
    """
    flags = ~np.isnan(tops.reshape(len(tops), -1))
    return np.logical_and((flags | ~flags.any(axis=0)).all(axis=1), flags.any(axis=1))


def require_distinct_draws(numbers: Floats, seed: int) -> None:
    """Raises InputError if a seed's realization number occurs twice along axis 0 of `numbers`."""
    ordered = np.sort(numbers, axis=0)
    if (repeated := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        raise InputError(
            f"this dataset holds realization {repeated[0]:.0f} of seed {seed} twice, which "
            "would make the errors too small; join runs whose seeds differ"
        )
