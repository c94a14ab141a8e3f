"""Undoing a store's latest growth (an extension of its study), if that growth is unfinished.

Results are deleted before the store's description (its metadata) changes. So a process that is
killed midway may leave results missing, but leaves none that the description does not cover.
"""

from dataclasses import replace
from pathlib import Path

from mcflow.options import brief
from mcflow.store.cube_writer import CubeWriter
from mcflow.store.opening import exclusive, existing_description, upgraded
from mcflow.store.provenance import new_description
from mcflow.store.status import status_of
from mcflow.store.writer import before_growth, with_chunks
from mcflow.study.identity import AXES, Options, is_longer
from theory import InputError
from theory.results import old_formats
from theory.results.cube import cubes_of
from theory.results.description import study_of
from theory.results.reader import Reader
from theory.results.study import Description, Study, as_list


def withdraw(path: Path, options: Options, dry_run: bool = False) -> str:
    """Takes back the growth, and returns a message that says what was deleted."""
    for name in (name for name, value in options.items() if value is not None):
        raise InputError(f"withdraw computes nothing, so it cannot be given with {name}")
    if (existing := existing_description(path)) is None:
        raise InputError(f"there is no store at {path}")
    with exclusive(path, existing) as disk:
        if not status_of(reader := Reader(disk.location))["growing"]:
            return f"{path} has no unfinished growth, so nothing was deleted."
        if old_formats.is_outdated(existing):
            raise InputError(f"{path} holds wrong results; run the smaller study in a new store")
        then = _earlier_study(existing)
        message = _account(reader, then)
        if dry_run:
            return f"This would withdraw {message}"
        existing, smaller = upgraded(disk, existing), cubes_of(then)
        for n, cube in reader.cubes.items():
            if n in smaller:
                CubeWriter(disk, cube, existing["chunks"], is_new=False).shrink(smaller[n])
            else:
                disk.delete(cube.name)
        before = before_growth(existing) if existing["undo"] else existing
        kept = {key: before[key] for key in ("environments", "notices", "undo", "enough", "chunks")}
        disk.describe(before := with_chunks(new_description(then) | kept, then))  # gets a new id
    is_growing = status_of(Reader(disk.location, before))["growing"]
    return f"Withdrew {message}{' An earlier growth is unfinished too.' * is_growing}"


def _earlier_study(existing: Description) -> Study:
    """Returns the study as it was before its latest growth.

    The description's last `undo` record holds the earlier options. If there is no such record, the
    θ, times or measures that were added last are removed from the current study.
    """
    if existing["undo"]:
        return study_of(before_growth(existing))
    *additions, last = (study := study_of(existing)).additions
    times = tuple(t for t in study.times if t not in last.times)
    is_heated = any(case.model.temperature for case in study.cases) and study.method != "implicit"
    if is_heated and any(0 < t < max(times) for t in last.times):
        raise InputError(
            f"the heated cases' paths go through the times {brief(last.times)}, so those cannot be "
            "withdrawn; finish the growth, or run the smaller study in a new store"
        )
    measure = tuple(name for name in study.measure if name not in last.measures)
    return replace(
        study,
        **{study.grid_name: tuple(v for v in study.grid if v not in last.grid)},  # type: ignore[arg-type]
        times=times,
        measure=measure,
        lengths={name: own for name, own in study.lengths.items() if name not in last.measures},
        witnesses={name: own for name, own in study.witnesses.items() if name not in last.measures},
        history=study.history._replace(additions=tuple(additions)),
    )


def _account(reader: Reader, then: Study) -> str:
    """Returns in words what the growth added, and how many of its results are stored."""
    now = reader.study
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
    kept, count = {case.name: case.realizations for case in then.cases}, 0
    for case in now.cases:
        lost = reader.done(case).copy()
        lost[: kept.get(case.name, 0), : len(then.boxes)] = False
        count += int(lost.any(axis=1).sum())
    return (
        f"{'; '.join(added)}. That deletes the new results of {count} realizations, and keeps "
        "all that was stored before the growth."
    )
