"""The lock that lets one process at a time write to a store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from theory import InputError


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds the lock of the store at `path`, or raises InputError if another run has it."""
    path = path.resolve()
    lock_file = path.with_name(path.name + ".lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        # With no flock the file itself is the lock, and one left by another host stays.
        raise InputError(
            f"another run is writing to {path}; if none is, {lock_file} is stale, so delete it"
        ) from None
    except OSError as error:
        raise InputError(f"a store cannot be made at {path}: {error.strerror}") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file
                lock_file.unlink()
