"""Taking back a store's latest growth, if it is unfinished.

The results go first and the description last. So after a kill the store still has the growth, with
less of it done, and never holds results that its description does not know.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mcflow.options import brief
from mcflow.store.files import delete_file, write_flags
from mcflow.store.metadata import write_description
from mcflow.store.provenance import new_description
from mcflow.store.repair import recover_done, restore_layout
from mcflow.store.status import read_status
from mcflow.store.writer import delete_group, exclusive, existing_description
from theory import InputError
from theory.results.description import Description
from theory.results.group import Group
from theory.results.identity import AXES, Options, is_longer
from theory.results.reader import study_of
from theory.results.stored_case import groups_of
from theory.results.study import Study, as_list


def withdraw(path: Path, options: Options, dry_run: bool = False) -> str:
    """Returns a message that says what was taken back, and which results that deleted."""
    for name in (name for name, value in options.items() if value is not None):
        raise InputError(f"withdraw computes nothing, so it cannot be given with {name}")
    if (existing := existing_description(path)) is None:
        raise InputError(f"there is no store at {path}")
    with exclusive(path.resolve(), existing):
        if not read_status(path)["growing"]:
            return f"{path} has no unfinished growth, so nothing was deleted."
        before = _before_growth(existing)
        now, then = study_of(existing), study_of(before)
        kept = {group.path: group for group in _groups(path, then)}
        pairs = [(group, kept.get(group.path)) for group in _groups(path, now)]
        message = _account(now, then, pairs)
        if dry_run:
            return f"This would withdraw {message}"
        for group, smaller in pairs:
            _shorten(group, smaller) if smaller else delete_group(group)
        write_description(path, before)
    more = " An earlier growth is unfinished too." * read_status(path)["growing"]
    return f"Withdrew {message}{more}"


def _before_growth(existing: Description) -> Description:
    """Returns the description from before the latest growth, with a new id for readers to see."""
    if existing["undo"]:
        *undo, earlier = existing["undo"]
        existing = (
            existing | earlier | {"study": existing["study"] | earlier["study"], "undo": undo}
        )
        study = study_of(existing)
    else:  # a merge or an older release has noted nothing, but the patches tell
        study = _without_last_patch(study_of(existing))
    kept = ("environments", "notices", "undo", "enough")
    return new_description(study) | {key: existing[key] for key in kept}


def _without_last_patch(study: Study) -> Study:
    patches = study.patches[:-1]
    grid = tuple(v for v in study.grid if any(v in patch.grid for patch in patches))
    times = tuple(t for t in study.times if any(t in patch.times for patch in patches))
    measure = tuple(m for m in study.measure if any(m in patch.measures for patch in patches))
    return replace(
        study,
        **{study.grid_name: grid},  # type: ignore[arg-type]
        times=times,
        measure=measure,
        lengths={name: own for name, own in study.lengths.items() if name in measure},
        witnesses={name: own for name, own in study.witnesses.items() if name in measure},
        history=replace(study.history, patches=patches),
    )


def _groups(path: Path, study: Study) -> list[Group]:
    return [group for case in study.cases for group in groups_of(path, study, case)]


def _account(now: Study, then: Study, pairs: list[tuple[Group, Group | None]]) -> str:
    """Returns in words what the growth added, and how many of its results are stored."""
    added = [
        f"{name} {brief([v for v in as_list(now.options[name]) if v not in as_list(old)])}"
        for name in (*AXES, "measure")
        if is_longer(name, old := then.options[name], now.options[name])
    ]
    added += [
        f"{name} {brief(now.options[name])}, which is {brief(old or 'not set')} again"
        for name in ("realizations", "target_error")
        if (old := then.options[name]) != now.options[name]
    ]
    lost: dict[str, set[int]] = {}
    for group, smaller in pairs:
        first = smaller.case.realizations if smaller else 0
        rows = first + group.read_done()[first:].nonzero()[0]
        lost.setdefault(str(group.named), set()).update(rows.tolist())
    count = sum(map(len, lost.values()))
    return (
        f"{'; '.join(added)}. That deletes the new results of {count} realizations, and keeps "
        "all that was stored before the growth."
    )


def _shorten(group: Group, smaller: Group) -> None:
    """Cuts a group down to the realizations of `smaller`."""
    if (count := smaller.case.realizations) == group.case.realizations:
        return
    restore_layout(group)
    recover_done(group)
    write_flags(group.flags, np.arange(count, group.case.realizations), False)
    for array in (*group.variables.values(), group.flags):
        for chunk, region in array.form.chunks():
            if region[0].start >= count:
                delete_file(array.file(chunk))
    restore_layout(smaller)
