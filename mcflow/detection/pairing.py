"""Matches the rows and columns of the targets to those of the inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from theory import InputError
from theory.errors import Floats
from theory.setup.spectra.measured import checked_numbers
from theory.setup.spectra.missing import without_missing_rows
from theory.setup.spectra.tables import (
    as_array,
    as_name,
    labels_of,
    matching_order,
    names_of,
    only_numbered,
    require_rows_in_step,
)


def complete_pairs(inputs: Any, targets: Any, missing: Any) -> tuple[Any, Any]:
    """Returns both tables without the rows that have a missing cell in either."""
    if as_array("targets", targets).ndim == 1:  # make a single target a table of one column
        targets = (
            targets.to_frame() if isinstance(targets, pd.Series) else np.ma.array(targets)[:, None]
        )
    tables = {"inputs": inputs, "targets": _with_axes_of(inputs, targets)}
    x, y = (as_array(name, table).shape for name, table in tables.items())
    if len(x) == len(y) == 2:
        require_same_samples(x, y)
        _require_same_rows(*tables.values())
    inputs, targets = without_missing_rows(tables, missing)
    return inputs, targets


class Paired(NamedTuple):
    inputs: Floats
    targets: Floats  # if the observable is symmetric, its columns are in the features' order
    observable: str
    # The column labels by dimension. "target" is a key only if the observable is "singular".
    names: dict[str, list[Any]]


def paired(inputs: Any, targets: Any, observable: str | None = None) -> Paired:
    """Returns both tables as arrays, with the observable and the column labels.

    By default the observable is "symmetric" if the tables have the same columns, else "singular".
    """
    targets = _with_axes_of(inputs, targets)
    x, y = checked_numbers("inputs", inputs, 2)[0], checked_numbers("targets", targets, 2)[0]
    require_same_samples(x.shape, y.shape)
    if x.shape[1] < 2:
        raise InputError("there is one feature, but a direction takes at least 2")
    _require_same_rows(inputs, targets)
    features, own = (labels_of(table, 1) for table in (inputs, targets))
    if observable == "singular" or (observable is None and _columns_differ(inputs, targets)):
        names = {"feature": _labels(x, features), "target": _labels(y, own)}
        return Paired(x, y, "singular", names)
    if x.shape != y.shape:
        raise InputError(
            f"the symmetric observable needs a target for each of the {x.shape[1]} features, but "
            f"there are {y.shape[1]}; use singular"
        )
    y = y[:, matching_order(names_of(inputs, 1), names_of(targets, 1), "feature", "target")]
    return Paired(x, np.ascontiguousarray(y), "symmetric", {"feature": _labels(x, features, own)})


def _columns_differ(inputs: Any, targets: Any) -> bool:
    """Returns whether the two tables' columns differ in number or in names, ignoring order."""
    ours, theirs = names_of(inputs, 1), names_of(targets, 1)
    if ours is None or theirs is None or only_numbered(ours) != only_numbered(theirs):
        return np.shape(inputs) != np.shape(targets)
    return sorted(ours) != sorted(theirs)


def _labels(table: Floats, *labels: Any) -> list[Any]:
    return list(next((each for each in labels if each is not None), range(table.shape[1])))


def require_same_samples(inputs: Sequence[int], targets: Sequence[int], advice: str = "") -> None:
    if inputs[0] != targets[0]:
        raise InputError(
            "the inputs have {} samples of {} features, but the targets have {} of {}; there must "
            "be targets for each sample{}".format(*inputs, *targets, advice)
        )


def _with_axes_of(inputs: Any, targets: Any) -> Any:
    """Returns the targets, transposed if the names of their dimensions show that they must be."""
    if not all(isinstance(table, xr.DataArray) and table.ndim == 2 for table in (inputs, targets)):
        return targets
    crossed = inputs.dims[0] == targets.dims[1] or inputs.dims[1] == targets.dims[0]
    return targets.T if crossed else targets


def _require_same_rows(inputs: Any, targets: Any) -> None:
    ours, theirs = labels_of(inputs, 0), labels_of(targets, 0)
    if ours is not None and theirs is not None and not ours.equals(theirs):
        advice = "select the same labels of both with .loc, or give targets.to_numpy() to pair "
        advice += "them as they stand"
        require_rows_in_step([*map(as_name, ours)], [*map(as_name, theirs)], advice)
