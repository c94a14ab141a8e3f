"""Finds the finished results of a study that has not finished growing.

A study grows when new θ, times or measures are added. The results of one addition are a patch
(`study.Box`). Until the growth finishes, old patches have more realizations than new ones.

A case is one point of a parameter sweep. The mask `done` marks each case's finished realizations.
It does not tell patches apart, so the dataset also has flags for each patch.
"""

import json
import logging
import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr

from theory.results.study import Addition, Study, plain
from theory.results.variables import BY_PATCH, variable_names

_PATCH_AXIS = f"{BY_PATCH}_index"

_log = logging.getLogger(__name__)


def with_patch_flags(dataset: xr.Dataset, study: Study, flags: np.ndarray) -> xr.Dataset:
    """Returns the dataset with `flags` added, or unchanged if all patches have the same flags.

    `flags` marks the finished results, and has the axes (case, realization, patch).
    """
    if (flags == flags[..., :1]).all():
        return dataset
    done = dataset["done"]
    variable = (*done.dims, _PATCH_AXIS), flags.reshape(*done.shape, -1)
    grid, times = tuple(study.stored_grid.tolist()), tuple(study.stored_times.tolist())
    patches = tuple(
        box._asdict() | {"grid": grid[box.grid], "times": times[box.times]} for box in study.boxes
    )
    text = json.dumps({"patches": plain(patches)})
    return dataset.assign({BY_PATCH: variable}).assign_attrs(patches=text)


def without_patch_flags(dataset: xr.Dataset) -> xr.Dataset:
    bare = dataset.drop_vars(BY_PATCH, errors="ignore")
    bare.attrs = {name: value for name, value in dataset.attrs.items() if name != "patches"}
    return bare


def _patches(dataset: xr.Dataset) -> Iterator[tuple[dict[str, Any], dict[str, Any], xr.DataArray]]:
    """Yields for each patch its stored description, its values of θ and time, and its flags."""
    grid_name = "w" if "w" in dataset.coords else "theta"
    for number, patch in enumerate(json.loads(dataset.attrs["patches"])["patches"]):
        grid, times, _ = Addition.from_json(patch)
        yield patch, {grid_name: grid, "time": times}, dataset[BY_PATCH].isel({_PATCH_AXIS: number})


def done_at_points(dataset: xr.Dataset) -> xr.DataArray:
    """Returns a mask of the stored spectra. It broadcasts over realization, θ and time."""
    done = dataset["done"]
    for patch, points, flags in _patches(dataset) if BY_PATCH in dataset else ():
        if patch["with_spectrum"]:
            in_grid, in_times = (dataset[name].isin(values) for name, values in points.items())
            done = done | (flags & in_grid & in_times)
    return done


def _has_not_failed(dataset: xr.Dataset) -> xr.DataArray:
    """Returns a mask of the cases that have not failed."""
    sound = xr.DataArray(True)
    for parameters in json.loads(dataset.attrs.get("failed", "[]")):
        differences = (dataset[name] != value for name, value in parameters.items())
        sound = sound & reduce(operator.or_, differences)
    return sound


def stages(dataset: xr.Dataset) -> list[xr.Dataset]:
    """Returns the dataset as it was after each addition, each with its own mask `done`.

    Each stage has more θ, times or measures than the one before, and fewer realizations.
    """
    if BY_PATCH not in dataset:
        return [dataset]
    bare, patches = without_patch_flags(dataset), list(_patches(dataset))
    later = {name for patch, _, _ in patches for name in variable_names(patch["measures"])}
    so_far: dict[str, set[float]] = {name: set() for name in patches[0][1]}
    found: list[xr.Dataset] = []
    done, sound = xr.ones_like(dataset["done"]), _has_not_failed(dataset)
    for patch, points, flags in patches:
        so_far = {name: values.union(points[name]) for name, values in so_far.items()}
        later.difference_update(own := variable_names(patch["measures"]))
        wanted = patch["with_spectrum"] or any(name in dataset for name in own)
        if not (wanted and all(dataset[name].isin(v).any() for name, v in points.items())):
            continue
        if not (done := done & flags).any():
            break
        kept = {name: bare[name].isin(list(v)) for name, v in so_far.items() if name in bare.dims}
        stage = bare.isel(kept).drop_vars(later, errors="ignore").assign(done=done)
        if found and (found[-1]["done"] & sound).sum() == (done & sound).sum():
            found.pop()
        found.append(stage)
    return found or [bare]


def finished_part(dataset: xr.Dataset, study: Study) -> xr.Dataset:
    """Returns the first of the `stages`, which has the most realizations.

    If `dataset` is a selection of the study's θ or times, stages that lack any of them are skipped.
    """
    found, whole = stages(dataset), {study.grid_name: study.grid, "time": study.times}
    selected = [name for name, values in whole.items() if dataset[name].size < len(values)]
    part = next(s for s in found if all(s[name].size == found[-1][name].size for name in selected))
    report_left_out(dataset, part)
    return part


def report_left_out(dataset: xr.Dataset, part: xr.Dataset) -> None:
    """Warns of the θ, times and measures of `dataset` that `part` lacks."""
    names = [str(name) for name in dataset.data_vars if name not in (*part.data_vars, BY_PATCH)]
    for axis in ("theta", "w", "time"):
        if axis in dataset.dims and part.sizes[axis] < dataset.sizes[axis]:
            values = np.setdiff1d(dataset[axis], part[axis])
            listed = ", ".join(f"{value:.5g}" for value in values[:4])
            names.append(f"{axis} = {listed}{f' and {values.size - 4} more' * (values.size > 4)}")
    if names:
        _log.warning(
            "The study's growth is not finished, so this leaves out %s. Run it again to finish the "
            "growth, or with --withdraw to take it back.",
            "; ".join(names),
        )
