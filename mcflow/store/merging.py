"""Merging the stores of a study's parts (one per job) into the store that one run would make."""

from collections.abc import Sequence
from pathlib import Path

from mcflow.store.disk import require_room_to_grow
from mcflow.store.opening import existing_description, open_writer
from mcflow.store.provenance import require_same_stream
from mcflow.store.same_functions import require_same_functions
from mcflow.study.growth import describe_differences, grown
from mcflow.study.witnesses import joined_witnesses
from theory import InputError
from theory.results import old_formats
from theory.results.description import study_of
from theory.results.location import locate
from theory.results.reader import Reader
from theory.results.study import Description, History, Study, as_list


def merge_stores(out: Path, parts: Sequence[Path]) -> None:
    """Copies the parts' results to `out`, which grows to hold them if it exists."""
    if not parts:
        raise InputError("there are no parts to merge")
    existing = existing_description(out)
    stored = study_of(existing) if existing else None
    if stored and stored.part:
        raise InputError(f"{out} is a part; the first argument is the store to merge into")
    readers = {path: Reader(locate(path)) for path in parts}
    for path, reader in readers.items():
        require_same_stream(reader.description, str(path))
        if old_formats.is_outdated(reader.description):
            raise InputError(f"{path} holds wrong results; resume it, and then merge it")
        _require_same_study(parts[0], readers[parts[0]].study, path, reader.study)
        if stored:
            _require_same_study(out, stored, path, reader.study, may_grow=True)
    first, *others = readers.values()
    for reader in others:
        require_same_functions(first, [reader])
    if existing:
        require_same_functions(Reader(locate(out), existing), [first, *others])
    # Parts that are still adding θ, times or measures come first. A new store copies the first
    # part's history of additions, so that it can hold realizations that still lack some of them.
    sources = sorted(readers.values(), key=lambda reader: not _is_growing(reader))
    study = _merged_study(sources, stored)
    require_room_to_grow(study, stored, out)
    undo = [] if stored or not study.history.additions else _undo_like(sources[0], study)
    with open_writer(out, study, existing, undo=undo) as writer:
        for reader in sources:
            writer.record(reader.description["environments"], reader.description["notices"])
            for name, failure in reader.study.failed.items():
                writer.mark_failed(name, failure["reason"])
        for n in writer.cubes:
            writer.copy(sources, n)
        if all(writer.done(case).all() or case.name in writer.study.failed for case in study.cases):
            writer.mark_finished()


def _require_same_study(
    first: Path, there: Study, second: Path, here: Study, may_grow: bool = False
) -> None:
    ignored = {"part": None}
    # Old store formats lack the overlaps of right singular vectors. A merge with such a part leaves
    # those overlaps out. If the store that it merges into already has them, the part is refused.
    if not may_grow or here.right_overlaps:
        ignored["right_overlaps"] = None
    if len({case.method for study in (there, here) for case in study.cases}) == 1:
        ignored["method"] = None  # one study may name the method that "auto" chose for the other
    differences = describe_differences(there.options | ignored, here.options | ignored, may_grow)
    if differences:
        raise InputError(f"{first} (there) and {second} (here) differ: {differences}")


def _merged_study(readers: Sequence[Reader], stored: Study | None) -> Study:
    """Returns the merged study, with the largest count of realizations at each size."""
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
        history = first.history._replace(turns=()) if _is_growing(readers[0]) else History()
        study = Study.from_options(options, history)
    methods = {case.name: case.method for case in first.cases if case.method != study.method}
    return study.updated(
        methods=methods | dict(study.methods), witnesses=joined_witnesses(everyone)
    )


def _is_growing(reader: Reader) -> bool:
    """Returns whether any realization has only some of its results."""
    flags = (reader.stored(n).done for n in reader.cubes)
    return any((done.any(axis=2) != done.all(axis=2)).any() for done in flags)


def _undo_like(reader: Reader, study: Study) -> list[Description]:
    """Returns a part's `undo` records, changed to use the realization counts of `study`.

    Each unfinished extension of the study has a record, which holds the options' earlier values.
    """
    undo, sizes = list[Description](), study.n
    for earlier in reversed(reader.description["undo"]):
        options = {k: v for k, v in earlier["study"].items() if k != "realizations"}
        if options and isinstance(study.realizations, tuple):
            sizes = options.get("n", sizes)
            options["realizations"] = [study.realizations_at(n) for n in as_list(sizes)]
        undo[:0] = [earlier | {"study": options}] if options else []
    return undo
