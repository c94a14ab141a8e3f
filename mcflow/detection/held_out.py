"""The best time for the direction by cross-validation, which needs no model of the noise.

For any fixed weights w, the mean of y (x·w) over fresh samples points along the teacher. So its
product with a direction that was found without those samples is proportional to that direction's
product with the teacher. The held-out loss would not do: it is least at another time.

Where the targets are not the features, that holds for the left direction alone, which hardly
depends on the time. The right one is judged by how well it correlates with the targets in fresh
samples.
"""

import numpy as np

from mcflow.detection.flow import Flow, as_given
from mcflow.detection.tops import top_eigenpairs
from theory.errors import Floats

FOLDS = 10


def held_out_agreement(
    flow: Flow, times: Floats, clearest: int, start: Floats, workers: int
) -> Floats:
    """Returns how well the direction at each time agrees with held-out samples.

    The directions' signs are aligned with that at the time index `clearest`. Each fold is a run of
    neighbouring samples, so that autocorrelation leaks little.
    """
    sums, folds = np.zeros((2, times.size)), min(FOLDS, flow.samples)
    for fold in range(folds):
        held = slice(fold * flow.samples // folds, (fold + 1) * flow.samples // folds)
        rest = flow.without(held)
        if not rest.values.size:
            continue
        _, left, right = top_eigenpairs(rest, times, [as_given], start, workers)
        signs = np.where(left @ left[clearest] < 0, -1, 1)
        # These are the held-out inputs in the modes of the rest.
        inputs = flow.courses[held] * flow.values @ rest.basis[: flow.values.size]
        if flow.tied:
            weights = rest.fitted(times[clearest], left[clearest])
            pointer = inputs[:, : weights.size] @ weights @ flow.targets[held]
            sums += signs * (left @ (pointer @ rest.basis)), np.ones(times.size) / folds
        else:
            features = right @ inputs.T
            target = flow.targets[held] @ left[clearest]
            sums += signs * (features @ target), np.vecdot(features, features)
    return sums[0] / np.sqrt(np.where(sums[1] > 0, sums[1], 1))
