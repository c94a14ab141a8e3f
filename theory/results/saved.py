"""Results that are not a store's folder: a zipped store, and a dataset that xarray saved."""

import atexit
import json
import logging
import shutil
import tempfile
import zipfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from theory.errors import InputError, StoreError
from theory.results.description import ROOT, attributes_of, read_json
from theory.results.known_faults import OUTDATED, is_outdated

if TYPE_CHECKING:
    import xarray as xr

_log = logging.getLogger(__name__)


def unzipped(path: Path) -> Path:
    """Returns the path, or for a zip file the store in a copy that lasts until Python exits."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    found = path.stat()
    return _extracted(path.resolve(), found.st_mtime_ns, found.st_size)


@cache
def _extracted(path: Path, *_: int) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="mcflow-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > shutil.disk_usage(folder).free:
                raise StoreError(f"{folder.parent} has no room for {path}; unzip it elsewhere")
            archive.extractall(folder)
    except zipfile.BadZipFile as error:
        raise StoreError(f"{path} is damaged: {error}") from None
    groups = {file.parent for name in (ROOT, ".zgroup") for file in folder.rglob(name)}
    if len(roots := [group for group in groups if groups.isdisjoint(group.parents)]) != 1:
        raise InputError(f"{path} holds {len(roots)} stores, but must hold one")
    return roots[0]


def is_saved_dataset(path: Path) -> bool:
    """Returns whether this is no store, but may be what `to_netcdf` or `to_zarr` wrote."""
    if path.is_file():
        return True
    attributes = attributes_of(read_json(path / ROOT)) or read_json(path / ".zattrs")
    return "format" not in attributes and isinstance(attributes.get("study"), str)


def saved_dataset(path: Path) -> "xr.Dataset":
    """Returns the saved dataset, which is read lazily."""
    import xarray as xr

    try:
        if path.is_dir():
            dataset = xr.open_zarr(path, consolidated=False)
        else:
            dataset = xr.open_dataset(path, chunks={})
    except ValueError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is not an mcflow store, and xarray says: {cause}") from None
    if "study" not in dataset.attrs:
        raise InputError(f"{path} holds a dataset, but not one of mcflow's results")
    releases = {each["mcflow"] for each in json.loads(dataset.attrs.get("environments", "[]"))}
    if releases == {"0.3.0"} and is_outdated(json.loads(dataset.attrs["study"])):
        _log.warning("%s %s Resume its store, and save that again.", path, OUTDATED)
    return dataset
