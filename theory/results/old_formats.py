"""Reading stores of formats 1 to 5 as format 6, and warning of their known wrong results.

Such a store has a Zarr group for each case (a point of the parameter sweep), named by the case's
parameters. Each later addition of θ, times or measures gave every case another group. These groups
are called patches, and the first is patch 0. A patch corresponds to a `study.Box` in format 6.
"""

import json
import logging
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from zarr.storage import WrapperStore

from theory.errors import Floats, StoreError
from theory.results.case import Case, Flags, compact_name
from theory.results.cube import Arrays, Cube, Index
from theory.results.description import KEYS
from theory.results.location import Damage, Location, StoredArray
from theory.results.study import Addition, Description, History, Study
from theory.results.tiles import crossed, places, tiles, whole
from theory.results.variables import Variable

GROUPS = "n=*,*"  # a glob that matches the names of the cases' groups
# The keys that each format added to (the description, the study), with defaults for older stores.
_ADDED: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {
    2: ({"independent_times": False, "enough": {}}, dict.fromkeys(["w", "part", "target_error"])),
    3: (
        {},
        dict.fromkeys(["gaussian", "measured", "samples", "step_size"])
        | {"momentum": 0.0, "weight_decay": 0.0, "observable": "symmetric"},
    ),
    4: (
        {"history": {}, "methods": {}, "notices": []},
        {"precision": "double", "measure": [], "lengths": {}}
        | {"strengths": [1.0], "noise_law": "gaussian", "rotation": None},
    ),
    5: (
        {"id": None, "witnesses": {}, "undo": []},
        {"init": "goe", "aspect": None, "right_overlaps": False}
        | {"temperature": 0.0, "batch_size": None, "learner": None},
    ),
    6: ({"failed": {}, "chunks": {}}, {}),
}
_MIXED_UP = (
    "holds wrong results: with SGD or a learner of yours, mcflow 0.3.0 stored one value of a sweep "
    "of noise or init_scale under all of them. Resume the store to compute them again."
)
_AGAIN = "To compute them right, run the study with its seed in a new store."


def without_checksum(attributes: Description) -> Description | None:
    """Returns the description in `attributes` if its format is 1 to 3 (no checksum), else None."""
    is_old = attributes.get("format") == "mcflow" and attributes.get("format_version") in (1, 2, 3)
    if not is_old or "checksum" in attributes or not attributes.keys() >= {*KEYS[:5]}:
        return None
    return {key: attributes[key] for key in KEYS if key in attributes}


def as_newest(stored: Description) -> Description:
    """Returns an old description converted to format 6.

    `format_version` keeps its old value, and the old `history` is kept under the key `groups`.
    """
    version, old = stored["format_version"], dict(stored)
    for attributes, options in (added for later, added in _ADDED.items() if later > version):
        old |= attributes | {"study": old["study"] | options}
    study = Study.from_json(old["study"])
    names = {_group_name(case, old["history"]): case.name for case in study.cases}
    # Record the cases' order. Before format 5, it decided which realizations each part of a split
    # study computed.
    turns = old["history"].get("turns") or (names if version < 5 and study.part else ())
    turns = tuple(names.get(name, name) for name in turns)

    # Order the cases so that undoing an extension of the study only removes cases from the end.
    states = [old]
    for earlier in reversed(old["undo"]):
        states.insert(0, earlier | {"study": states[0]["study"] | earlier["study"]})
    order, converted = dict[str, None](), []
    for state in states:
        own = study if state is old else Study.from_json(state["study"])
        order |= dict.fromkeys(case.name for case in own.cases)
        history = History(tuple(_additions(_patches(state["history"], own))), tuple(order), turns)
        by_name = {
            key: {names[name]: value for name, value in state[key].items()}
            for key in ("methods", "enough")
        }
        converted.append(by_name | {"history": history.to_json(), "failed": {}})
    return (old | converted[-1]) | {
        "undo": [entry | new for entry, new in zip(old["undo"], converted, strict=False)],
        "notices": [*old["notices"], *_notices(version, old), *[_MIXED_UP] * is_outdated(old)],
        "groups": old["history"],
    }


def is_outdated(description: Description) -> bool:
    """Returns whether all the store's results are wrong, so that an upgrade drops them."""
    return description["format_version"] < 6 and _is_mixed_up(description["study"])


def to_be_upgraded(description: Description) -> Description:
    """Returns the description, marked so that a reader skips damaged or wrong results."""
    return description | {"salvaged": True}


def once_upgraded(description: Description) -> Description:
    upgraded = {key: description[key] for key in KEYS} | {"format_version": 6}
    if is_outdated(description):
        # The wrong results are dropped. A new id makes open readers see the store as replaced.
        upgraded |= {"notices": description["notices"][:-1], "id": secrets.token_hex(8)}
    return upgraded


def _group_name(case: Case, history: Mapping[str, Any]) -> str:
    """Returns the name of a case's group.

    If an extension of the study began to sweep a parameter, the cases that have the parameter's
    original value leave it out of their names.
    """
    unnamed = history.get("unnamed", {})
    return compact_name({k: v for k, v in case.parameters.items() if v != unnamed.get(k)})


def _patches(history: Mapping[str, Any], study: Study) -> list[Addition]:
    """Returns the θ, times and measures that each patch holds, starting with patch 0."""
    patches = [Addition.from_json(patch) for patch in history.get("patches", ())]
    return patches or [Addition(study.grid, study.times, study.measure)]


def _additions(patches: list[Addition]) -> Iterator[Addition]:
    seen: tuple[set[Any], ...] = set(), set(), set()
    for patch in patches:
        pairs: list[Any] = list(zip(patch, seen, strict=True))
        yield Addition(*(tuple(v for v in values if v not in known) for values, known in pairs))
        for values, known in pairs:
            known.update(values)


def _is_mixed_up(study: Mapping[str, Any]) -> bool:
    is_stepped = study.get("batch_size") or study.get("learner")
    return bool(is_stepped) and np.size(study["noise"]) * np.size(study["init_scale"]) > 1


def _notices(version: int, description: Description) -> Iterator[str]:
    """Yields a warning for each fault of an earlier release that affects this store."""
    study = description["study"]
    if version == 3 and study["observable"] == "singular":
        yield (
            "holds singular values from mcflow 0.1.0, which can be inaccurate below 3e-5 of the "
            f"largest (0.1 with lanczos). {_AGAIN}"
        )
    methods = {study["method"], *description["methods"].values()}
    if study["precision"] == "single" and "lanczos" in methods:
        yield (
            "holds results of lanczos in single precision from before mcflow 0.4.0, which missed "
            f"the top eigenvalue in about 2 of 100,000 draws. {_AGAIN}"
        )
    is_tied = study["observable"] == "singular" and study["init"] == "goe"
    has_tails = study["noise_law"].startswith(("laplace", "student"))
    if "blind" in study["measure"] and (is_tied or has_tails):
        yield (
            "holds blind estimates from before mcflow 0.4.0, which took noise for an outlier too "
            f"often with this start or noise law. {_AGAIN}"
        )


def check_saved(name: str, attributes: Mapping[str, Any]) -> None:
    """Warns if a dataset with these attributes was saved from a store with wrong results."""
    releases = {each["mcflow"] for each in json.loads(attributes.get("environments", "[]"))}
    if releases == {"0.3.0"} and _is_mixed_up(json.loads(attributes["study"])):
        logging.getLogger(__name__).warning("%s %s", name, _MIXED_UP)


class _EveryChunk(WrapperStore[Any]):
    """A store in which a missing chunk is an error, since the old formats wrote every chunk."""

    async def get(self, key: str, *arguments: Any, **keywords: Any) -> Any:
        found = await super().get(key, *arguments, **keywords)
        # Only mcflow's chunk names start with "c.". A copy made by xarray may omit all-NaN chunks.
        if found is None and key.rpartition("/")[2].startswith("c."):
            raise FileNotFoundError(key)
        return found


class Groups(Arrays):
    """Reads the old per-case groups of one size N as if they were a format 6 `Cube`."""

    def __init__(self, location: Location, cube: Cube, description: Description) -> None:
        super().__init__(replace(location, store=_EveryChunk(location.store)), cube)
        self._description, self._history = description, description["groups"]
        self._patches = _patches(self._history, cube.study)

    def _array(self, slot: int, k: int, name: str, axes: tuple[str, ...]) -> StoredArray:
        group = _group_name(self.cube.cases[slot], self._history) + f",patch={k}" * bool(k)
        if (key := f"{group}/{name}") not in self._opened:
            self._opened[key] = self.location.array(key, axes)
        return self._opened[key]

    def _results(self, slot: int, k: int, variable: Variable) -> StoredArray:
        return self._array(slot, k, variable.name, self.cube.cases[slot].axes(variable))

    def _variables(self, k: int) -> list[Variable]:
        names = self.cube.study.boxes[k].variables
        return [variable for variable in self.cube.cases[0].variables if variable.name in names]

    def done(self) -> Flags:
        """Returns which results are stored, over (case, realization, patch).

        In an upgrade every file is read, and damaged rows count as not done instead of raising.
        """
        (cases, count, *_), salvaged = self.cube.shape, "salvaged" in self._description
        done = np.zeros((cases, count, len(self._patches)), bool)
        if salvaged and is_outdated(self._description):
            return done
        for slot, k in np.ndindex(cases, len(self._patches)):
            if self._description["format_version"] < 4:
                self._require_same_study(slot)
            try:
                flags = self._array(slot, k, "done", ("realization",))
                done[slot, :, k] = flags.padded(whole([count]), False)
            except Damage:
                # A group that was still being created has no `done` array, but no results either.
                done[slot, :, k] = self._whole_rows(slot, k)
                if done[slot, :, k].any() and not salvaged:
                    raise
            else:
                if salvaged and done[slot, :, k].any():
                    done[slot, :, k] &= self._whole_rows(slot, k, flagged=True)
        return done

    def _whole_rows(self, slot: int, k: int, flagged: bool = False) -> Flags:
        """Returns a mask of the intact realizations in patch `k` of the case with index `slot`.

        `flagged` says that the caller also checks the `done` flags. Only then does an all-NaN row
        count as intact, and only in a variable for which NaN is a valid result.
        """
        is_whole = np.ones(count := self.cube.shape[1], bool)
        for variable in self._variables(k):
            sound = np.zeros(count, bool)
            try:
                array = self._results(slot, k, variable)
            except Damage:
                return sound
            for (rows,) in tiles(whole([min(count, array.array.shape[0])]), array.array.chunks[:1]):
                try:
                    nan = np.isnan(array.read([rows])).reshape(rows.stop - rows.start, -1)
                except Damage:
                    continue
                sound[rows] = (flagged or ~nan.all(1)) if variable.may_be_nan else ~nan.any(1)
            is_whole &= sound
        return is_whole

    def _require_same_study(self, slot: int) -> None:
        """Raises StoreError if the arrays contradict a description that has no checksum."""
        case, variable = self.cube.cases[slot], self._variables(0)[0]
        try:
            grids = [self._array(slot, 0, name, (name,)).read() for name in self.cube.axes[2:]]
            array = self._results(slot, 0, variable)
        except Damage:
            return
        same_grids = np.array_equal(grids[0], case.grid) and np.array_equal(grids[1], case.times)
        if not same_grids or array.array.shape[1:] != case.shape_of(variable)[1:]:
            raise StoreError(
                f"{self.location.file('zarr.json')} contradicts {self.location.file(array.key)}, "
                "so it was damaged or edited; put its study right by hand"
            )

    def _within(self, k: int, grid: Any, times: Any) -> tuple[list[Any], list[Any]]:
        """Returns two pairs of (θ indices, time indices) for the requested points in patch `k`.

        The first pair indexes the request (`grid` and `times`), and the second indexes the patch.
        """
        study, patch = self.cube.study, self._patches[k]
        axes = (study.stored_grid[grid], patch.grid), (study.stored_times[times], patch.times)
        own = [np.flatnonzero(np.isin(values, among)) for values, among in axes]
        return own, [places(v[i], among) for (v, among), i in zip(axes, own, strict=True)]

    def values(self, variable: Variable, index: Index, wanted: Flags) -> Floats:
        slots, rows, grid, times = index
        result = np.full((*wanted.shape, *self.cube.shape_of(variable)[4:]), np.nan)
        for k in (k for k in range(len(self._patches)) if variable in self._variables(k)):
            own, there = self._within(k, grid, times)
            if not (own[0].size and own[1].size):
                continue
            flags = wanted[:, :, own[0][0], own[1][0]]
            for i in np.flatnonzero(flags.any(axis=1)):
                array, picked = self._results(slots[i], k, variable), np.flatnonzero(flags[i])
                values = array.read([rows[picked], *there])
                if not variable.may_be_nan and np.isnan(values).any():
                    first = np.argwhere(np.isnan(values))[0]
                    point = rows[picked][first[0]], there[0][first[1]], there[1][first[2]]
                    raise array.missing([*point, *first[3:]])
                result[i][*crossed(picked, *own), *whole(values.shape[3:])] = values
        return result

    def theta(self, wanted: Flags) -> Floats:
        cases, _, *points = self.cube.shape
        theta = np.full((cases, *points), np.nan)
        for slot, k in np.ndindex(cases, len(self._patches)):
            own, there = self._within(k, *whole(points))
            try:
                theta[slot][crossed(*own)] = self._array(slot, k, "theta", ("w", "time")).read(
                    there
                )
            except Damage:  # θ can be computed again from the study
                study, case = self.cube.study, self.cube.cases[slot]
                order = places(study.stored_grid, case.grid), places(study.stored_times, case.times)
                theta[slot] = case.theta[np.ix_(*order)]
        return theta

    def check(self) -> None:
        """Does nothing, since an upgrade rewrites the metadata and the coordinates."""
