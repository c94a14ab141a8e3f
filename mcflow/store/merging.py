"""Joining the stores of parts into the store that one run would have made."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mcflow.store.disk import require_disk
from mcflow.store.files import Rows, by_number
from mcflow.store.provenance import require_same_stream
from mcflow.store.writer import Writer, existing_description, open_writer
from mcflow.study.growth import describe_differences, grown
from mcflow.study.witnesses import edited_functions, joined_witnesses
from theory import InputError
from theory.errors import Floats
from theory.results.case import LEARNER, Case
from theory.results.reader import Reader, study_of
from theory.results.stored_case import StoredCase, as_index
from theory.results.study import History, Study, as_list
from theory.results.variables import Variable

_COPY_BYTES = 4 * 2**20


def merge_stores(out: Path, parts: Sequence[Path]) -> None:
    """Copies the parts' results to `out`. If that exists, it grows as the parts have."""
    if not parts:
        raise InputError("there are no parts to merge")
    existing = existing_description(out)
    stored = study_of(existing) if existing else None
    if stored and stored.part:
        raise InputError(f"{out} is a part; the first argument is the store to merge into")
    readers = {path: Reader(path) for path in parts}
    for path, reader in readers.items():
        require_same_stream(reader.description, str(path))
        if reader.study.outdated:
            raise InputError(f"{path} holds wrong results; resume it, and then merge it")
        _require_same_study(parts[0], readers[parts[0]].study, path, reader.study)
        if stored:
            _require_same_study(out, stored, path, reader.study, may_grow=True)
    study = _merged_study(list(readers.values()), stored)
    require_disk(study, stored, out)
    with open_writer(out, study, existing) as writer:
        for reader in readers.values():
            writer.record(reader.description["environments"], reader.description["notices"])
        matching = [_matching_cases(reader.study, study) for reader in readers.values()]
        # A case is copied from all the parts in turn, so that its chunks are written once.
        for number, cases in enumerate(zip(*matching, strict=True)):
            for reader, case in zip(readers.values(), cases, strict=True):
                _copy_case(reader, reader.open(case), number, writer)
                if failure := reader.study.failed.get(reader.study.name_of(case)):
                    writer.mark_failed(number, failure["reason"])
        if all(writer.done(number).all() for number in range(len(study.cases))):
            writer.mark_finished()


def _require_same_study(
    first: Path, there: Study, second: Path, here: Study, may_grow: bool = False
) -> None:
    ignored = {"part": None}
    if not may_grow or here.right_overlaps:  # what an older store lacks, the merged one lacks too
        ignored["right_overlaps"] = None
    if len({case.method for study in (there, here) for case in study.cases}) == 1:
        ignored["method"] = None  # which one study may have named, and the other chosen
    differences = describe_differences(there.options | ignored, here.options | ignored, may_grow)
    if edited := edited_functions(there, here):
        function = LEARNER if LEARNER in edited else f"the function {edited[0]}"
        differences = differences or f"{function} gives other values, so was edited"
    if differences:
        raise InputError(f"{first} (there) and {second} (here) differ: {differences}")


def _merged_study(readers: Sequence[Reader], stored: Study | None) -> Study:
    """Returns the study that holds them all. Counts may differ, and the largest are taken."""
    first = readers[0].study
    everyone = [*(reader.study for reader in readers), *([stored] if stored else [])]
    counts = tuple(
        max(each.realizations_at(n) for each in everyone if n in as_list(each.n))
        for n in as_list(first.n)
    )
    listed = any(isinstance(each.realizations, tuple) for each in everyone)
    options = first.options | {"part": None, "realizations": counts if listed else max(counts)}
    options["right_overlaps"] = all(each.right_overlaps for each in everyone)
    if stored:
        study = grown(
            stored, options | {"method": stored.method, "target_error": stored.target_error}
        )
    else:
        study = Study.from_options(options, _history_to_keep(readers))
    chosen = zip(study.cases, _matching_cases(first, study), strict=True)
    methods = {
        study.name_of(case): own.method for case, own in chosen if own.method != study.method
    }
    return study.updated(
        methods=methods | dict(study.methods), witnesses=joined_witnesses(everyone)
    )


def _history_to_keep(readers: Sequence[Reader]) -> History:
    """Returns the patches of a part whose growth is unfinished, so that its older results fit."""
    for reader in (reader for reader in readers if reader.study.history.patches):
        for stored in map(reader.open, reader.study.cases):
            if (stored.flags[0] != stored.done).any():
                return History(reader.study.patches)
    return History()


def _matching_cases(part: Study, study: Study) -> list[Case]:
    """Returns the part's cases in the order of the study's. Their lists may differ in order."""
    names = [name for name, values in study.sweeps.items() if len(values) > 1]
    cases = {tuple(case.parameters[name] for name in names): case for case in part.cases}
    return [cases[tuple(case.parameters[name] for name in names)] for case in study.cases]


def _copy_case(reader: Reader, source: StoredCase, number: int, writer: Writer) -> None:
    target = writer.stored(number)
    for group, done in list(zip(target.groups, target.flags, strict=True))[::-1]:
        patch, own = group.case, source.narrowed(group.case)
        wanted = np.flatnonzero(own.done & ~done[: own.done.size])
        step = max(_COPY_BYTES // patch.realization_bytes, 1)
        for rows in (wanted[block] for block in by_number(wanted // step)):
            with reader.unreplaced():
                values = {v.name: _read_rows(own, v, rows) for v in patch.variables}
            writer.write(number, patch, rows, values)


def _read_rows(stored: StoredCase, variable: Variable, rows: Rows) -> Floats:
    rest = (slice(0, size) for size in stored.case.shape_of(variable)[1:])
    span = slice(int(rows[0]), int(rows[-1]) + 1)
    return stored.read(variable.name, (span, *rest))[as_index(rows - span.start)]
