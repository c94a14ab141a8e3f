"""How much of a store's study is done."""

from pathlib import Path
from typing import Any

from mcflow.rounds import share
from theory.stored import read_done, read_header
from theory.sweeps import case_parameters, group_name, realization_count


def read_status(store: Path) -> dict[str, Any]:
    """The header, with a row for each case and whether all are complete."""
    header = read_header(store)
    study, cases = header["study"], []
    for number, case in enumerate(case_parameters(study)):
        name, count = group_name(case), realization_count(study, case["n"])
        wanted = share(header["enough"].get(name, count), number, study["part"])
        done = read_done(store / name, count)
        missing = int((wanted & ~done[: wanted.size]).sum())
        cases.append(case | {"done": int(done.sum()), "of": int(done.sum()) + missing})
        if study["target_error"]:
            cases[-1]["target"] = "met" if name in header["enough"] else "not met"
    return header | {"complete": all(case["done"] == case["of"] for case in cases), "cases": cases}
