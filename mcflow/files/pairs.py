"""Reads a file of inputs and a file of targets, and pairs their rows. Their columns may differ."""

import itertools
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mcflow.files.choice import Choice, printable
from mcflow.files.table import FileTable, read_samples
from theory import InputError
from theory.setup.spectra.missing import rows_left_out
from theory.setup.spectra.tables import require_rows_in_step

_log = logging.getLogger(__name__)


def read_pair(
    data: Path, targets: Path, choice: Choice, for_targets: Choice, alike: bool = True
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns both tables, without the rows that have a missing cell in either.

    `choice` applies to both files, unless `for_targets` sets the targets' columns or header. With
    `alike`, the targets take the inputs' column names if the two tables are equally wide and at
    least one of them has no header.
    """
    header = choice.header if for_targets.header is None else for_targets.header
    if not (for_targets.columns or for_targets.drop):
        choice = for_targets = replace(choice, drops_if_there=True)
    for_targets = replace(for_targets, header=header, missing=choice.missing)
    x, y = tables = read_samples(data, choice), read_samples(targets, for_targets)
    paths = [printable(str(path)) for path in (data, targets)]
    for key in choice.drop:
        if not key.isdecimal() and not any(key in table.left_out for table in tables):
            raise InputError("neither {} nor {} has a column {!r}".format(*paths, key))
    for path, table in zip(paths, tables, strict=True):
        _log.info("%s: %d samples; %s", path, len(table.numbers), table.describe())
    frames = [table.frame().set_axis(table.names, axis=1) for table in tables]
    if alike and len(x.names) == len(y.names) and not (x.sheet.names and y.sheet.names):
        frames[1].columns = frames[0].columns  # pair the columns by position
    if len(x.numbers) != len(y.numbers) and not (x.rows_left_out or y.rows_left_out):
        return frames[0], frames[1]  # the caller refuses tables of different shapes
    _require_same_places(x, y, paths, choice.missing.leaves_out)
    _require_same_labels(x, y)
    common, *kept = np.intersect1d(x.places, y.places, return_indices=True)
    if not common.size:
        raise InputError("every row has a missing value in {} or in {}".format(*paths))
    if common.size == len(x.places) == len(y.places):
        return frames[0], frames[1]
    gone = np.union1d(x.sheet.places, y.sheet.places).size - common.size
    _log.info("%d pairs of rows remain; both files %s", common.size, rows_left_out(gone))
    inputs, outputs = (f.iloc[k].reset_index(drop=True) for f, k in zip(frames, kept, strict=True))
    return inputs, outputs


def _require_same_places(x: FileTable, y: FileTable, paths: list[str], leaves_out: bool) -> None:
    """Refuses files whose rows cannot be paired by position. An empty row has a position too."""
    lengths = [table.sheet.length for table in (x, y)]
    if max(x.sheet.places[-1], y.sheet.places[-1]) >= min(lengths):
        raise InputError(
            f"{paths[0]} has {lengths[0]} rows and {paths[1]} has {lengths[1]}, counting those "
            "that are empty or have missing values; each row needs its partner at the same place"
        )
    for (ours, path), (theirs, other) in itertools.permutations(zip((x, y), paths, strict=True)):
        alone = np.flatnonzero(~np.isin(ours.sheet.places, theirs.sheet.places))
        if alone.size and not leaves_out:
            raise InputError(
                f"{other} has an empty row where {path} has {ours.sheet.place(alone[0])}; give "
                "--missing empty to leave out both, or delete it if it is no sample"
            )


def _require_same_labels(x: FileTable, y: FileTable) -> None:
    _, *rows = np.intersect1d(x.sheet.places, y.sheet.places, return_indices=True)
    ours, theirs = (
        {name: [labels[i] for i in filled] for name, labels in table.row_labels().items()}
        for table, filled in zip((x, y), rows, strict=True)
    )
    advice = "give both files the same rows in the same order, or delete the labels of one"
    # Compare a label column of x with one of y if they have the same name, or if neither is
    # identical to any label column of the other file.
    pairs = dict.fromkeys(
        (tuple(a), tuple(b))
        for (name, a), (other, b) in itertools.product(ours.items(), theirs.items())
        if (name == other and name[:1].isalpha())
        or not (a in theirs.values() or b in ours.values())
    )
    for a, b in pairs:
        require_rows_in_step(a, b, advice)
