"""Checks a store's path or URL. It avoids importing Zarr, so that commands start quickly."""

import os
import re
from pathlib import Path

from theory.errors import InputError

Address = Path | str  # a str is a URL, which is allowed only for reading


def is_url(store: str | os.PathLike[str]) -> bool:
    # One slash is enough to match, since `Path` turns s3://bucket into s3:/bucket.
    return bool(re.match(r"[a-zA-Z][\w+.-]+:[/\\:]", os.fspath(store)))


def store_path(store: str | os.PathLike[str]) -> Path:
    """Returns the store's folder. Raises InputError for a URL or a store object."""
    if not isinstance(store, str | os.PathLike):
        raise InputError(f"the store is a {type(store).__name__}, but must be a folder on a disk")
    if is_url(store):
        raise InputError(f"the store {store} looks like a URL, but must be a folder on a disk")
    return Path(os.path.expanduser(store))  # noqa: PTH111  pathlib raises on an unknown ~user


def store_address(store: str | os.PathLike[str]) -> Address:
    """Returns the URL or the path of a store that is only read."""
    return store if isinstance(store, str) and is_url(store) else store_path(store)
