"""Telling a dataset that holds one model's results from one that was joined from several.

xarray's joins keep the first dataset's attributes, and can drop or override a scalar coordinate
whose values conflict. Names do survive them all, so a model's mark is the name of a coordinate.
"""

import hashlib
import json
import re

import xarray as xr

from theory.errors import InputError
from theory.model import Model
from theory.results.study import KEYED, Study

_MARK = re.compile("model_[0-9a-f]{12}")


def model_mark(study: Study) -> str:
    """Of the options that have no coordinate in every dataset.

    Those at their defaults are left out, so that a new option keeps saved datasets' marks.
    """
    own = study.options | {name: values[0] for name, values in study.sweeps.items()}
    own = Model.from_options(own).options() | dict.fromkeys(study.sweeps, "swept")
    defaults = Model().options()
    chosen = {
        k: v for k, v in own.items() if k not in (*KEYED, "rotation") and v != defaults.get(k)
    }
    # A measured spectrum's last digits differ from one machine to the next.
    rounded = json.loads(json.dumps(chosen), parse_float=lambda text: f"{float(text):.8g}")
    return "model_" + hashlib.sha256(json.dumps(rounded, sort_keys=True).encode()).hexdigest()[:12]


def require_one_model(dataset: xr.Dataset, study: Study) -> None:
    """A dataset with no mark is taken at its word."""
    marks = {name for name in map(str, dataset.variables) if _MARK.fullmatch(name)}
    if marks - {model_mark(study)}:
        raise InputError(
            "this dataset joins results of different models; analyse each model's by themselves"
        )
    for name in study.parameter_names:
        if name not in dataset.coords:
            raise InputError(
                f"this dataset has no coordinate {name}: it was dropped, or results that differ in "
                f"it were joined; join those with xarray.concat(runs, {name!r})"
            )
        if dataset[name].dims not in ((), (name,)):
            raise InputError(
                f"this dataset has {name} along {dataset[name].dims[0]}; join results that differ "
                f"in {name} with xarray.concat(runs, {name!r})"
            )
