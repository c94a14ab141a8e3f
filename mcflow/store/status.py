"""How much of a store's study is done."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mcflow.study.shares import shares
from theory.results.case import Case
from theory.results.reader import Reader
from theory.results.stored_case import StoredCase
from theory.results.study import Study


def read_status(store: Path) -> dict[str, Any]:
    """Returns the description, with a row for each case and whether all are `complete`.

    `resumable` says whether a run would compute anything, and `growing` whether there is a growth
    to withdraw.
    """
    return status_of(Reader(store), StoredCase.open)


def status_of(reader: Reader, opened: Callable[[Path, Study, Case], StoredCase]) -> dict[str, Any]:
    """Returns what `read_status` does. `opened` decides which of a case's files are checked."""
    study, enough, cases, lagging = reader.study, reader.description["enough"], [], []
    for case, share in zip(study.cases, shares(study), strict=True):
        name, stored = study.name_of(case), opened(reader.path, study, case)
        done, wanted = stored.done, wanted_rows(stored, share, enough.get(name))
        cases.append(case.parameters | {"done": int(done.sum()), "of": int(wanted.sum())})
        lagging.append(int((stored.flags[0] & ~done).sum()))
        if study.methods:
            cases[-1]["method"] = case.method
        if study.target_error:
            cases[-1]["target"] = "met" if name in enough else "not met"
        if study.failed:
            cases[-1]["state"] = "failed" if name in study.failed else "ok"
    for row, count in zip(cases, lagging, strict=True) if any(lagging) else ():
        row["partly done"] = count
    short = [case for case in cases if case["done"] < case["of"]]
    complete = not (short or study.outdated)
    resumable = study.outdated or any(case.get("state") != "failed" for case in short)
    growing = bool(short and (reader.description["undo"] or any(lagging)))
    flags = {"complete": complete, "resumable": resumable, "growing": growing}
    return reader.description | flags | {"cases": cases}


def wanted_rows(stored: StoredCase, share: np.ndarray, enough: int | None) -> np.ndarray:
    """Returns the realizations that a case must hold: its share, and any that it has begun."""
    wanted = stored.flags[0].copy()
    wanted[:enough] |= share[:enough]
    return wanted
