"""A file of inputs and a file of targets, which need not have the same columns."""

import logging
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mcflow.files.choice import Choice
from mcflow.files.table import read_samples
from theory import InputError


def read_pair(
    data: Path, targets: Path, choice: Choice, for_targets: Choice
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`choice` holds for both files, but for what `for_targets` settles."""
    header = choice.header if for_targets.header is None else for_targets.header
    if not (for_targets.columns or for_targets.drop):
        choice = for_targets = replace(choice, drops_if_there=True)
    tables = read_samples(data, choice), read_samples(targets, replace(for_targets, header=header))
    for key in choice.drop:
        if not key.isdecimal() and not any(key in table.left_out for table in tables):
            raise InputError(f"neither {data} nor {targets} has a column {key!r}")
    for path, table in zip((data, targets), tables, strict=True):
        logging.getLogger(__name__).info(
            "%s: %d samples; %s", path, len(table.numbers), table.describe()
        )
    x, y = (pd.DataFrame(table.numbers, columns=table.names, copy=False) for table in tables)
    return x, y
