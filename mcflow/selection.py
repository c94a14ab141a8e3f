"""Selects stored results by the coordinate values that a user types, such as θ or times.

It also prints those values with enough digits that typing them back selects the same ones.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mcflow.options import parse_options
from mcflow.study.table import STUDY_OPTIONS
from theory import InputError, Model
from theory.results.addresses import Address
from theory.results.study import SWEEPABLE, Study, as_list

if TYPE_CHECKING:
    from theory.results.origin import Origin

# Maps each option that can select results to the name of its coordinate in the dataset.
COORDINATES = {name: name for name in (*SWEEPABLE, "theta", "w")} | {"times": "time"}

_FEWEST_DIGITS, _ALL_DIGITS = 5, 17


def _written(value: float, digits: int) -> str:
    """Formats a value to `digits` significant digits, but a whole number in full."""
    return f"{value:.0f}" if abs(value) < 1e16 and value % 1 == 0 else f"{value:.{digits}g}"


class StoredValues:
    """One coordinate's values. A user may type a value exactly or rounded, if unambiguous."""

    def __init__(self, values: Iterable[float]) -> None:
        self.values = set(values)

    @cached_property
    def _by_rounding(self) -> dict[float, float | None]:
        found: dict[float, float | None] = {}
        for value in self.values:
            for digits in range(_FEWEST_DIGITS, _ALL_DIGITS):
                if (rounded := float(_written(value, digits))) == value:
                    break
                found[rounded] = value if found.get(rounded, value) == value else None
        return found

    def find(self, typed: float) -> float | None:
        return typed if typed in self.values else self._by_rounding.get(typed)

    def label(self, value: float, digits: int = _FEWEST_DIGITS) -> str:
        """Returns `value` as text, with at least `digits` digits and enough to identify it."""
        texts = (_written(value, count) for count in range(digits, _ALL_DIGITS + 1))
        return next(text for text in texts if self.find(float(text)) == value)

    def around(self, typed: float) -> list[float]:
        """Returns up to two stored values on each side of `typed`."""
        ordered = sorted(self.values)
        place = int(np.searchsorted(ordered, typed))
        return ordered[max(place - 2, 0) : place + 2]


class Labels:
    """Prints a study's coordinate values, and finds the stored value that a typed one means."""

    def __init__(self, study: "Study | Origin") -> None:
        self.time_noun = "time" if study.options.get("step_size") is None else "step"
        self.stored = {
            coordinate: StoredValues(as_list(study.options[option]))
            for option, coordinate in COORDINATES.items()
            if study.options.get(option) is not None
        }

    def of(self, coordinate: str, value: float) -> str:
        return self.stored[coordinate].label(value, _FEWEST_DIGITS if coordinate == "time" else 12)

    def describe(self, point: Mapping[str, float]) -> str:
        """Returns text like "n = 200, theta = 6". NaN values are left out."""
        known = {name: value for name, value in point.items() if not np.isnan(value)}
        return ", ".join(f"{name} = {self.of(name, value)}" for name, value in known.items())

    def find(self, option: str, typed: float) -> float:
        coordinate = COORDINATES[option]
        if coordinate not in self.stored:
            raise InputError(f"this study has no values of {coordinate} to select from")
        stored = self.stored[coordinate]
        if (value := stored.find(typed)) is None:
            nearest = ", ".join(self.of(coordinate, near) for near in stored.around(typed))
            asked = repr(typed).removesuffix(".0")
            raise InputError(f"{coordinate} {asked} is not in the store; nearest to it: {nearest}")
        return value


@dataclass(frozen=True)
class Selection:
    # `everything` holds the selected results, including θ, times and measures still being added.
    everything: Any
    # `origin` and `labels` describe the whole store, so a value prints alike in every selection.
    origin: "Origin"
    labels: Labels

    @cached_property
    def study(self) -> Study:
        """The study that made the store. Raises InputError if the stored weights have no model."""
        from theory.results.origin import study_in

        return study_in(self.everything)

    @cached_property
    def dataset(self) -> Any:
        """The selected results, without any θ, times or measures that are still being added."""
        from theory.results.dataset import as_dataset

        return as_dataset(self.everything)

    @cached_property
    def model(self) -> Model:
        """The first case's model. Use it only for properties that all the cases share."""
        return self.model_at({name: values[0] for name, values in self.study.sweeps.items()})

    def model_at(self, parameters: Mapping[str, Any]) -> Model:
        return Model.from_options({**self.study.options, **parameters})


def select(store: Address, given: Mapping[str, Any]) -> Selection:
    """Returns the store's results at the `given` values, whose keys are those of `COORDINATES`."""
    wanted = parse_options(STUDY_OPTIONS, given)

    from theory.results.dataset import load
    from theory.results.origin import origin_of

    dataset = load(store)
    labels = Labels(origin := origin_of(dataset))
    for option, typed in wanted.items():
        values = list(dict.fromkeys(labels.find(option, each) for each in as_list(typed)))
        if COORDINATES[option] in dataset.dims:
            if not np.isin(values, dataset[COORDINATES[option]]).all():
                raise InputError(f"some of those values of {option} were not saved with {store}")
            dataset = dataset.sel({COORDINATES[option]: values})
    return Selection(dataset, origin, labels)
