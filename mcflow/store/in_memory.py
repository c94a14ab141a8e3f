"""Results with no store."""

import math
from typing import Any

import numpy as np
import xarray as xr

from mcflow.store.provenance import new_description
from theory.errors import Floats
from theory.results.arrays import Region
from theory.results.case import Case
from theory.results.dataset import build_dataset, padded_shapes
from theory.results.description import report_failures
from theory.results.group import Flags
from theory.results.study import Study
from theory.results.variables import Values


def bytes_in_memory(study: Study) -> int:
    return 8 * len(study.cases) * sum(map(math.prod, padded_shapes(study).values()))


class InMemory:
    def __init__(self, study: Study) -> None:
        self._study, self._description = study, new_description(study)
        shapes, count = padded_shapes(study), len(study.cases)
        self._values = {name: np.full((count, *shape), np.nan) for name, shape in shapes.items()}
        self._flags = np.zeros((count, max(case.realizations for case in study.cases)), bool)

    def done(self, number: int) -> Flags:
        return self._flags[number, : self._study.cases[number].realizations]

    def missing(self, number: int) -> list[tuple[Case, Flags]]:
        return [(self._study.cases[number], ~self.done(number) & (not self.failure(number)))]

    def read(self, number: int, name: str, region: Region) -> Floats:
        return self._values[name][number][region]

    def write(self, number: int, case: Case, rows: range, values: Values) -> None:
        where = slice(rows.start, rows.stop)
        for name, block in values.items():
            self._values[name][number][where, *map(slice, block.shape[1:])] = block
        self._flags[number, where] = True

    def record(self, environments: list[dict[str, str]]) -> None:
        known = self._description["environments"]
        known += [each for each in environments if each not in known]

    def mark_enough(self, counts: dict[int, int]) -> None:
        """`done` tells all there is to tell."""

    def mark_failed(self, number: int, reason: str) -> None:
        self._description["failed"][self._name(number)] = {"reason": reason}
        self._flags[number] = False
        for values in self._values.values():
            values[number] = np.nan

    def failure(self, number: int) -> str | None:
        return self._description["failed"].get(self._name(number), {}).get("reason")

    def _name(self, number: int) -> str:
        return self._study.name_of(self._study.cases[number])

    def dataset(self) -> xr.Dataset:
        report_failures(self._description)
        study = self._study
        arrays: dict[str, Any] = self._values | {"done": self._flags}
        theta = np.array([case.theta for case in study.cases]) if study.w else None
        return build_dataset(study, self._description, arrays, theta)
