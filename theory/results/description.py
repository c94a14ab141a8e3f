"""A store's description: its study, seed and random stream. It is checksummed and kept twice."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from theory.errors import InputError, StoreError
from theory.results.busy_files import when_free
from theory.results.known_faults import OUTDATED, is_outdated, notices

FORMAT_VERSION = 6
# The copy is the attributes of an array with no data, since Zarr warns of any other stray file.
ROOT, COPY = "zarr.json", "description/zarr.json"

_KEYS = ("format", "format_version", "study", "stream", "environments")
# What each format added to the description and to the study, with the values that older ones imply.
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
    6: ({"failed": {}, "outdated": False}, {}),
}
KEYS = (*_KEYS, *(key for added, _ in _ADDED.values() for key in added))

Description = dict[str, Any]

_log = logging.getLogger(__name__)


def store_path(store: str | os.PathLike[str]) -> Path:
    # A `Path` has already made s3://bucket into s3:/bucket.
    if re.match(r"[a-zA-Z][\w+.-]+:[/\\:]", text := os.fspath(store)):
        raise InputError(f"the store {text} looks like a URL, but must be a folder on a disk")
    return Path(os.path.expanduser(text))  # noqa: PTH111  `Path`'s raises for an unknown user


def read_file(file: Path | str) -> bytes | None:
    """Returns the file's content, or None if it is missing."""
    try:
        with when_free(lambda: open(file, "rb", buffering=0)) as opened:
            return opened.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def json_object(content: bytes | None) -> dict[str, Any]:
    """Returns the JSON object in a file's content, or an empty one if there is none."""
    try:
        document = json.loads(content or b"")
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def read_json(file: Path | str) -> dict[str, Any]:
    return json_object(read_file(file))


def checksum(attributes: Mapping[str, Any]) -> str:
    """Returns the hash of a description. Attributes that users have added are left out."""
    own = {key: attributes[key] for key in KEYS if key in attributes}
    return hashlib.sha256(json.dumps(own, sort_keys=True).encode()).hexdigest()


def envelope(name: str) -> dict[str, Any]:
    """Returns the Zarr metadata around the attributes, in `ROOT` or `COPY`."""
    if name == ROOT:
        return {"zarr_format": 3, "node_type": "group"}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [],
        "data_type": "bool",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": []}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": False,
        "codecs": [{"name": "bytes"}],
        "dimension_names": [],
    }


def attributes_of(document: Mapping[str, Any]) -> dict[str, Any]:
    attributes = document.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def intact_copy(path: Path, name: str) -> Description | None:
    document = read_json(path / name)
    attributes = attributes_of(document)
    if "checksum" in attributes or attributes.get("format_version") not in (1, 2, 3):
        intact = attributes.get("checksum") == checksum(attributes)
    else:
        intact = attributes.get("format") == "mcflow" and all(key in attributes for key in _KEYS)
    if intact and envelope(name).items() <= document.items():
        return {key: attributes[key] for key in KEYS if key in attributes}
    return None


def read_description(path: Path, report: bool = True) -> Description:
    """Returns the description as the newest format would have it, but for `format_version`.

    The root is written last, so it counts unless it is damaged.
    """
    if not path.exists():
        raise InputError(f"there is no store at {path}")
    root, copy = intact_copy(path, ROOT), intact_copy(path, COPY)
    description = root or copy
    if description is None:
        raise _unreadable(path)
    _require_known_format(path, description["format_version"])
    if report and description["format_version"] > 3 and not (root and copy):
        report_damage(path / (COPY if root else ROOT))
    for version in range(description["format_version"] + 1, FORMAT_VERSION + 1):
        attributes, options = _ADDED[version]
        description |= attributes | {"study": description["study"] | options}
    if (version := description["format_version"]) < 6:
        description["undo"] = [earlier | {"failed": {}} for earlier in description["undo"]]
        description["notices"] = [*description["notices"], *notices(version, description)]
        description["outdated"] = is_outdated(description["study"])
    if report:
        report_notices(path, description)
        report_failures(description)
    return description


def report_notices(path: Path, description: Description) -> None:
    for notice in description["notices"]:
        _log.warning("%s %s", path, notice)
    if description["outdated"]:
        _log.warning("%s %s Resume the store to compute them again.", path, OUTDATED)


def report_failures(description: Description) -> None:
    for name, failure in description["failed"].items():
        _log.warning("The case %s has failed, and is left out: %s", name, failure["reason"])


def report_damage(file: Path) -> None:
    _log.warning("%s is damaged or missing. No result is lost; a resume repairs it.", file)


def _require_known_format(path: Path, version: Any) -> None:
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has store format {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade mcflow"
        )


def _unreadable(path: Path) -> Exception:
    document = read_json(path / ROOT)
    attributes = attributes_of(document)
    if attributes.get("format") == "mcflow":
        _require_known_format(path, attributes.get("format_version"))
    if attributes.get("format") == "mcflow" or any(path.glob("n=*/done")):
        return StoreError(f"{path / ROOT} is damaged or missing, and there is no intact copy of it")
    if document:
        return InputError(f"{path} holds Zarr data, but is not an mcflow store")
    return InputError(f"{path} exists and is not an mcflow store")
