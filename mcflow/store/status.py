"""How much of a store's study is done."""

from typing import Any

import numpy as np

from mcflow.study.shares import shares
from theory.results import old_formats
from theory.results.description import KEYS
from theory.results.reader import Reader


def status_of(reader: Reader) -> dict[str, Any]:
    """Returns a dict of the store's metadata, with four more entries on its progress.

    `cases` lists the progress of each case, which is one combination of the swept parameters.
    `complete` says whether all cases are done, and `resumable` whether a run would compute
    anything. `growing` says whether the study has an unfinished extension, which can be withdrawn.
    """
    study, description, cases, lagging = reader.study, reader.description, [], []
    for case, share in zip(study.cases, shares(study), strict=True):
        flags, enough = reader.done(case), description["enough"].get(case.name)
        done, wanted = flags.all(axis=1), np.array(flags.any(axis=1))
        lagging.append(int((wanted & ~done).sum()))
        # A case needs the realizations that it has begun, and those assigned to this store.
        wanted[:enough] |= share[:enough]
        cases.append(case.parameters | {"done": int(done.sum()), "of": int(wanted.sum())})
        if study.methods:
            cases[-1]["method"] = case.method
        if study.target_error:
            cases[-1]["target"] = "met" if enough else "not met"
        if study.failed:
            cases[-1]["state"] = "failed" if case.name in study.failed else "ok"
    for row, count in zip(cases, lagging, strict=True) if any(lagging) else ():
        row["partly done"] = count
    short = [case for case in cases if case["done"] < case["of"]]
    is_wrong = old_formats.is_outdated(description)
    return {key: description[key] for key in KEYS if key != "chunks"} | {
        "complete": not (short or is_wrong),
        "resumable": is_wrong or any(case.get("state") != "failed" for case in short),
        "growing": bool(short and (description["undo"] or any(lagging))),
        "cases": cases,
    }
