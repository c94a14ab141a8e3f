"""Joining the stores of parts into the store that one run would have made."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcflow import store
from mcflow.estimate import require_disk
from mcflow.growth import difference, same
from mcflow.provenance import require_same_stream
from mcflow.study import Study
from mcflow.tasks import TASK_BYTES, Result, runs
from theory import InputError
from theory.description import read_description
from theory.stored import Group, StoredVariable, groups
from theory.sweeps import as_list


def merge_stores(out: Path, parts: Sequence[Path]) -> None:
    """`out` may exist, from an earlier merge. The parts are only read."""
    if not parts:
        raise InputError("there are no parts to merge")
    existing = store.existing_header(out)
    if existing and existing["study"]["part"]:
        raise InputError(f"{out} is a part; the first argument is the store to merge into")
    headers = {path: read_description(path) for path in parts}
    study = _common_study(({out: existing} if existing else {}) | headers)
    require_disk(study, Study.new(existing["study"]) if existing else None, out)
    with store.open_writer(out, study, existing) as writer:
        for path, header in headers.items():
            writer.record(header["environments"])
            for number, group in enumerate(groups(path, header)):
                _copy_case(group, study, number, writer)


def _common_study(headers: dict[Path, dict[str, Any]]) -> Study:
    """Counts may differ, since parts can be extended one by one. The largest are taken."""
    studies = {path: Study.new(header["study"]) for path, header in headers.items()}
    first, study = next(iter(studies.items()))
    for path, other in studies.items():
        require_same_stream(headers[path], str(path))
        differences = [
            difference(name, value, other.options[name])
            for name, value in study.options.items()
            if name not in ("part", "realizations") and not same(name, value, other.options[name])
        ]
        if differences:
            raise InputError(f"{first} (there) and {path} (here) differ: {'; '.join(differences)}")
    counts = np.broadcast_arrays(*(as_list(other.realizations) for other in studies.values()))
    return Study.new(study.to_json() | {"part": None, "realizations": np.max(counts, 0).tolist()})


def _copy_case(group: Group, study: Study, number: int, writer: store.Writer) -> None:
    case = study.cases[number]
    done = np.pad(group.checked_done(), (0, case.realizations - group.count))
    variables = [StoredVariable(data, done, case.shape) for data in group.variables.values()]
    step = max(TASK_BYTES // case.realization_bytes, 1)
    for start, stop in list(runs(done & ~writer.done[number])):
        for first in range(start, stop, step):
            rows = slice(first, min(first + step, stop))
            values = np.array([variable[(rows, *[slice(None)] * 3)] for variable in variables])
            writer.write(number, range(rows.start, rows.stop), Result(values, {}))
