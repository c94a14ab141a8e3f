"""How much of a store's study is done."""

from pathlib import Path
from typing import Any

from mcflow.study.shares import shares
from theory.results.dataset import study_of
from theory.results.description import read_description
from theory.results.stored_case import StoredCase


def read_status(store: Path) -> dict[str, Any]:
    """The description, with a row for each case and whether all are complete."""
    description = read_description(store)
    study, enough, cases = study_of(description), description["enough"], []
    for case, share in zip(study.cases, shares(study), strict=True):
        name, done = study.name_of(case), StoredCase.open(store, study, case).done
        missing = int((share & ~done)[: enough.get(name)].sum())
        cases.append(case.parameters | {"done": int(done.sum()), "of": int(done.sum()) + missing})
        if study.methods:
            cases[-1]["method"] = case.method
        if study.target_error:
            cases[-1]["target"] = "met" if name in enough else "not met"
    complete = all(case["done"] == case["of"] for case in cases)
    return description | {"complete": complete, "cases": cases}
