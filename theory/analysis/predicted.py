"""The theory's predictions for stored cases, solved in batches for speed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from theory.dyson.bulk import Bulk
from theory.dyson.edge import Fold
from theory.dyson.family import Family
from theory.dyson.outlier import threshold, top_outlier
from theory.dyson.profile import Profile
from theory.errors import Floats
from theory.finite.prediction import Prediction, predict
from theory.model import Model, checked_theta, with_unknowns
from theory.results.selection import CaseResults

# Where the bulk's distribution function is evaluated, in units of the edge. The points are denser
# near zero, where modes with little noise make a narrow peak.
BULK_POINTS = np.append(np.geomspace(1e-4, 0.03, 8), np.linspace(0.05, 1, 32))

MOST_CASES, _MOST_POINTS = 512, 8192  # the most cases and (case, θ, time) points in one batch
_EDGELESS = (np.inf, np.inf, np.nan, 0)  # the `Limits` where a bulk has no edge
_COLUMNS = ("edge", "bare", *Prediction._fields)


class Limits(NamedTuple):
    """The theory at N = ∞, over (direction, theta or w, time)."""

    edge: Floats
    theta_c: Floats
    outlier: Floats
    overlap: Floats


class Predicted(NamedTuple):
    limits: Limits
    # Each direction's prediction at this N, as if the teacher had no other direction. The arrays
    # are over (direction, theta or w, time).
    alone: Prediction
    edge: Floats  # the bulk's edge, over time, for the model made discrete at this N
    bare: Floats  # the mean top eigenvalue at this N with no teacher, over time


def predictions(cases: Iterable[CaseResults]) -> Iterator[Predicted]:
    """Yields each case's predictions. The cases must come from one dataset."""
    for batch in _batches(cases):
        directions, times = range(batch[0].model.rank), batch[0].times
        theta = checked_theta([case.theta for case in batch])
        limits = [
            _solved([c.limit.direction(a) for c in batch], _limits, times, theta, fill=_EDGELESS)
            for a in directions
        ]
        alone = [_alone(batch, a, theta) for a in directions]
        for own, (edge, bare, *sized) in zip(np.stack(limits, 2), np.stack(alone, 2), strict=True):
            yield Predicted(Limits(*own), Prediction(*sized), edge[0, 0], bare[0, 0])


def bulk_laws(cases: Iterable[CaseResults]) -> Iterator[Floats]:
    """Yields each case's predicted bulk distribution function, over (time, `BULK_POINTS`)."""

    def law(profile: Profile, fold: Fold) -> Any:
        return Bulk(profile, None).cdf((fold.position * profile.unit)[:, None] * BULK_POINTS).T

    for batch in _batches(cases):
        models = [case.realized.direction(0) for case in batch]
        yield from _solved(models, law, batch[0].times)[:, :, 0].swapaxes(1, 2)


def _batches(cases: Iterable[CaseResults]) -> Iterator[list[CaseResults]]:
    """Yields batches of consecutive cases whose arrays have similar lengths, to limit padding."""
    for _, group in groupby(cases, lambda case: (_mode_count(case) // 8).bit_length()):
        similar = list(group)
        step = max(min(MOST_CASES, _MOST_POINTS // similar[0].theta.size), 1)
        yield from (similar[start : start + step] for start in range(0, len(similar), step))


def _mode_count(case: CaseResults) -> int:
    return case.realized.direction(0).setup.modes.fractions.size


def _solved(
    models: Sequence[Model],
    function: Callable[..., Sequence[Floats]],
    times: Floats,
    *others: Floats,
    fill: Any = np.nan,
) -> Floats:
    """Solves each model's Dyson equation, and returns the arrays that `function` makes from it.

    The result is over (model, array, theta or w, time). It is `fill` where a bulk has no edge.
    """
    lost = np.array([model.setup.edgeless(times) for model in models])[:, None]
    members = np.arange(len(models))[:, None, None]
    family = Family.of([model.setup for model in models])
    columns = family.map(function, members, np.where(lost, 0, times), *others)
    return np.where(lost[:, None], np.reshape(fill, (-1, 1, 1)), np.stack(columns, axis=1))


def _limits(profile: Profile, fold: Fold, theta: Floats) -> Limits:
    edge = fold.position * profile.unit
    return Limits(edge, threshold(profile, fold), *top_outlier(profile, fold, theta))


def _alone(batch: Sequence[CaseResults], a: int, theta: Floats) -> Floats:
    """Returns the finite-N predictions for direction `a`, as if it were the teacher's only one.

    They are over (case, name in `_COLUMNS`, theta, time).
    """
    models = [case.model.direction(a) for case in batch]
    found = _at_size(batch, models, theta)
    if not models[0].setup.random_teacher and batch[0].model.setup.taught.scatters:
        # With a continuous spectrum, a teacher with several directions varies between realizations,
        # but the teachers of `models` are fixed. So widen the errors to those of a random teacher.
        drawn = _at_size(batch, [replace(model, teacher="random") for model in models], theta)
        wider = [name.endswith(("_spread", "_uncertainty")) for name in _COLUMNS]
        found[:, wider] = np.maximum(found, drawn)[:, wider]
    return found


def _at_size(batch: Sequence[CaseResults], models: Sequence[Model], theta: Floats) -> Floats:
    """Returns each model's predictions at its case's size, over (case, `_COLUMNS`, theta, time).

    This is a batched form of `realized_prediction`.
    """
    pairs = list(zip(batch, models, strict=True))
    realized = [case.realized if own is case.model else own.at_size(case.n) for case, own in pairs]
    sizes, times = np.array([case.n for case in batch], float)[:, None, None], batch[0].times
    function = partial(_columns, random=models[0].setup.random_teacher)
    found = _solved(realized, function, times, theta, sizes)
    for model, own in zip(models, found, strict=True):
        own[2:] = with_unknowns(model.setup, Prediction(*own[2:]), times)
    return found


def _columns(profile: Profile, fold: Fold, theta: Floats, n: Floats, random: bool) -> list[Floats]:
    bare, own = (predict(profile, fold, each, n, random) for each in (0 * theta, theta))
    return [fold.position * profile.unit, bare.top, *own]
