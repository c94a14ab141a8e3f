"""Going through the cases of a dataset, and putting what is found for each back into one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from theory.errors import Floats, InputError
from theory.model import Model
from theory.results.dataset import ResultsOrStore, as_dataset, study_in
from theory.results.joins import is_joined, require_distinct_draws, runs_in, whole_rows
from theory.results.variables import SPECTRUM, is_result


@dataclass(frozen=True)
class CaseResults:
    """The finished realizations of one case, over (realization, theta or w, time, index).

    The overlaps have a last axis `direction`, even if the teacher has only one.
    """

    parameters: dict[str, Any]
    model: Model
    data: xr.Dataset

    @property
    def n(self) -> int:
        return int(self.parameters["n"])

    @cached_property
    def realized(self) -> Model:
        return self.model.at_size(self.n)

    @cached_property
    def limit(self) -> Model:
        """The model at N = ∞. It has the realized blocks, or the law of a drawn spectrum."""
        if self.model.spectrum.drawn:
            return replace(self.model, gamma=self.realized.gamma)
        return self.realized

    @property
    def grid(self) -> xr.DataArray:
        """The values of θ, or of w."""
        return self.data["w" if "w" in self.data.dims else "theta"]

    @property
    def directions(self) -> list[int]:
        """The numbers of the teacher's directions that the selection holds."""
        return self.data["direction"].to_numpy().tolist()

    @property
    def times(self) -> Floats:
        return self.data["time"].to_numpy()

    @property
    def theta(self) -> Floats:
        """The values of θ, over (grid, time)."""
        theta = self.data["theta"].variable.set_dims(
            {self.grid.name: self.grid.size, "time": self.times.size}
        )
        return theta.to_numpy()


def finished_cases(results: ResultsOrStore, model: Model | None = None) -> Iterator[CaseResults]:
    """Yields the cases with any finished realization. Selections made with `sel` are respected."""
    dataset = as_dataset(results)
    study = study_in(dataset)
    order = ("realization", study.grid_name, "time", "index")
    names = study.parameter_names
    if extra := set(dataset["eigenvalues"].dims) - {*order, *names}:
        raise InputError(
            f"this dataset has a dimension {extra.pop()}; select one of its values, or join runs "
            "of one model along realization"
        )
    rank = study.cases[0].model.rank
    if model is not None and model.rank != rank:
        raise InputError(f"the results have {rank} strengths, but the model has {model.rank}")
    varied = [name for name in names if name in study.sweeps or name in dataset.dims]
    joined = is_joined(dataset, study)
    for values in product(*(np.atleast_1d(dataset[name]).tolist() for name in names)):
        parameters = dict(zip(names, values, strict=True))
        case = dataset.sel({name: parameters[name] for name in names if name in dataset.dims})
        done = whole_rows(case) if joined else _done_rows(case)
        if not done.any():
            continue
        require_distinct_draws(case, done)
        data = case[[name for name in case.data_vars if is_result(str(name))]]
        data = data.expand_dims([name for name in order[:3] if name not in data.dims])
        if "index" not in data.dims:
            spectrum = data[[variable.name for variable in SPECTRUM]].expand_dims("index")
            data = data.drop_vars(["index", *spectrum.data_vars]).merge(spectrum, compat="override")
        data = _with_direction_axis(data, rank)
        rows = np.flatnonzero(done)
        data = data.isel(realization=slice(rows.size) if done[: rows.size].all() else rows)
        data = data.isel(index=slice(0, int((data["index"] < parameters["n"]).sum())))
        if data.sizes["index"] == 0 or data["index"][0] != 0:
            raise InputError("this selection lacks index 0, the top eigenvalue")
        options = study.options | parameters
        if model is not None:
            options = model.options() | {name: parameters[name] for name in varied}
        own = Model.from_options(options)
        yield CaseResults(parameters, own, data.transpose(*order, ...))


def _with_direction_axis(data: xr.Dataset, rank: int) -> xr.Dataset:
    """Returns the data with the axis that a store of one direction, or `sel`, has dropped."""
    if "direction" in data.dims:
        return data
    if rank > 1 and "direction" not in data.coords:
        raise InputError("this selection does not say which direction it holds; keep `direction`")
    held = [int(data.coords.get("direction", 0))]
    data = data.drop_vars("direction", errors="ignore").assign_coords(direction=held)
    if "overlaps" not in data:
        return data
    return data.assign(overlaps=data["overlaps"].expand_dims(direction=held))


def _done_rows(case: xr.Dataset) -> np.ndarray:
    # Joining a dataset's own slices can spread `done` over more dimensions, and pad it with NaN.
    flags = case["done"] == 1
    return np.atleast_1d(flags.all([name for name in flags.dims if name != "realization"]))


def some_cases(results: ResultsOrStore, model: Model | None = None) -> list[CaseResults]:
    if cases := list(finished_cases(results, model)):
        return cases
    raise InputError("no realization is finished yet")


def tabulate(
    dataset: xr.Dataset,
    cases: Sequence[CaseResults],
    analyse: Callable[[CaseResults], Mapping[str, Any]],
    axes: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """Returns a dataset of the columns that `analyse` gives for each case.

    Each column broadcasts to `axes`, which by default are (theta or w, time).

    Cases with no results are NaN, 0, False or empty text.
    """
    first = cases[0]
    sweeps = [name for name in first.parameters if name in dataset.dims]
    coords = {name: dataset[name].to_numpy() for name in sweeps}
    coords |= axes or {str(first.grid.name): first.grid.to_numpy(), "time": first.times}
    shape = [len(values) for values in coords.values()]
    columns: dict[str, np.ndarray] = {}
    for case in cases:
        where = tuple(coords[sweep].tolist().index(case.parameters[sweep]) for sweep in sweeps)
        for name, values in analyse(case).items():
            if name not in columns:
                kind = np.asarray(values).dtype
                columns[name] = (
                    np.full(shape, np.nan) if kind.kind == "f" else np.zeros(shape, kind)
                )
            columns[name][where] = values
    variables = {name: (tuple(coords), column) for name, column in columns.items()}
    return xr.Dataset(variables, coords=first.parameters | coords)


def require_trajectories(dataset: xr.Dataset, otherwise: str) -> None:
    """Raises InputError unless each realization is one run at one θ. `otherwise` says what then."""
    runs = runs_in(dataset)
    if any(run.independent_times for run in runs):
        raise InputError(
            f"the implicit method's times are independent draws, so {otherwise}; "
            "use the lanczos or the dense method"
        )
    if "w" in dataset.coords:
        raise InputError(f"with w, theta changes with time, so {otherwise}")
    along_time = (run.numbers.notnull().any(set(run.numbers.dims) & {"time"}) for run in runs)
    if np.max(sum(each.astype(int) for each in along_time)) > 1:
        raise InputError(f"this dataset joins the times of different seeds, so {otherwise}")
