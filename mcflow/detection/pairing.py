"""Which column of the targets belongs to which feature."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from theory import InputError
from theory.errors import Floats
from theory.setup.spectra.measured import checked_numbers


def paired(inputs: Any, targets: Any) -> tuple[Floats, Floats, list[Any]]:
    """Both tables with their columns in the inputs' order, and the features' names."""
    x, y = checked_numbers("inputs", inputs, 2)[0], checked_numbers("targets", targets, 2)[0]
    require_same_shape(x.shape, y.shape)
    if x.shape[1] < 2:
        raise InputError("there is one feature, but a direction takes at least 2")
    frames = [table for table in (inputs, targets) if isinstance(table, pd.DataFrame)]
    if len(frames) == 2:
        if not inputs.index.equals(targets.index) and set(inputs.index) == set(targets.index):
            raise InputError(
                "the inputs and the targets have the same rows in different orders; give "
                "targets.loc[inputs.index], or targets.to_numpy() to pair them as they stand"
            )
        y = y[:, _order(*([str(name) for name in frame.columns] for frame in frames))]
    names = frames[0].columns.to_flat_index() if frames else range(x.shape[1])
    # The same layout gives the same bits, whatever held the numbers.
    return np.ascontiguousarray(x), np.ascontiguousarray(y), list(names)


def require_same_shape(inputs: Sequence[int], targets: Sequence[int], advice: str = "") -> None:
    if tuple(inputs) != tuple(targets):
        raise InputError(
            "the inputs have {} samples of {} features, but the targets have {} of {}; there must "
            "be one target for each feature of each sample{}".format(*inputs, *targets, advice)
        )


def _order(features: list[str], targets: list[str]) -> Sequence[int] | slice:
    """By name where both have the same names, and else by position, unless a name forbids it."""
    if features == targets:
        return slice(None)
    places = {name: i for i, name in enumerate(targets)}
    if len(places) == len(targets) and places.keys() == set(features):
        return [places[name] for name in features]
    if any(all(map(str.isdecimal, names)) for names in (features, targets)):  # only numbered
        return slice(None)
    for i, name in enumerate(features):
        if name in places and targets[i] != name:
            raise InputError(
                f"{name!r} is feature {i + 1} but target {places[name] + 1}, and the other names "
                "do not pair off; give both tables the same names, or the same order"
            )
    logging.getLogger(__name__).info(
        "the names differ, so columns are paired in order, from %r with %r to %r with %r",
        *(names[end] for end in (0, -1) for names in (features, targets)),
    )
    return slice(None)
