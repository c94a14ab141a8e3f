"""Waiting for a file that another process is using.

Windows cannot replace a file that a reader has open, nor open one that is being replaced. Both
pass in a moment, but Zarr does not try again.
"""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

# Elsewhere a PermissionError means that the permission is missing, and waiting does not help.
_PATIENCE_SECONDS = 60 if sys.platform == "win32" else 0
_PAUSE_SECONDS = 0.01

Result = TypeVar("Result")


def when_free(action: Callable[[], Result]) -> Result:
    """Returns the result of `action`, which is tried again for as long as its file may be busy."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return action()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(_PAUSE_SECONDS)
