"""The size of the noise, and whether it looks white.

A teacher adds a rank-one term to the targets, so removing their top singular component leaves the
noise. This works even with so few samples that a least-squares fit would leave no residual.
"""

from typing import NamedTuple

import numpy as np

from mcflow.detection.flow import Flow
from theory.errors import Floats

_EDGE = 3.27  # Tracy–Widom's quantile at 0.999
_UNEVEN, _FOLLOWS = 4.0, 3.0  # thresholds for the z-scores from `_unevenness` and `_following`
_ROUNDING = 1e-6  # noise below this fraction of the top component is taken for rounding error


class Noise(NamedTuple):
    size: float  # the noise's standard deviation, in units of `Flow.target_unit`
    fault: str  # why the noise does not look white, or ""


def examine(flow: Flow, center: bool) -> Noise:
    rows, n = flow.samples - center, flow.outputs
    if n == 1:
        return Noise(np.nan, "one target cannot show it")
    left, values, right = np.linalg.svd(flow.targets, full_matrices=False)
    squares = values**2 * flow.samples
    variance = squares[1:].sum() / max((rows - 1) * (n - 1), 1)
    if variance <= (faintest := _ROUNDING**2 * squares[0] / (rows * n)):
        variance = faintest
    elif squares[1] > variance * _edge(rows - 1, n - 1):
        return Noise(np.sqrt(variance), "a second component of the targets stands out")
    else:
        rest = flow.targets - values[0] * np.outer(left[:, 0], right[0])
        rest = rest @ flow.basis.T if flow.tied else rest
        if _unevenness(squares[1:], rest, rows - 1, n - 1) > _UNEVEN:
            return Noise(np.sqrt(variance), "it is correlated, or uneven in size")
    if squares[0] > variance * _edge(rows, n) and _following(flow, left[:, 0], right[0]) < _FOLLOWS:
        return Noise(np.sqrt(variance), "the targets share a factor that the inputs do not explain")
    return Noise(np.sqrt(variance), "")


def _edge(rows: int, columns: int) -> float:
    """Returns the 0.999 quantile of unit white noise's top squared singular value (Johnstone)."""
    a, b = np.sqrt(max(rows, 1) - 0.5), np.sqrt(columns - 0.5)
    return (a + b) ** 2 + _EDGE * (a + b) * np.cbrt(1 / a + 1 / b)


def _unevenness(squares: Floats, rest: Floats, rows: int, columns: int) -> float:
    """Returns John's sphericity statistic of the noise `rest`, a z-score for white noise.

    `squares` holds the noise's squared singular values.
    """
    spread = columns * np.sum((squares / squares.sum()) ** 2) - 1
    rest = rest**2
    kurtosis = np.mean(rest**2) / np.mean(rest) ** 2
    return (rows * spread - columns - (kurtosis - 2)) / 2


def _following(flow: Flow, course: Floats, direction: Floats) -> float:
    """Returns a z-score of how well the inputs explain a component of the targets.

    `course` and `direction` are the component's singular vectors over the samples and the targets.
    The z-score is maximized over time, since the inputs' low-variance directions are learned late.
    """
    filters = flow.filters(flow.default_times())
    along = np.sqrt(flow.samples) * course @ flow.courses
    if not flow.tied:
        # The targets do not match the features, so `direction` cannot be compared with `along`.
        # Use a weighted sum of `along**2` instead, whose entries are χ² for pure noise.
        weights = filters * flow.values
        return np.max(weights @ (along**2 - 1) / np.sqrt(2 * np.vecdot(weights, weights)))
    filtered = filters * direction[: flow.values.size]
    lengths = np.maximum(np.linalg.norm(filtered, axis=1), np.finfo(float).tiny)
    return np.max(filtered @ along / lengths)
