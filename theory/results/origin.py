"""Where a dataset's weights came from: a known model, or a user's own matrices with no model."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from theory.errors import InputError
from theory.model import Model
from theory.results.case import LEARNER
from theory.results.joins import is_joined, require_marks, require_one_model
from theory.results.study import Study
from theory.setup.observable import Observable, observable_named
from theory.setup.shape import Shape

ROWS = "n_rows"  # with `n`, this coordinate gives the shape of weights that have no model


def not_given(*arguments: str) -> InputError:
    """Returns the error that says `mcflow.spectra` was called without these needed arguments."""
    return InputError(f"this needs the weights' {' and '.join(arguments)}; give that to spectra")


def study_in(dataset: xr.Dataset) -> Study:
    """Returns the dataset's study. Raises InputError if its weights have no model."""
    if "study" not in dataset.attrs:
        raise not_given("model")
    return Study.from_json(json.loads(dataset.attrs["study"]))


class Matrices(NamedTuple):
    """What is known of the weights of one case."""

    shape: Shape
    observed: Observable
    model: Model | None
    # True if the weights are a `Layer` that a user-written learner yields, and not the model's own.
    is_layer: bool = False


class Origin(ABC):
    """What all cases of a dataset share. The attributes are as in `Study`."""

    options: Mapping[str, Any]
    sweeps: Mapping[str, tuple[float, ...]]
    parameter_names: list[str]
    grid_name: str
    rank: int  # the number of the teacher's directions

    @abstractmethod
    def matrices(self, parameters: Mapping[str, Any]) -> Matrices:
        """Returns a case's `Matrices`. An omitted swept parameter takes its first value."""

    @abstractmethod
    def require_alone(self, dataset: xr.Dataset) -> None:
        """Raises InputError if the dataset is an xarray join of results with different origins."""

    @abstractmethod
    def may_be_padded(self, dataset: xr.Dataset) -> bool:
        """Returns whether an xarray join may have added NaN at points that are marked as done."""


class Modelled(Origin):
    def __init__(self, study: Study) -> None:
        self._study, self.options, self.sweeps = study, study.options, study.sweeps
        self.parameter_names, self.grid_name = study.parameter_names, study.grid_name
        layer_sides = study.lengths.get(LEARNER, {}).get("sides")
        self.rank = max(1, *layer_sides) if layer_sides else len(study.model.get("strengths", [1]))

    def matrices(self, parameters: Mapping[str, Any]) -> Matrices:
        own: dict[str, Any] = {name: values[0] for name, values in self.sweeps.items()}
        own |= parameters
        n = own.pop("n", self._study.n)
        (case,) = replace(self._study, n=n, model={**self._study.model, **own}).cases
        return Matrices(case.shape, case.setup.observed, case.model, bool(case.layer))

    def require_alone(self, dataset: xr.Dataset) -> None:
        if ROWS in dataset.coords:
            raise InputError("this dataset joins results with a model and results without one")
        require_one_model(dataset, self._study)

    def may_be_padded(self, dataset: xr.Dataset) -> bool:
        return is_joined(dataset, self._study)


class Unmodelled(Origin):
    """Weights that `mcflow.spectra` was given without a model. They are one case."""

    def __init__(self, dataset: xr.Dataset) -> None:
        if any(name not in dataset.coords or dataset[name].dims for name in (ROWS, "n")):
            raise InputError(
                f"this dataset has no single shape in its coordinates {ROWS} and n; analyse the "
                "weights of each shape by themselves"
            )
        shape = Shape(dataset[ROWS].item(), dataset["n"].item())
        self._matrices = Matrices(shape, observable_named(dataset.attrs["observable"]), None)
        thetas, times = (np.ravel(dataset[name]).tolist() for name in ("theta", "time"))
        known = [theta for theta in thetas if not np.isnan(theta)]
        self.options = {"n": shape.columns, "theta": known or None, "times": times}
        self.sweeps, self.parameter_names, self.grid_name = {}, ["n"], "theta"
        self.rank = dataset.sizes.get("direction", 1)

    def matrices(self, parameters: Mapping[str, Any]) -> Matrices:
        return self._matrices

    def require_alone(self, dataset: xr.Dataset) -> None:
        require_marks(dataset, [])

    def may_be_padded(self, dataset: xr.Dataset) -> bool:
        return True


def origin_of(dataset: xr.Dataset) -> Origin:
    """Returns the dataset's origin. Raises InputError if it holds no results of mcflow."""
    if "study" in dataset.attrs:
        return Modelled(study_in(dataset))
    if "observable" in dataset.attrs:
        return Unmodelled(dataset)
    raise InputError(
        "this dataset has no study attribute; pass what simulate, spectra or load returns"
    )
