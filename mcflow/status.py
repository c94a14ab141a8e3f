"""How much of a store's study is done."""

from pathlib import Path
from typing import Any

from mcflow.rounds import share
from theory.description import read_description
from theory.stored import groups


def read_status(store: Path) -> dict[str, Any]:
    """The header, with a row for each case and whether all are complete."""
    header = read_description(store)
    study, cases = header["study"], []
    for number, group in enumerate(groups(store, header)):
        case, name, count = group.parameters, group.path.name, group.count
        wanted = share(header["enough"].get(name, count), number, study["part"])
        done = group.checked_done()
        missing = int((wanted & ~done[: wanted.size]).sum())
        cases.append(case | {"done": int(done.sum()), "of": int(done.sum()) + missing})
        if study["target_error"]:
            cases[-1]["target"] = "met" if name in header["enough"] else "not met"
    return header | {"complete": all(case["done"] == case["of"] for case in cases), "cases": cases}
