"""Chooses the `Timeline` class for an optimizer. A timeline finds when an outlier exists."""

from collections.abc import Sequence

import numpy as np

from theory.dyson.family import Family
from theory.setup.definition import Setup
from theory.setup.optimizer import GradientFlow, Optimizer, Steps
from theory.windows.steps import StepTimeline
from theory.windows.timeline import Timeline

_KINDS: dict[type[Optimizer], type[Timeline]] = {GradientFlow: Timeline, Steps: StepTimeline}


def timeline(models: Sequence[Setup]) -> Timeline:
    """Returns one timeline for all `models`.

    They may differ only in their spectra, teacher masses and scalar parameters such as γ.
    """
    kind = _KINDS[type(models[0].optimizer)]
    return kind(Family.of(models), np.array([kind.span(model) for model in models]))
