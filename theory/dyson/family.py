"""Batches of models that differ only in their modes and in scalar parameters such as γ.

A mode is an eigenvector of the inputs' covariance. Each model in a batch is called a member.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from theory.dyson.edge import top_edge
from theory.dyson.profile import Profile
from theory.errors import Floats
from theory.setup.definition import Modes, Setup
from theory.setup.parameters import SCALARS

# The most rows × modes in one batch. This keeps a batch in cache and bounds the memory.
_BATCH_ELEMENTS = 30_000


@dataclass(frozen=True)
class Family:
    modes: Modes  # each array has a row for each member
    varied: dict[str, Floats]  # the scalars in which members differ
    model: Setup  # gives the scalars that all members share

    @staticmethod
    def of(models: Sequence[Setup]) -> "Family":
        # The check is made here because every prediction that involves the teacher builds a family.
        models[0].require_one_direction("this prediction")
        members = [model.modes for model in models]
        # Pad shorter rows with zero-weight copies of a mode, which change no sum or maximum.
        table = np.zeros((3, len(members), max(modes.fractions.size for modes in members)))
        for row, modes in enumerate(members):
            table[0, row] = modes.singular_values[0]
            table[:, row, : modes.fractions.size] = modes
        # A model has no attribute for a spectrum's parameter such as α. The modes reflect those
        # parameters, so they can be skipped.
        columns = {name: [getattr(model, name, None) for model in models] for name in SCALARS}
        varied = {
            name: np.array(column) for name, column in columns.items() if len(set(column)) > 1
        }
        return Family(Modes(*table), varied, models[0])

    def profile(self, members: ArrayLike, t: Floats) -> Profile:
        rows = np.asarray(members)
        values, fractions, masses = (column[rows] for column in self.modes)
        model = self._with_columns(rows)
        filters = model.filters(values, t)
        filters = filters._replace(f=filters.f * model.strengths[0])
        return Profile.build(model, fractions, masses, filters)

    def _with_columns(self, rows: np.ndarray) -> Setup:
        """Returns a model in which each varied scalar is a column array, for the members `rows`."""
        model = copy(self.model)
        vars(model).update({name: column[rows, None] for name, column in self.varied.items()})
        return model

    def map(
        self,
        function: Callable[..., Sequence[Floats]],
        members: ArrayLike,
        t: ArrayLike,
        *others: ArrayLike,
    ) -> list[Floats]:
        """Returns `function(profile, fold, *others)`, broadcast over `members`, `t` and `others`.

        `fold` is the bulk's top edge, which is solved once for each distinct member and time.
        """
        arrays = np.broadcast_arrays(members, t, *others)
        order = np.lexsort((arrays[1].ravel(), arrays[0].ravel()))
        batches = min(order.size * self.modes.fractions.shape[1] // _BATCH_ELEMENTS, order.size - 1)
        parts, solved = [], np.full((2, 1), np.nan)
        for batch in np.array_split(order, max(batches, 0) + 1):
            rows, times, *rest = (array.flat[batch] for array in arrays)
            first = np.ones(batch.size, bool)
            first[1:] = (rows[1:] != rows[:-1]) | (times[1:] != times[:-1])
            # Reuse the previous batch's edge if it had the same members and times.
            if not np.array_equal(solved, wanted := np.array([rows[first], times[first]])):
                solved, profile = wanted, self.profile(rows[first], times[first])
                fold = top_edge(profile)
            each = slice(None) if first.all() else first.cumsum() - 1
            parts.append(function(profile[each], fold[each], *rest))
        columns = np.concatenate(parts, axis=1)[:, np.argsort(order)]
        return [column.reshape(arrays[0].shape)[()] for column in columns]
