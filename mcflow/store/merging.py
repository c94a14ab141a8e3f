"""Joining the stores of parts into the store that one run would have made."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mcflow.store.disk import require_disk
from mcflow.store.provenance import require_same_stream
from mcflow.store.writer import Writer, existing_description, open_writer
from mcflow.study.growth import difference, resumed, same
from mcflow.study.shares import runs
from theory import InputError
from theory.results.dataset import study_of
from theory.results.description import read_description
from theory.results.stored_case import StoredCase
from theory.results.study import History, Study, as_list

_COPY_BYTES = 4 * 2**20


def merge_stores(out: Path, parts: Sequence[Path]) -> None:
    """`out` may exist, from an earlier merge, and grows as the parts have. They are only read."""
    if not parts:
        raise InputError("there are no parts to merge")
    existing = existing_description(out)
    stored = study_of(existing) if existing else None
    if stored and stored.part:
        raise InputError(f"{out} is a part; the first argument is the store to merge into")
    descriptions = {path: read_description(path) for path in parts}
    for path, description in descriptions.items():
        require_same_stream(description, str(path))
    studies = {path: study_of(description) for path, description in descriptions.items()}
    study = _common_study(studies, stored)
    require_disk(study, stored, out)
    with open_writer(out, study, existing) as writer:
        for path, part in studies.items():
            writer.record(descriptions[path]["environments"], descriptions[path]["notices"])
            cases = {_key(part, case.parameters): case for case in part.cases}
            for number, case in enumerate(study.cases):
                source = StoredCase.open(path, part, cases[_key(study, case.parameters)])
                _copy_case(replace(source, case=case), number, writer)


def _key(study: Study, parameters: dict[str, float]) -> tuple[float, ...]:
    """A list of one value and that value give the same case."""
    return tuple(parameters[name] for name, values in study.sweeps.items() if len(values) > 1)


def _common_study(studies: dict[Path, Study], stored: Study | None) -> Study:
    """Counts may differ, since parts can be extended one by one. The largest are taken."""
    first, study = next(iter(studies.items()))
    for path, other in studies.items():
        differences = [
            difference(name, value, other.options[name])
            for name, value in study.options.items()
            if name not in ("part", "realizations") and not same(name, value, other.options[name])
        ]
        if differences:
            raise InputError(f"{first} (there) and {path} (here) differ: {'; '.join(differences)}")
    everyone = [*studies.values(), *([stored] if stored else [])]
    counts = tuple(
        max(each.realizations_at(n) for each in everyone if n in as_list(each.n))
        for n in as_list(study.n)
    )
    listed = any(isinstance(each.realizations, tuple) for each in everyone)
    realizations = counts if listed else max(counts)
    methods = [case.method for case in study.cases]
    study = replace(study, part=None, realizations=realizations, history=History())
    if study.methods:  # with no history, groups can have other names
        study = replace(
            study, methods=dict(zip(map(study.name_of, study.cases), methods, strict=True))
        )
    return resumed(stored, study.options) if stored else study


def _copy_case(source: StoredCase, number: int, writer: Writer) -> None:
    case, done = source.case, source.done
    step = max(_COPY_BYTES // case.realization_bytes, 1)
    for start, stop in list(runs(done & ~writer.done(number)[: done.size])):
        for first in range(start, stop, step):
            rows = range(first, min(first + step, stop))
            values = {}
            for variable in case.variables:
                rest = (slice(0, size) for size in case.shape(variable)[1:])
                values[variable.name] = source.read(variable.name, (slice(first, rows.stop), *rest))
            writer.write(number, case, rows, values)
