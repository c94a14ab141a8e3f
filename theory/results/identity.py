"""The one definition of "the same study", for resumes, growth, merges and joins.

A study's options are of three kinds. Its axes and measures say what is stored, and may grow. Its
counts say how many realizations are wanted. All the others decide the numbers, and never change.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from theory.errors import Floats
from theory.model import Model
from theory.results.study import KEYED, SWEEPABLE, Study, as_list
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
    """Returns whether `new` holds every value of the axis `old`, and more."""
    return name in _GROWING and old is not None and set(as_list(old)) < set(as_list(new))


def _same(name: str, old: Any, new: Any) -> bool:
    if old is None or new is None:
        return old is new
    if name in _GROWING:
        return set(as_list(old)) == set(as_list(new))
    if name == "lengths":  # each is found when its function is first called at that n
        shared = ((old[function], new[function]) for function in old.keys() & new.keys())
        return all(a[n] == b[n] for a, b in shared for n in a.keys() & b.keys())
    if name == "rotation" and old != new:
        return _close(decoded_rotation(old), decoded_rotation(new), 1e-7)
    if name in ("measured", "teacher") and isinstance(old, tuple) and isinstance(new, tuple):
        return _close(np.array(old), np.array(new), 1e-12)
    return bool(old == new)


def _close(old: Floats, new: Floats, floor: float) -> bool:
    """Returns whether two arrays differ only as eigendecompositions do between machines."""
    tolerance = floor * np.abs(old).max()
    return old.shape == new.shape and np.allclose(old, new, rtol=1e-9, atol=tolerance)


def same_inputs(there: Options, here: Options) -> bool:
    """Returns whether two sets of stored eigenvectors describe the same data and teacher.

    The eigenvectors themselves may still differ, in their signs and among equal eigenvalues.
    """
    return _close(_fingerprint(there), _fingerprint(here), 1e-7)


def _fingerprint(options: Options) -> Floats:
    """Returns XXᵀ times a fixed vector, and then a given teacher, both in the features' basis."""
    vectors, values = decoded_rotation(options["rotation"]), np.array(options["measured"])
    fixed = np.sin(np.arange(1.0, values.size + 1))
    image = vectors @ ((values / values[0]) ** 2 * (fixed @ vectors))
    if isinstance(options["teacher"], str):
        return image
    teacher = np.array(options["teacher"])
    if teacher.ndim == 1:  # it has a mass for each live mode, and one that the null modes share
        null = values.size - teacher.size + 1
        teacher = np.sqrt(np.append(teacher[:-1], np.full(null, teacher[-1] / null)))
    return np.append(image, teacher @ vectors.T)


def model_marks(study: Study) -> list[str]:
    """Returns names that two studies share only if they simulate the same model.

    They leave out n, γ, α and λ₋, which every dataset has as coordinates, and the options at their
    defaults, so that a new option does not change the marks of saved datasets.
    """
    own = study.options | {name: values[0] for name, values in study.sweeps.items()}
    own = Model.from_options(own).options() | dict.fromkeys(study.sweeps, "swept")
    defaults = Model().options()
    chosen = {
        k: v for k, v in own.items() if k not in (*KEYED, "rotation") and v != defaults.get(k)
    }
    if own["learner"] or (own["temperature"] and study.method != "implicit"):
        chosen["times"] = sorted(study.times)  # since the path depends on them
    # A measured spectrum's last digits differ from one machine to the next.
    rounded = json.loads(json.dumps(chosen), parse_float=lambda text: f"{float(text):.8g}")
    marks = [f"model_{_digest(rounded)}"]
    if study.options["rotation"]:
        entries = _fingerprint(study.options)
        sums = np.cos(np.outer([1, 2, 3], np.arange(entries.size))) @ entries
        marks.append(f"inputs_{_digest((np.round(sums, 5) + 0.0).tolist())}")
    return marks


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
