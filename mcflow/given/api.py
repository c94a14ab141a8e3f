"""`spectra`, which runs the solvers and measures on a user's own matrices and returns a dataset."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from mcflow import blas
from mcflow.batching import fitting, slices, team_of
from mcflow.execution.resources import split_resources
from mcflow.given.measuring import AsGiven, CheckedBlind, ModelInputs
from mcflow.given.reading import Checkpoints, Sides, teacher_sides
from mcflow.kernels.layout import WIDE
from mcflow.measures.base import Batch, Measure, eigenpairs
from mcflow.measures.users_function import UsersFunction
from mcflow.options import parse_options
from mcflow.solvers.choice import for_eigenvalues, for_singular_values
from mcflow.solvers.dense import reduced_at_once
from mcflow.solvers.queue import solve
from mcflow.study.building import new_study
from mcflow.study.measures import names_and_functions
from mcflow.study.table import STUDY_OPTIONS
from mcflow.weights.forms import Whole
from theory import InputError, Model
from theory.errors import Floats, MeasureError
from theory.model.own_weights import rotation_to_modes
from theory.results.case import Case
from theory.results.dataset import GIVEN
from theory.results.marks import model_marks
from theory.results.origin import ROWS
from theory.results.variables import OVERLAPS, Values
from theory.setup.observable import observable_named


def spectra(
    weights: Any,
    *,
    times: ArrayLike | None = None,
    teacher: ArrayLike | None = None,
    output_teacher: ArrayLike | None = None,
    model: Model | None = None,
    theta: float | None = None,
    basis: str | None = None,
    keep: int | str | None = None,
    observable: str | None = None,
    measure: str | Sequence[str | Callable[..., Any]] | None = None,
    workers: int | None = None,
) -> xr.Dataset:
    """Return the eigenvalues of A + Aᵀ for your own matrices A, and their overlaps with a teacher.

    Args:
        weights: One matrix, a stack over time, or a dict from time to matrix. For several
            realizations, give a list of such stacks or dicts. NumPy must be able to read each
            array, or it must be a CPU tensor. Reshape a convolution kernel to a matrix first.
        times: The times of a stack, in any order. Without a model they default to 0, 1, 2, ….
            A 4-D array needs them, and its axes are (realization, time, row, column).
        teacher: A vector, or a matrix with a column per direction. You may also give one for each
            realization. Each vector is scaled to length 1. For K × N weights, a vector of N entries
            is the input (right) direction, and a vector of K entries is the output (left) one.
        output_teacher: The output direction, in the same forms as `teacher`. If it is given,
            `teacher` is always the input direction.
        model: The `theory.Model` of how the weights were trained.
        theta: The strength of the unit-length teacher. With both `theta` and `model`, `compare`
            accepts the result, and the plots draw the predicted outliers.
        basis: "modes" or "features", as in `theory.blind_estimate`. Only the measure "blind"
            needs it.
        keep: How many leading eigenpairs to find. All by default.
        observable: "symmetric", or "singular" for the singular values and vectors of A. The
            default is `model.observable`. Without a model, it is "symmetric" if A is square.
        measure: What else to compute: "blind", or your functions of a `mcflow.Snapshot`. A snapshot
            is in the weights' own basis.
        workers: How many threads to use, by default all usable cores. It never changes the result.

    Returns:
        `eigenvalues`, and with a teacher `overlaps`, over (realization, theta, time, index), with
        rising times and the largest value first. Several directions add a dimension to `overlaps`.
        For singular values, `overlaps` is for the left vectors and `right_overlaps` for the right.

    >>> ds = spectra([[1, 0], [0, 3]], teacher=[0, 2])
    >>> ds.eigenvalues.squeeze().values.round(9), ds.overlaps.squeeze().values.round(9)
    (array([6., 2.]), array([1., 0.]))
    """
    asked = {"theta": theta, "keep": keep, "observable": observable, "measure": measure}
    options, resources = split_resources({**asked, "workers": workers})
    options, given = parse_options(STUDY_OPTIONS, options), Checkpoints(weights, times)
    request = _request(given, teacher_sides(teacher, output_teacher, given), model, basis, options)
    described, batches = request.description(), request.batches()
    threads = min(resources.cores(), len(batches)) if len(batches) > 1 else 1
    arrays: dict[str, Floats] = {}
    with blas.one_thread(), team_of(threads) as team:
        solved = team.map(request.solve, *zip(*batches, strict=True))
        for (rows, columns), values in zip(batches, solved, strict=True):
            for name, block in values.items():
                if name not in arrays:
                    arrays[name] = np.empty((given.count, 1, len(given.times), *block.shape[3:]))
                if block.shape[3:] != arrays[name].shape[3:]:
                    raise MeasureError(f"the measure {name} returned results of different lengths")
                arrays[name][rows, :, columns] = block
    if request.misfits:
        first = min(request.misfits)
        warnings.warn(
            f"{len(request.misfits)} of the matrices do not fit the model, and have no blind "
            f"estimate. In {given.name(*first)}, {request.misfits[first]}; check the model's noise "
            "and init_scale, the times and the basis",
            stacklevel=2,
        )
    return _dataset(request, arrays, *described)


def _request(
    given: Checkpoints,
    teacher: Sides,
    model: Model | None,
    basis: str | None,
    options: dict[str, Any],
) -> _Request:
    """Returns the request with its defaults filled in. Refuses inconsistent arguments."""
    (rows, columns), shape = given.shape, "{} × {}".format(*given.shape)
    observable = options.get("observable", "symmetric" if rows == columns else "singular")
    if model is not None:
        _require_fit(model, given, teacher)
        observable = options.get("observable", model.observable)
        model = replace(model, observable=observable)
    elif basis is not None:
        raise InputError("basis says how the weights lie to a model's inputs, so it needs a model")
    if observable == "symmetric" and rows != columns:
        raise InputError(f"A + A^T needs square matrices, but these are {shape}; use singular")
    keep = min(given.shape) if options.get("keep", "all") == "all" else options["keep"]
    if keep > min(given.shape):
        raise InputError(f"keep is {keep}, but a {shape} matrix has only {min(given.shape)} values")
    theta, *others = options.get("theta", (np.nan,))
    if others:
        raise InputError("theta must be one number, the strength that these weights learned from")
    names, functions = names_and_functions(options.get("measure", ()), {})
    if "losses" in names:
        raise InputError("the losses need the samples that were drawn, which weights do not hold")
    if "blind" in names and (model is None or basis is None):
        raise InputError("the measure blind needs a model, and a basis: modes or features")
    modes = rotation_to_modes(model.setup, basis) if model and basis is not None else None
    return _Request(given, teacher, model, theta, observable, keep, names, functions, modes)


def _require_fit(model: Model, given: Checkpoints, teacher: Sides) -> None:
    if not isinstance(model, Model):
        raise InputError(f"model is {model!r}, but must be a theory.Model")
    model.setup.checked_shape(given.shape)
    if not given.timed:
        raise InputError("a model needs the weights' times; give times, or a dict from time")
    if (count := max(side.shape[1] for side in teacher)) not in (0, model.rank):
        raise InputError(f"the teacher has {count} directions, but the model's has {model.rank}")
    model.setup.layout(given.shape[1])
    model.setup.optimizer.checked_times(given.times)


@dataclass(frozen=True)
class _Request:
    given: Checkpoints
    teacher: Sides
    model: Model | None
    theta: float
    observable: str
    keep: int
    measures: tuple[str, ...]
    functions: dict[str, Callable[..., Any]]
    modes: Floats | None
    misfits: dict[tuple[int, int], str] = field(default_factory=dict)

    def batches(self) -> list[tuple[slice, slice]]:
        """Returns each batch's slices of realizations and times, which do not vary with workers."""
        given, each = self.given, 8 * self.given.shape[0] * self.given.shape[1]
        # A batch of large matrices may exceed BATCH_BYTES, to fill the solver's SIMD lanes.
        most = fitting(each) // WIDE * WIDE or min(fitting(each / WIDE), WIDE)
        most = min(most, reduced_at_once(min(given.shape), bool(self.measures)))
        step = min(most, len(given.times))
        return [*product(slices(given.count, most // step), slices(len(given.times), step))]

    def solve(self, rows: slice, columns: slice) -> Values:
        """Returns the variables of one batch, each over (realization, θ, time, ...)."""
        (n, width), times = self.given.shape, np.array(self.given.times[columns])
        matrices, measures = self.given.read(rows, columns), self._measures()
        left, right = self.teacher.of(rows, times.size)
        # With no teacher, pass a constant vector. The solver needs one to fix eigenvectors' signs.
        weights = Whole(matrices, left if left.size else np.full((1, 1, n), n**-0.5), right)
        for bad in np.flatnonzero(~np.isfinite(weights.noise))[:1]:
            row, column = divmod(int(bad), times.size)
            name = self.given.name(rows.start + row, columns.start + column)
            raise InputError(f"{name} holds NaN or inf")
        is_symmetric = observable_named(self.observable).is_signed
        solver_for = for_eigenvalues if is_symmetric else for_singular_values
        found = solve(solver_for(weights.shape, self.keep, bool(measures)), weights)
        if measures:
            weights = AsGiven(matrices, left, right)
        inputs = ModelInputs(range(rows.start, rows.stop), self.model, width)
        theta = np.full((1, times.size), self.theta)
        batch = Batch(rows, columns, inputs, times, theta, weights)
        values = eigenpairs(batch, found)
        if not left.size:
            del values[OVERLAPS.name]
        for measure in measures:
            values |= measure.stored(measure.of_spectra(batch, found))
        return values

    def _measures(self) -> list[Measure]:
        if not self.measures:
            return []
        given, model = self.given, self.model or Model()  # this placeholder never reaches a user
        sizes = self.keep, given.count, np.array(given.times), (self.theta,)
        case = Case({"n": given.shape[1]}, model, 0, *sizes)
        case = replace(case, measures=tuple(self.measures), functions=self.functions)
        own: list[Measure] = [UsersFunction(name, case) for name in self.functions]
        if "blind" in self.measures:
            own.append(CheckedBlind(case, self.modes, self.misfits))
        return own

    def description(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the dataset's coordinates and attributes. They record the model for analyses."""
        rows, n = self.given.shape
        attrs = {GIVEN: 1, "observable": self.observable, "seed": "0", "independent_times": 0}
        if self.model is None:
            return {"n": n, ROWS: rows}, attrs
        sizes = {"n": n, "realizations": self.given.count, "keep": self.keep}
        points = {"times": self.given.times, "seed": 0, "method": "dense"}
        study = new_study(self.model.options() | sizes | points)
        theta = None if np.isnan(self.theta) else (self.theta,)
        attrs["study"] = json.dumps(replace(study, theta=theta).to_json())
        return study.cases[0].parameters | dict.fromkeys(model_marks(study), 1), attrs


def _dataset(
    request: _Request, arrays: dict[str, Floats], coords: dict[str, Any], attrs: dict[str, Any]
) -> xr.Dataset:
    variables: dict[str, Any] = {"done": ("realization", np.ones(request.given.count, bool))}
    for name, array in arrays.items():
        own = (f"{name}_index",) if name in request.functions else OVERLAPS.axes
        axes = ("realization", "theta", "time", *own)[: array.ndim]
        variables[name] = axes, array
        coords = coords | dict(zip(axes, map(np.arange, array.shape), strict=True))
    coords |= {"theta": np.array([request.theta]), "time": np.array(request.given.times)}
    return xr.Dataset(variables, coords=coords, attrs=attrs)
