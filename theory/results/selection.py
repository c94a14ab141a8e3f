"""Going through the cases of a dataset, and putting what is found for each back into one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from theory.errors import Floats, InputError
from theory.model import Model, with_setup
from theory.results.dataset import ResultsOrStore, as_dataset, study_in
from theory.results.joins import is_joined, require_distinct_draws, runs_in, whole_rows
from theory.results.shelf import Shelf, Stored, computed
from theory.results.study import Study
from theory.results.variables import EIGENVALUES, OVERLAPS, RIGHT_OVERLAPS, SPECTRUM, is_result
from theory.setup.definition import Setup


@dataclass(frozen=True, eq=False)
class CaseResults:
    """The finished realizations of one case.

    Each variable of `data` is over (realization, theta or w, time, its own axes). The overlaps end
    in an axis `direction`, even if the teacher has only one.
    """

    parameters: dict[str, Any]
    model: Model
    data: Mapping[str, Stored]
    done: NDArray[np.bool_]  # which of the dataset's realizations these are
    grid: xr.DataArray  # the values of θ, or of w
    times: Floats
    theta: Floats  # over (grid, time)
    directions: list[int]  # the numbers of those that the selection holds
    entries: Mapping[str, NDArray[Any]]  # the labels along the first own axis of each variable

    @property
    def n(self) -> int:
        return int(self.parameters["n"])

    @property
    def setup(self) -> Setup:
        return self.model.setup

    @cached_property
    def count(self) -> int:
        """The number of finished realizations."""
        return int(self.done.sum())

    @property
    def indices(self) -> NDArray[Any]:
        """The places in the spectrum of the eigenvalues that the selection holds."""
        return self.entries[EIGENVALUES.name]

    @cached_property
    def realized(self) -> Model:
        return self.model.at_size(self.n)

    @cached_property
    def limit(self) -> Model:
        """The model at N = ∞. It has the realized blocks, or the law of a drawn spectrum."""
        if self.model.spectrum.drawn:
            return with_setup(self.model, self.model.setup.limit_at(self.n))
        return self.realized

    @property
    def spectrum_size(self) -> int:
        """How many eigenvalues or singular values a matrix has."""
        return self.model.setup.spectrum_size(self.n)

    @property
    def sides(self) -> tuple["CaseResults", ...]:
        """This case, and then one with any right overlaps and their theory in place of the left."""
        if RIGHT_OVERLAPS.name not in self.data or not self.model.setup.observed.right_name:
            return (self,)
        data = {**self.data, OVERLAPS.name: self.data[RIGHT_OVERLAPS.name]}
        return self, replace(self, model=self.model.right, data=data)

    def named(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """Returns columns that depend on the overlaps, under this side's names for them."""
        return {self.model.setup.observed.prefix + name: values for name, values in columns.items()}

    def at_row(self, row: int) -> "CaseResults":
        """Returns the case with only one value of its grid."""
        one = slice(row, row + 1)
        data = {name: values[:, one] for name, values in self.data.items()}
        return replace(self, data=data, grid=self.grid[one], theta=self.theta[one])


@dataclass(frozen=True, eq=False)
class _CaseData(Mapping[str, Stored]):
    """One case's variables. It holds no values, so that a list of all cases stays small."""

    shelves: Mapping[str, Shelf]
    place: tuple[int, ...]
    done: NDArray[np.bool_]
    width: int  # beyond it, the spectrum is padding

    def __getitem__(self, name: str) -> Stored:
        shelf, count = self.shelves[name], np.count_nonzero(self.done)
        rows = slice(count) if self.done[:count].all() else np.flatnonzero(self.done)
        rest = (slice(self.width if axis == "index" else None) for axis in shelf.axes[1:])
        return shelf[self.place][rows, *rest]

    def __contains__(self, name: object) -> bool:
        return name in self.shelves

    def __iter__(self) -> Iterator[str]:
        return iter(self.shelves)

    def __len__(self) -> int:
        return len(self.shelves)


def finished_cases(results: ResultsOrStore, model: Model | None = None) -> Iterator[CaseResults]:
    """Yields the cases with any finished realization, in the order of the dataset's dimensions.

    Selections made with `sel` are respected.
    """
    dataset = as_dataset(results)
    study = study_in(dataset)
    layout = _Layout(dataset, study)
    shelves, joined = layout.shelves(), is_joined(dataset, study)
    # Joining a dataset's own slices can spread `done` over more dimensions, and pad it with NaN.
    flags = layout.by_case(dataset["done"].variable == 1, "realization")
    thetas = layout.by_case(dataset["theta"].variable, study.grid_name, "time")
    numbers = [
        (run.seed, layout.by_case(run.numbers.variable, "realization"))
        for run in runs_in(dataset)
        if "realization" in run.numbers.dims
    ]
    entries = {k: layout.labels(v.axes[3]) for k, v in shelves.items() if len(v.axes) > 3}
    index, axes = entries[EIGENVALUES.name], (layout.grid, layout.labels("time"))
    for place, parameters in layout.cases():
        if joined:
            done = whole_rows(computed(shelves[EIGENVALUES.name][place][..., 0]))
        else:
            done = flags[place].all(axis=tuple(range(1, flags[place].ndim)))
        if not done.any():
            continue
        for seed, of_seed in numbers:
            require_distinct_draws(of_seed[place][done], seed)
        own, n = layout.model(parameters, model), parameters["n"]
        held = index[: int((index < own.setup.spectrum_size(n)).sum())]
        if held.size == 0 or held[0] != 0:
            raise InputError("this selection lacks index 0, the top eigenvalue")
        data = _CaseData(shelves, place, done, held.size)
        labels = entries | {EIGENVALUES.name: held}
        yield CaseResults(
            parameters, own, data, done, *axes, thetas[place], layout.directions, labels
        )


class _Layout:
    """The axes of a dataset, together with those that `sel` has dropped."""

    def __init__(self, dataset: xr.Dataset, study: Study) -> None:
        self._dataset, self._study, self._names = dataset, study, study.parameter_names
        self._points = ("realization", study.grid_name, "time")
        dims = dataset[EIGENVALUES.name].dims
        if extra := set(dims) - {*self._points, "index", *self._names}:
            raise InputError(
                f"this dataset has a dimension {extra.pop()}; select one of its values, or join "
                "runs of one model along realization"
            )
        self._sweeps = [str(k) for k in dict.fromkeys([*dims, *dataset.dims]) if k in self._names]
        self._varied = {*study.sweeps, *self._sweeps}
        self.grid = xr.DataArray(self.labels(study.grid_name), name=study.grid_name)
        self._rank = len(study.options.get("strengths", [1]))
        if self._rank > 1 and "direction" not in (*dataset.coords, *dataset.dims):
            raise InputError(
                "this selection does not say which direction it holds; keep `direction`"
            )
        self.directions = self.labels("direction").tolist()

    def labels(self, axis: Any) -> NDArray[Any]:
        known = axis in self._dataset.coords or axis in self._dataset.dims
        return np.atleast_1d(self._dataset[axis].to_numpy() if known else 0)

    def cases(self) -> Iterator[tuple[tuple[int, ...], dict[str, Any]]]:
        """Yields each case's place along the sweeps, and its parameters."""
        values = {name: self.labels(name).tolist() for name in self._names}
        for name in self._sweeps:
            if len(set(values[name])) < len(values[name]):
                raise InputError(
                    f"this dataset has a value of {name} twice; join runs of one model along "
                    "realization"
                )
        for place in np.ndindex(*(len(values[name]) for name in self._sweeps)):
            at = dict(zip(self._sweeps, place, strict=True))
            yield place, {name: own[at.get(name, 0)] for name, own in values.items()}

    def model(self, parameters: dict[str, Any], given: Model | None) -> Model:
        """Returns a case's stored model, or the `given` one with the case's swept parameters."""
        if given is None:
            return Model.from_options(self._study.options | parameters)
        if given.rank != self._rank:
            raise InputError(
                f"the results have {self._rank} strengths, but the model has {given.rank}"
            )
        return Model.from_options(given.options() | {k: parameters[k] for k in self._varied})

    def shelves(self) -> dict[str, Shelf]:
        """Returns the variables that have a value for each realization, θ and time."""
        own = {variable.name: variable.axes for variable in SPECTRUM}
        needed = set(self._points) & set(self._dataset.dims)
        return {
            name: Shelf(
                self._over(v.variable, *self._points, *own.get(name, ())), len(self._sweeps)
            )
            for name, v in ((str(name), v) for name, v in self._dataset.data_vars.items())
            if is_result(name) and (name in own or needed <= set(v.dims))
        }

    def by_case(self, variable: xr.Variable, *axes: str) -> NDArray[Any]:
        """Returns a small variable's values, over the sweeps, `axes` and any others that it has."""
        return computed(self._over(variable, *axes))

    def _over(self, variable: xr.Variable, *axes: str) -> xr.Variable:
        sizes: dict[Any, int] = {k: self._dataset.sizes.get(k, 1) for k in (*self._sweeps, *axes)}
        sizes |= variable.sizes
        return (
            variable.transpose(*sizes) if len(sizes) == variable.ndim else variable.set_dims(sizes)
        )


def some_cases(results: ResultsOrStore, model: Model | None = None) -> list[CaseResults]:
    if cases := list(finished_cases(results, model)):
        return cases
    raise InputError("no realization is finished yet")


class CaseTable:
    """Columns over the sweeps and `axes`, which are filled case by case.

    What is never filled is NaN, 0, False or empty text.
    """

    def __init__(self, dataset: xr.Dataset, first: CaseResults, axes: Mapping[str, Any]) -> None:
        sweeps = {k: dataset[k].to_numpy() for k in first.parameters if k in dataset.dims}
        self._places = {k: {v: i for i, v in enumerate(own.tolist())} for k, own in sweeps.items()}
        self._parameters, self._coords = first.parameters, {**sweeps, **axes}
        self._columns: dict[str, np.ndarray] = {}

    def put(self, case: CaseResults, columns: Mapping[str, Any], *within: Any) -> None:
        """Fills a case, or the part of its axes that the indices `within` pick."""
        where = tuple(places[case.parameters[name]] for name, places in self._places.items())
        for name, values in columns.items():
            if name not in self._columns:
                kind, shape = np.asarray(values).dtype, [*map(len, self._coords.values())]
                blank = np.full(shape, np.nan) if kind.kind == "f" else np.zeros(shape, kind)
                self._columns[name] = blank
            cell: Any = (*where, ...)
            self._columns[name][cell][within] = values

    def dataset(self) -> xr.Dataset:
        variables = {name: (tuple(self._coords), column) for name, column in self._columns.items()}
        return xr.Dataset(variables, coords=self._parameters | self._coords)


def tabulate(
    dataset: xr.Dataset,
    cases: Sequence[CaseResults],
    analyse: Callable[[CaseResults], Mapping[str, Any]],
    axes: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """Returns a `CaseTable`'s dataset of the columns that `analyse` gives for each case.

    Each column broadcasts to `axes`, which by default are (theta or w, time).
    """
    first = cases[0]
    axes = axes or {str(first.grid.name): first.grid.to_numpy(), "time": first.times}
    table = CaseTable(dataset, first, axes)
    for case in cases:
        table.put(case, analyse(case))
    return table.dataset()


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
