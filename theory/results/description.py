"""A store's description: its study, seed and random stream. It is checksummed and kept twice."""

import hashlib
import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from theory.results.location import Damage, Location
from theory.results.study import Description, Study

# The name of an empty array whose attributes hold the backup copy. A plain file would not do,
# since Zarr warns about files in a store that it does not recognise.
COPY = "description"
KEYS = (
    *("format", "format_version", "study", "stream", "environments", "independent_times", "enough"),
    *("history", "methods", "notices", "id", "witnesses", "undo", "failed", "chunks"),
)

_log = logging.getLogger(__name__)


def checksum(attributes: Mapping[str, Any]) -> str:
    """Returns the hash of a description. Attributes that users have added are left out."""
    own = {key: attributes[key] for key in KEYS if key in attributes}
    return hashlib.sha256(json.dumps(own, sort_keys=True).encode()).hexdigest()


def stored_attributes(location: Location) -> tuple[Description, Description]:
    """Returns the root group's attributes and the backup copy. Either is {} if it is unreadable."""
    root, copy = {}, {}
    with suppress(Damage):
        root = location.group().attrs.asdict()
    with suppress(Damage):
        copy = location.array(COPY, ()).array.attrs.asdict()
    return root, copy


def intact(attributes: Description) -> Description | None:
    """Returns the description among these attributes, if its checksum is right."""
    if attributes.get("checksum") != checksum(attributes):
        return None
    return {key: attributes[key] for key in KEYS if key in attributes}


def study_of(description: Description) -> Study:
    """Returns the `Study` that a description records."""
    study = Study.from_json(description["study"], description["history"])
    return replace(study, **{key: description[key] for key in ("methods", "witnesses", "failed")})


def report_notes(location: Location, description: Description) -> None:
    for notice in description["notices"]:
        _log.warning("%s %s", location.name, notice)
    for name, failure in description["failed"].items():
        _log.warning("The case %s has failed, and is left out: %s", name, failure["reason"])


def report_damage(location: Location, key: str) -> None:
    file = location.file(key)
    _log.warning("%s is damaged or missing. No result is lost; a resume repairs it.", file)
