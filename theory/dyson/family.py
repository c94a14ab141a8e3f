"""Models that differ only in their modes and their scalars, solved together in batches."""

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

# Keeps a batch of problems in cache, and memory flat however many are asked for.
_BATCH_ELEMENTS = 30_000


@dataclass(frozen=True)
class Family:
    modes: Modes  # with a row for each member
    varied: dict[str, Floats]  # the scalars in which members differ
    model: Setup  # gives the scalars that all members share

    @staticmethod
    def of(models: Sequence[Setup]) -> "Family":
        # Every prediction that involves the teacher passes through here.
        models[0].require_one_direction("this prediction")
        members = [model.modes for model in models]
        # Shorter rows are filled with weightless copies of a mode, which change no sum or maximum.
        table = np.zeros((3, len(members), max(modes.fractions.size for modes in members)))
        for row, modes in enumerate(members):
            table[0, row] = modes.singular_values[0]
            table[:, row, : modes.fractions.size] = modes
        # A scalar of the spectrum gives None here, since the modes already reflect it.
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
        """Returns a model whose varied scalars are columns, so that one formula serves all rows."""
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
        """Returns `function(profile, fold, *others)` for the broadcast members and times.

        The edge, `fold`, is solved once for each distinct member and time.
        """
        arrays = np.broadcast_arrays(members, t, *others)
        order = np.lexsort((arrays[1].ravel(), arrays[0].ravel()))
        batches = min(order.size * self.modes.fractions.shape[1] // _BATCH_ELEMENTS, order.size - 1)
        parts, solved = [], np.full((2, 1), np.nan)
        for batch in np.array_split(order, max(batches, 0) + 1):
            rows, times, *rest = (array.flat[batch] for array in arrays)
            first = np.ones(batch.size, bool)
            first[1:] = (rows[1:] != rows[:-1]) | (times[1:] != times[:-1])
            # Successive batches can have the same members and times, and then share an edge.
            if not np.array_equal(solved, wanted := np.array([rows[first], times[first]])):
                solved, profile = wanted, self.profile(rows[first], times[first])
                fold = top_edge(profile)
            each = slice(None) if first.all() else first.cumsum() - 1
            parts.append(function(profile[each], fold[each], *rest))
        columns = np.concatenate(parts, axis=1)[:, np.argsort(order)]
        return [column.reshape(arrays[0].shape)[()] for column in columns]
