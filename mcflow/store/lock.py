"""The lock that lets one process at a time write to a store.

It is the system's lock on STORE.lock, which ends with the process. Some network file systems have
none. There the file itself is the lock, and it names its holder.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout, lock_descriptor

from theory import InputError

_WAIT_SECONDS = 0.2  # filelock may need one try to clear a dead holder's file, and one to lock


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds the lock of the store at `path`, or raises InputError if another run has it."""
    path = path.resolve()
    lock_file = path.with_name(path.name + ".lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The holder may be on a node without system locks, even if this node has them.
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
            with suppress(OSError):  # Windows cannot delete an open file
                lock_file.unlink()


def _system_can_lock(folder: Path) -> bool:
    """Returns whether the file system supports locks in this folder.

    filelock's own fallback knows only ENOSYS, but NFS gives ENOLCK, and Cray's DVS 524.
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
