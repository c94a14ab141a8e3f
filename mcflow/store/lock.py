"""The lock that lets one process at a time write to a store.

It is the operating system's lock on the file STORE.lock, which is released when the process ends.
Some network file systems have no such locks. There, the lock is held while that file exists, and
the file names the process that holds it.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout, lock_descriptor

from theory import InputError

_WAIT_SECONDS = 0.2  # long enough for two tries: one to clear a dead holder's file, one to lock


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds the lock of the store at `path`, or raises InputError if another run has it."""
    path = path.resolve()
    lock_file = path.with_name(path.name + ".lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # If the file names a holder, the holder's machine lacks system locks, so use none here.
        by_system = _system_can_lock(path.parent) and not _names_a_holder(lock_file)
        lock = (FileLock if by_system else SoftFileLock)(lock_file).acquire(_WAIT_SECONDS)
    except Timeout:
        raise InputError(
            f"another run is writing to {path}; if none is, {lock_file} is stale, so delete it"
        ) from None
    except OSError as error:
        raise InputError(f"a store cannot be made at {path}: {error.strerror}") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows the file stays, since it is still open
                lock_file.unlink()


def _system_can_lock(folder: Path) -> bool:
    """Returns whether the file system supports locks in this folder.

    filelock's own test is not enough. It expects the error ENOSYS where locks are missing, but NFS
    gives ENOLCK, and Cray's DVS gives error 524.
    """
    with tempfile.TemporaryFile(dir=folder) as probe:
        try:
            return lock_descriptor(probe.fileno(), blocking=False)
        except OSError:
            return False


def _names_a_holder(lock_file: Path) -> bool:
    try:
        return lock_file.stat().st_size > 0
    except FileNotFoundError:
        return False
