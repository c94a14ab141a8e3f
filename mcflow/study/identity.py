"""The one definition of "the same study", for resumes, growth and merges.

A study's options are of three kinds. The lists (swept values, θ, times and measures) say what is
stored, and may grow. `realizations` and `target_error` say how many realizations are wanted. All
the others determine the results, and never change.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from theory.errors import Floats
from theory.results.marks import inputs_fingerprint
from theory.results.study import SWEEPABLE, as_list
from theory.setup.spectra.eigenbasis import decoded_rotation

AXES = (*SWEEPABLE, "theta", "w", "times")
_GROWING = (*AXES, "measure")
_COUNTS = ("realizations", "target_error")

Options = Mapping[str, Any]


def differing(there: Options, here: Options, may_grow: bool = False) -> list[str]:
    """Returns the names of the options that make these two different studies.

    With `may_grow`, the lists of `here` may hold more values than those of `there`.
    """
    return [
        name
        for name in {**there, **here}
        if name not in _COUNTS
        and not _same(name, there.get(name), here.get(name))
        and not (may_grow and is_longer(name, there.get(name), here.get(name)))
    ]


def is_longer(name: str, old: Any, new: Any) -> bool:
    """Returns whether `name` is a list that may grow, and `new` is a strict superset of `old`."""
    return name in _GROWING and old is not None and set(as_list(old)) < set(as_list(new))


def _same(name: str, old: Any, new: Any) -> bool:
    if old is None or new is None:
        return old is new
    if name in _GROWING:
        return set(as_list(old)) == set(as_list(new))
    if name == "lengths":
        # This option holds the output length of each user's function at each n. Only the lengths
        # that both studies record are compared.
        shared = ((old[function], new[function]) for function in old.keys() & new.keys())
        return all(a[n] == b[n] for a, b in shared for n in a.keys() & b.keys())
    if name == "rotation" and old != new:
        return _close(decoded_rotation(old), decoded_rotation(new), 1e-7)
    if name in ("measured", "teacher") and isinstance(old, tuple) and isinstance(new, tuple):
        return _close(np.array(old), np.array(new), 1e-12)
    return bool(old == new)


def _close(old: Floats, new: Floats, floor: float) -> bool:
    """Returns whether two arrays agree up to rounding differences between machines.

    `floor` is the absolute tolerance, as a fraction of the largest entry of `old`.
    """
    tolerance = floor * np.abs(old).max()
    return old.shape == new.shape and np.allclose(old, new, rtol=1e-9, atol=tolerance)


def same_inputs(there: Options, here: Options) -> bool:
    """Returns whether two studies' options describe the same input data and teacher.

    The data's stored eigenvectors may still differ in sign, or within a repeated eigenvalue.
    """
    return _close(inputs_fingerprint(there), inputs_fingerprint(here), 1e-7)
