"""A store that is open for reading, and that notices when it has been replaced.

A case is one point of the parameter sweep. A cube holds the results of all cases of one size N.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from theory.errors import Floats, InputError, StoreError
from theory.results import old_formats
from theory.results.case import Case, Flags
from theory.results.cube import Arrays, Cube, StoredCube, cubes_of
from theory.results.description import (
    COPY,
    intact,
    report_damage,
    report_notes,
    stored_attributes,
    study_of,
)
from theory.results.location import Location
from theory.results.study import FORMAT_VERSION, SWEEPABLE, Description, Study
from theory.results.variables import Variable

_MAY_CHANGE = {*SWEEPABLE, "theta", "w", "times", "measure", "lengths", "method"}
_MAY_CHANGE |= {"realizations", "target_error"}


class NoStore(InputError):
    """The location holds no store, though it may hold a dataset that xarray saved."""


def read_description(location: Location, report: bool = True) -> Description:
    """Returns the store's description in the newest format, but leaves `format_version` as stored.

    The root group's attributes are preferred to the backup copy, since they are written last. The
    backup is used if the root's attributes are damaged.
    """
    root, copy = stored_attributes(location)
    for version in (each.get("format_version") for each in (root, copy)):
        if isinstance(version, int) and version > FORMAT_VERSION and "checksum" in root | copy:
            raise InputError(
                f"{location.name} has store format {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade mcflow"
            )
    copies = intact(root), intact(copy)
    if not (description := copies[0] or copies[1] or old_formats.without_checksum(root)):
        raise _unreadable(location, root, copy)
    if report and any(copies) and not all(copies) and "checksum" in root | copy:
        report_damage(location, f"{COPY}/zarr.json" if copies[0] else "zarr.json")
    if description["format_version"] < FORMAT_VERSION:
        description = old_formats.as_newest(description)
    if report:
        report_notes(location, description)
    return description


def _unreadable(location: Location, root: Description, copy: Description) -> Exception:
    has_results = location.path and any(location.path.glob("n=*/done"))
    if has_results or "mcflow" in (root.get("format"), copy.get("format")):
        file = location.file("zarr.json")
        return StoreError(f"{file} is damaged or missing, and there is no intact copy of it")
    if root or (location.path and (location.path / "zarr.json").is_file()):
        return NoStore(f"{location.name} holds Zarr data, but is not an mcflow store")
    if location.path:
        return NoStore(f"{location.name} exists and is not an mcflow store")
    return NoStore(f"there is no mcflow store at {location.name}, or it cannot be read")


def arrays_of(location: Location, description: Description, cube: Cube) -> Arrays:
    """Returns the `Arrays` that read this cube in the store's format."""
    if description["format_version"] < FORMAT_VERSION:
        return old_formats.Groups(location, cube, description)
    return Arrays(location, cube)


class Reader:
    """Reads a store lazily. The store may grow or be upgraded meanwhile, but not be replaced.

    The "done" flags of each size N are read once, on first use. If a `description` is given, it is
    trusted and the store is not watched for changes.
    """

    def __init__(self, location: Location, description: Description | None = None) -> None:
        self.location, self._is_watched = location, description is None
        self._stamp = self._stamp_now()
        self.description = self._latest = description or read_description(location)
        self.study = study_of(self.description)
        self.cubes, self._stored = cubes_of(self.study), dict[int, StoredCube]()

    def stored(self, n: int) -> StoredCube:
        """Returns the results of one size."""
        if n not in self._stored:
            arrays = arrays_of(self.location, self._latest, cube := self.cubes[n])
            done = arrays.done()
            # If a case failed during a run, hide its results from that run, as they are biased.
            for name in self.study.failed.keys() & cube.slots.keys():
                failure, own = self.study.failed[name], done[cube.slots[name]]
                own[failure["realizations"] :] = own[:, failure["boxes"] :] = False
            self._stored[n] = StoredCube(cube, arrays, done)
        return self._stored[n]

    def done(self, case: Case) -> Flags:
        """Returns a mask of the stored results of a case, over (realization, `Study.boxes`)."""
        return self.stored(case.n).done[self.cubes[case.n].slots[case.name]]

    def check(self) -> None:
        """Raises or warns if a file is damaged. Chunks of results are not checked."""
        for stored in map(self.stored, self.cubes):
            # Skip this while an addition to the study is unfinished or is being undone, since the
            # coordinate arrays can then briefly disagree with the description.
            if stored.done.any() and not self.description["undo"]:
                stored.arrays.check()

    def read(self, variable: Variable, cases: Sequence[Case], rows: slice, *points: Any) -> Floats:
        """Returns values over (case, realization, `Study.grid`, time, …), for cases of one N."""
        stored = self.stored(cases[0].n)
        index = stored.index(cases, rows, *points)
        while True:
            arrays = stored.arrays
            try:
                values = stored.read(variable, index)
            except StoreError:
                self._follow()
                if stored.arrays is arrays:
                    raise
            else:
                self._follow()
                if stored.arrays is arrays:
                    return values

    def _stamp_now(self) -> object:
        """Returns a value that changes whenever the description is written."""
        if self.location.path:
            with suppress(OSError):
                found = (self.location.path / "zarr.json").stat()
                return found.st_ino, found.st_ctime_ns, found.st_mtime_ns, found.st_size
        return object()

    def _follow(self) -> None:
        """Reopens the arrays after an upgrade. Raises StoreError if the store was replaced."""
        if not self._is_watched or (stamp := self._stamp_now()) == self._stamp:
            return
        latest = None
        with suppress(InputError, StoreError):
            latest = read_description(self.location, report=False)
        if latest != self._latest and not (latest and self._has_grown_into(latest)):
            raise StoreError(
                f"{self.location.name} was deleted, replaced or withdrawn from since it was "
                "loaded; load it again"
            )
        assert latest
        if latest["format_version"] != self._latest["format_version"]:
            for stored in self._stored.values():
                stored.arrays = arrays_of(self.location, latest, stored.cube)
        self._stamp, self._latest = stamp, latest

    def _has_grown_into(self, latest: Description) -> bool:
        # The id alone is not enough: a copy of the store shares it, but may have grown differently.
        then, now = self.study, study_of(latest)
        later = cubes_of(now)
        return (
            all(latest[key] == self.description[key] for key in ("id", "independent_times"))
            and _fixed(now) == _fixed(then)
            and now.additions[: len(then.additions)] == then.additions
            and all(n in later for n in self.cubes)
            and all(own.slots.items() <= later[n].slots.items() for n, own in self.cubes.items())
        )


def _fixed(study: Study) -> dict[str, Any]:
    return {name: value for name, value in study.options.items() if name not in _MAY_CHANGE}
