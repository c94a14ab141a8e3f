"""Cross-validates when to stop to estimate the teacher's direction, with no model of the noise.

For inputs x, targets y and any fixed weights w, the mean of y (x·w) over held-out samples points
along the teacher. So this mean can replace the teacher when we score a direction learned from the
other samples. The held-out loss would not do: its minimum is not when the direction is best.

If the targets are not paired one to one with the features, the mean gives only the teacher's left
direction, whose estimate hardly depends on time. So we score the weights' top right singular vector
r instead, by how well x·r correlates with the targets over the held-out samples.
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

    Each direction's sign is chosen to match the direction at `times[clearest]`. A fold holds
    consecutive samples, so that little leaks into the training samples through autocorrelation.
    """
    sums, folds = np.zeros((2, times.size)), min(FOLDS, flow.samples)
    for fold in range(folds):
        held = slice(fold * flow.samples // folds, (fold + 1) * flow.samples // folds)
        rest = flow.without(held)
        if not rest.values.size:
            continue
        _, left, right = top_eigenpairs(rest, times, [as_given], start, workers)
        signs = np.where(left @ left[clearest] < 0, -1, 1)
        # Express the held-out inputs in the eigenbasis of the training inputs.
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
