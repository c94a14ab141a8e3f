"""Iterating over a dataset's cases, and collecting their analyses in a new dataset.

A case is one point of the parameter sweep. Its results lie on a grid of θ, or of w, which is the
scaled distance of θ from the threshold θ_c.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from theory.errors import Floats, InputError
from theory.model import Model, with_setup
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.joins import require_distinct_draws, runs_in, whole_rows
from theory.results.origin import Matrices, Origin, not_given, origin_of
from theory.results.shelf import Shelf, Stored, computed
from theory.results.variables import EIGENVALUES, OVERLAPS, RIGHT_OVERLAPS, SPECTRUM, is_result
from theory.setup.definition import Setup
from theory.setup.observable import Observable
from theory.setup.optimizer import GradientFlow, Optimizer
from theory.setup.shape import Shape


@dataclass(frozen=True, eq=False)
class CaseResults:
    """The finished realizations of one case.

    Each variable of `data` is over (realization, theta or w, time, any further axes). The overlaps
    end in an axis `direction`, even if the teacher has only one direction. The model, θ or the
    overlaps may be absent, and anything that needs them then raises InputError.
    """

    parameters: dict[str, Any]
    matrices: Matrices
    data: Mapping[str, Stored]
    done: NDArray[np.bool_]  # a mask of the dataset's realizations that this case includes
    grid: xr.DataArray  # the values of θ, or of w
    times: Floats
    theta: Floats  # over (grid, time)
    directions: list[int]  # the selected directions of the teacher
    entries: Mapping[str, NDArray[Any]]  # by variable, the labels of the axis after time

    @property
    def n(self) -> int:
        return int(self.parameters["n"])

    @property
    def shape(self) -> Shape:
        return self.matrices.shape

    @property
    def observed(self) -> Observable:
        return self.matrices.observed

    @property
    def model(self) -> Model:
        if self.matrices.model is None:
            raise not_given("model")
        return self.matrices.model

    @property
    def setup(self) -> Setup:
        return self.model.setup

    @property
    def optimizer(self) -> Optimizer:
        """The model's optimizer, or gradient flow if there is no model."""
        return self.setup.optimizer if self.matrices.model else GradientFlow()

    @property
    def rank(self) -> int:
        """The number of the teacher's directions."""
        return self.model.rank if self.has_theory else len(self.directions)

    @cached_property
    def has_theory(self) -> bool:
        """Whether there is a theory of the bulk to compare with, even if it is not exact here."""
        return self.matrices.model is not None and not self.matrices.is_layer

    @property
    def has_exact_theory(self) -> bool:
        """Whether the theory applies to this learner. It does not to SGD or a user-written one."""
        return self.has_theory and self.setup.has_closed_form

    @property
    def has_prediction(self) -> bool:
        """Whether the outliers can be predicted, which needs a theory and θ."""
        return self.has_theory and not np.isnan(self.theta).any()

    def require_theory(self) -> None:
        _ = self.model
        if self.matrices.is_layer:
            raise InputError("this needs a theory, and there is none for a learner's layer")

    def require_model_and_theta(self) -> None:
        lacks = {"model": self.matrices.model is None, "theta": np.isnan(self.theta).any()}
        if missing := [name for name, is_missing in lacks.items() if is_missing]:
            raise not_given(*missing)

    def require_one_direction(self, what: str) -> None:
        if self.has_theory:
            self.setup.require_one_direction(what)
        elif self.rank > 1:
            raise InputError(f"{what} assumes one direction; pick one like ds.sel(direction=0)")

    @cached_property
    def count(self) -> int:
        return int(self.done.sum())

    @property
    def indices(self) -> NDArray[Any]:
        """The selected eigenvalues' indices in the spectrum."""
        return self.entries[EIGENVALUES.name]

    @property
    def leading(self) -> int:
        """The largest k such that the top k eigenvalues are all in the selection."""
        return int((self.indices == np.arange(self.indices.size)).cumprod().sum())

    @property
    def overlaps(self) -> Stored:
        """The overlaps, or NaN if there are none."""
        if OVERLAPS.name in self.data:
            return self.data[OVERLAPS.name]
        shape = self.count, *self.theta.shape, self.indices.size, len(self.directions)
        return np.broadcast_to(np.nan, shape)

    @cached_property
    def realized(self) -> Model:
        return self.model.at_size(self.n)

    @cached_property
    def limit(self) -> Model:
        """The model at N = ∞, but with its ratios rounded to give whole counts at this case's N.

        The ratios are γ, the aspect, and the share of each block of equal input eigenvalues. A
        random input spectrum keeps its limiting distribution.
        """
        if self.model.spectrum.drawn:
            return with_setup(self.model, self.model.setup.limit_at(self.n))
        return self.realized

    @property
    def spectrum_size(self) -> int:
        """How many eigenvalues or singular values a matrix has."""
        return min(self.shape)

    @property
    def vector_length(self) -> int:
        """The number of entries in the eigenvectors or singular vectors that `overlaps` is for."""
        return self.shape.columns if self.observed.prefix else self.shape.rows

    @property
    def sides(self) -> tuple["CaseResults", ...]:
        """One `CaseResults` for each side (left, then right) whose vectors have stored overlaps.

        The left side is this object, and also covers eigenvectors. The right side is a copy in
        which `overlaps` and `model` refer to the right singular vectors.
        """
        left = (self,) if OVERLAPS.name in self.data else ()
        if RIGHT_OVERLAPS.name not in self.data or not self.observed.right_name:
            return left
        data = {**self.data, OVERLAPS.name: self.data[RIGHT_OVERLAPS.name]}
        model = self.model.right if self.matrices.model else None
        right = self.matrices._replace(observed=self.observed.right, model=model)
        return *left, replace(self, matrices=right, data=data)

    @property
    def followed(self) -> dict[str, "CaseResults"]:
        """Maps a prefix for the names of result columns to each item of `self.sides`.

        The first item's prefix is "". If no overlaps are stored, the result is {"": self}.
        """
        first, *others = self.sides or (self,)
        return {"": first} | {side.observed.prefix: side for side in others}

    def named(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the columns, with prefixed names if `self` describes right singular vectors."""
        return prefixed(self.observed.prefix, columns)

    def at_row(self, row: int) -> "CaseResults":
        """Returns the case restricted to the θ or w with index `row`."""
        one = slice(row, row + 1)
        data = {name: values[:, one] for name, values in self.data.items()}
        return replace(self, data=data, grid=self.grid[one], theta=self.theta[one])


def prefixed(prefix: str, columns: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: values for name, values in columns.items()}


def no_overlaps(side: str = "") -> InputError:
    """Returns the error for missing overlaps. `side` is "left", "right", or "" for both."""
    argument = "output_teacher" if side == "left" else "teacher"
    return InputError(
        f"this needs {side + ' ' if side else ''}overlaps, and these results have none; give "
        f"{argument} to spectra or to the learner's Layer"
    )


@dataclass(frozen=True, eq=False)
class _CaseData(Mapping[str, Stored]):
    """One case's variables, which are read on demand so that a list of all cases stays small."""

    shelves: Mapping[str, Shelf]
    place: tuple[int, ...]
    done: NDArray[np.bool_]
    width: int  # how many entries along `index` this case has; any others are NaN

    def __getitem__(self, name: str) -> Stored:
        if name == OVERLAPS.name and name not in self:
            raise no_overlaps("left" if RIGHT_OVERLAPS.name in self else "")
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
    origin = origin_of(dataset)
    layout = _Layout(dataset, origin)
    shelves, joined = layout.shelves(), origin.may_be_padded(dataset)
    # In a sliced and rejoined dataset, `done` can have extra axes and NaN. `== 1` makes NaN false.
    flags = layout.by_case(dataset["done"].variable == 1, "realization")
    thetas = layout.by_case(dataset["theta"].variable, origin.grid_name, "time")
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
        own = layout.matrices(parameters, model)
        held = index[: int((index < min(own.shape)).sum())]
        if held.size == 0 or held[0] != 0:
            raise InputError("this selection lacks index 0, the top eigenvalue")
        data = _CaseData(shelves, place, done, held.size)
        labels = entries | {EIGENVALUES.name: held}
        yield CaseResults(
            parameters, own, data, done, *axes, thetas[place], layout.directions, labels
        )


class _Layout:
    """The axes of a dataset, together with those that `sel` has dropped."""

    def __init__(self, dataset: xr.Dataset, origin: Origin) -> None:
        self._dataset, self._origin, self._names = dataset, origin, origin.parameter_names
        self._points = ("realization", origin.grid_name, "time")
        dims = dataset[EIGENVALUES.name].dims
        if extra := set(dims) - {*self._points, "index", *self._names}:
            raise InputError(
                f"this dataset has a dimension {extra.pop()}; select one of its values, or join "
                "runs of one model along realization"
            )
        self._sweeps = [str(k) for k in dict.fromkeys([*dims, *dataset.dims]) if k in self._names]
        self._varied = {*origin.sweeps, *self._sweeps}
        self.grid = xr.DataArray(self.labels(origin.grid_name), name=origin.grid_name)
        if origin.rank > 1 and "direction" not in (*dataset.coords, *dataset.dims):
            raise InputError(
                "this selection does not say which direction it holds; keep `direction`"
            )
        self.directions = self.labels("direction").tolist()

    def labels(self, axis: Any) -> NDArray[Any]:
        known = axis in self._dataset.coords or axis in self._dataset.dims
        return np.atleast_1d(self._dataset[axis].to_numpy() if known else 0)

    def cases(self) -> Iterator[tuple[tuple[int, ...], dict[str, Any]]]:
        """Yields each case's indices along the sweeps, and its parameters."""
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

    def matrices(self, parameters: dict[str, Any], given: Model | None) -> Matrices:
        """Returns a case's `Matrices`.

        A `given` model replaces the stored one, but takes the case's values of swept parameters.
        """
        stored, rank = self._origin.matrices(parameters), self._origin.rank
        if given is None:
            return stored
        if stored.model is None:
            raise not_given("model")
        if given.rank != rank:
            raise InputError(f"the results have {rank} strengths, but the model has {given.rank}")
        model = Model.from_options(given.options() | {k: parameters[k] for k in self._varied})
        return Matrices(model.setup.shape(parameters["n"]), model.setup.observed, model)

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
        """Returns a small variable as an array, with the swept axes first and `axes` next."""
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


def resolved_cases(results: ResultsOrStore, model: Model | None = None) -> list[CaseResults]:
    """Returns the cases with results. Raises InputError if a time is beyond the theory's range."""
    cases = some_cases(results, model)
    for case in cases:
        if case.has_theory:
            case.limit.setup.checked_times(case.times)
    return cases


class CaseTable:
    """Collects each case's results in named arrays (columns) over the swept axes and `axes`.

    An entry that is never written stays NaN, 0, False or "", according to its column's type.
    """

    def __init__(self, dataset: xr.Dataset, first: CaseResults, axes: Mapping[str, Any]) -> None:
        sweeps = {k: dataset[k].to_numpy() for k in first.parameters if k in dataset.dims}
        self._places = {k: {v: i for i, v in enumerate(own.tolist())} for k, own in sweeps.items()}
        self._parameters, self._coords = first.parameters, {**sweeps, **axes}
        self._columns: dict[str, np.ndarray] = {}

    def put(self, case: CaseResults, columns: Mapping[str, Any], *within: Any) -> None:
        """Writes one case's values into the columns. Optional indices `within` apply to `axes`."""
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
    """Returns a dataset of the columns that `analyse` gives for each case.

    Each column broadcasts to `axes`, which by default are (theta or w, time).
    """
    first = cases[0]
    axes = axes or {str(first.grid.name): first.grid.to_numpy(), "time": first.times}
    table = CaseTable(dataset, first, axes)
    for case in cases:
        table.put(case, analyse(case))
    return table.dataset()


def require_trajectories(dataset: xr.Dataset, otherwise: str) -> None:
    """Raises InputError unless each realization is one trajectory at a fixed θ.

    `otherwise` completes the error message, by saying what cannot be done.
    """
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
