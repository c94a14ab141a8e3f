"""A store that is open for reading, and that notices when it has been replaced."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from theory.errors import InputError, StoreError
from theory.results.case import Case
from theory.results.description import ROOT, Description, read_description
from theory.results.identity import differing
from theory.results.stored_case import StoredCase
from theory.results.study import Study


def study_of(description: Description) -> Study:
    """Returns the study that a store's description holds, with its history."""
    study = Study.from_json(description["study"], description["history"])
    noted = {key: description[key] for key in ("methods", "witnesses", "failed", "outdated")}
    study = replace(study, **noted)
    if description["format_version"] < 5 and study.part and not study.history.turns:
        turns = tuple(map(study.name_of, study.cases))
        return replace(study, history=replace(study.history, turns=turns))
    return study


class Reader:
    """Reads a store long after it was opened. The store may grow meanwhile, but not change."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._checked_at = self._stamp()
        self.description = read_description(path)
        self.study = study_of(self.description)

    def open(self, case: Case) -> StoredCase:
        return StoredCase.open(self.path, self.study, case)

    @contextmanager
    def unreplaced(self) -> Iterator[None]:
        """Raises StoreError if what was read in this block came from another store."""
        try:
            yield
        finally:
            if (stamp := self._stamp()) != self._checked_at:
                if not self._is_same_store():
                    raise StoreError(
                        f"{self.path} was deleted, replaced or withdrawn from since it was loaded; "
                        "load it again"
                    )
                self._checked_at = stamp

    def _stamp(self) -> tuple[int, ...]:
        """Returns numbers that change whenever the description is written."""
        with suppress(OSError):
            found = (self.path / ROOT).stat()
            return found.st_ino, found.st_ctime_ns, found.st_mtime_ns, found.st_size
        return ()

    def _is_same_store(self) -> bool:
        try:
            description = read_description(self.path, report=False)
        except (InputError, StoreError):
            return False
        then, now = self.study, study_of(description)
        # A copy has the same id, but may have grown in another way.
        return (
            description["id"] == self.description["id"]
            and now.patches[: len(then.patches)] == then.patches
            and set(map(then.name_of, then.cases)) <= set(map(now.name_of, now.cases))
            and set(differing(then.options, now.options, may_grow=True)) <= {"method"}
            and description["independent_times"] == self.description["independent_times"]
        )
