"""The best time for the direction by cross-validation, which needs no model of the noise.

For any fixed weights w, the mean of y (x·w) over fresh samples points along the teacher. So its
product with a direction that was found without those samples is proportional to that direction's
product with the teacher. The held-out loss would not do: it is least at another time.
"""

import numpy as np

from mcflow.detection.flow import Flow, as_given
from mcflow.detection.tops import top_eigenpairs
from theory.errors import Floats

FOLDS = 10


def held_out_agreement(
    flow: Flow, times: Floats, clearest: int, start: Floats, workers: int
) -> Floats:
    """Returns, for each time, a multiple of the top eigenvector's product with the teacher.

    The weights w are those that the flow has fitted at the time numbered `clearest`. Each fold is
    a run of neighbouring samples, so that autocorrelation leaks little.
    """
    agreement, folds = np.zeros(times.size), min(FOLDS, flow.samples)
    for fold in range(folds):
        held = slice(fold * flow.samples // folds, (fold + 1) * flow.samples // folds)
        rest = flow.without(held)
        if not rest.values.size:
            continue
        vectors = top_eigenpairs(rest, times, [as_given], start, workers)[1]
        weights = rest.fitted(times[clearest], vectors[clearest])
        weights = rest.basis[: flow.values.size, : weights.size] @ weights
        pointer = flow.courses[held] @ (flow.values * weights) @ flow.targets[held]
        signs = np.where(vectors @ vectors[clearest] < 0, -1, 1)
        agreement += signs * (vectors @ (pointer @ rest.basis))
    return agreement
