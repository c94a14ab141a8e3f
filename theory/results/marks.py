"""Marks: coordinate names that identify a dataset's model, to catch a join of two models."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from theory.errors import Floats
from theory.model import Model
from theory.results.study import KEYED, Study
from theory.setup.spectra.eigenbasis import decoded_rotation


def inputs_fingerprint(options: Mapping[str, Any]) -> Floats:
    """Returns a vector that identifies the inputs X and any explicit teacher.

    The vector is XXᵀv for a fixed v, followed by the teacher. Each has an entry per input feature.
    """
    vectors, values = decoded_rotation(options["rotation"]), np.array(options["measured"])
    fixed = np.sin(np.arange(1.0, values.size + 1))
    image = vectors @ ((values / values[0]) ** 2 * (fixed @ vectors))
    if isinstance(options["teacher"], str):
        return image
    teacher = np.array(options["teacher"])
    if teacher.ndim == 1:
        # The entries are squared components in the eigenbasis. The last sums over the null space.
        null = values.size - teacher.size + 1
        teacher = np.sqrt(np.append(teacher[:-1], np.full(null, teacher[-1] / null)))
    return np.append(image, teacher @ vectors.T)


def model_marks(study: Study) -> list[str]:
    """Returns names that two studies share only if they simulate the same model.

    The names ignore n, γ, α and λ₋, which every dataset has as coordinates. They also ignore
    options at their defaults, so that adding an option does not change saved datasets' marks.
    """
    own = study.options | {name: values[0] for name, values in study.sweeps.items()}
    own = Model.from_options(own).options() | dict.fromkeys(study.sweeps, "swept")
    defaults = Model().options()
    chosen = {
        k: v for k, v in own.items() if k not in (*KEYED, "rotation") and v != defaults.get(k)
    }
    if own["learner"] or (own["temperature"] and study.method != "implicit"):
        chosen["times"] = sorted(study.times)  # the trajectory depends on which times are stored
    if study.basis != "modes":
        chosen["basis"] = study.basis
    # Round to 8 digits, since a measured spectrum's last digits differ between machines.
    rounded = json.loads(json.dumps(chosen), parse_float=lambda text: f"{float(text):.8g}")
    marks = [f"model_{_digest(rounded)}"]
    if study.options["rotation"]:
        entries = inputs_fingerprint(study.options)
        sums = np.cos(np.outer([1, 2, 3], np.arange(entries.size))) @ entries
        marks.append(f"inputs_{_digest((np.round(sums, 5) + 0.0).tolist())}")
    return marks


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
