"""The wrong numbers that earlier releases stored, and what their readers are told."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

OUTDATED = (
    "holds wrong results: with SGD or a learner of yours, mcflow 0.3.0 stored one value of a sweep "
    "of noise or init_scale under all of them."
)
_AGAIN = "To compute them right, run the study with its seed in a new store."


def is_outdated(study: Mapping[str, Any]) -> bool:
    """Returns whether mcflow 0.3.0 mixed up the cases of a study with these options."""
    is_stepped = study.get("batch_size") or study.get("learner")
    return bool(is_stepped) and np.size(study["noise"]) * np.size(study["init_scale"]) > 1


def notices(version: int, description: Mapping[str, Any]) -> Iterator[str]:
    """Yields the lasting warnings for results that were stored in a format before 6."""
    study = description["study"]
    if version == 3 and study["observable"] == "singular":
        yield (
            "holds singular values from mcflow 0.1.0, which can be inaccurate below 3e-5 of the "
            f"largest (0.1 with lanczos). {_AGAIN}"
        )
    methods = {study["method"], *description["methods"].values()}
    if study["precision"] == "single" and "lanczos" in methods:
        yield (
            "holds results of lanczos in single precision from before mcflow 0.4.0, which missed "
            f"the top eigenvalue in about 2 of 100,000 draws. {_AGAIN}"
        )
    is_tied = study["observable"] == "singular" and study["init"] == "goe"
    has_tails = study["noise_law"].startswith(("laplace", "student"))
    if "blind" in study["measure"] and (is_tied or has_tails):
        yield (
            "holds blind estimates from before mcflow 0.4.0, which took noise for an outlier too "
            f"often with this start or noise law. {_AGAIN}"
        )
