"""Models that differ only in their modes, solved together in batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from theory.edge import top_edge
from theory.errors import Floats
from theory.profile import Profile

# Keeps a batch of problems in cache, and memory flat however many are asked for.
_BATCH_ELEMENTS = 30_000


class Filters(NamedTuple):
    """Per mode, what is left of A₀ (d), and how much teacher (f) and noise (c) has been fitted."""

    d: Floats
    f: Floats
    c: Floats


class Modes(NamedTuple):
    """Groups of equal modes, the null ones last."""

    singular_values: Floats
    fractions: Floats
    masses: Floats


@dataclass(frozen=True)
class Family:
    modes: Modes  # with a row for each member
    filters: Callable[[Floats, Floats], Filters]
    gamma: float

    @staticmethod
    def of(members: Sequence[Modes], filters: Callable[..., Filters], gamma: float) -> "Family":
        # Shorter rows are filled with weightless copies of a mode, which change no sum or maximum.
        table = np.zeros((3, len(members), max(modes.fractions.size for modes in members)))
        for row, modes in enumerate(members):
            table[0, row] = modes.singular_values[0]
            table[:, row, : modes.fractions.size] = modes
        return Family(Modes(*table), filters, gamma)

    def profile(self, members: ArrayLike, t: Floats) -> Profile:
        values, fractions, masses = (column[np.asarray(members)] for column in self.modes)
        d, f, c = self.filters(values, t)
        return Profile.build(fractions, masses, d, f, c / np.sqrt(self.gamma))

    def map(
        self,
        function: Callable[..., Sequence[Floats]],
        members: ArrayLike,
        t: ArrayLike,
        *others: ArrayLike,
    ) -> list[Floats]:
        """`function(profile, fold, *others)`, broadcast. Equal times in a batch share an edge."""
        arrays = np.broadcast_arrays(members, t, *others)
        order = np.lexsort((arrays[1].ravel(), arrays[0].ravel()))
        batches = min(order.size * self.modes.fractions.shape[1] // _BATCH_ELEMENTS, order.size - 1)
        parts = []
        for batch in np.array_split(order, max(batches, 0) + 1):
            rows, times, *rest = (array.flat[batch] for array in arrays)
            first = np.ones(batch.size, bool)
            first[1:] = (rows[1:] != rows[:-1]) | (times[1:] != times[:-1])
            profile = self.profile(rows[first], times[first])
            fold = top_edge(profile)
            if not first.all():
                profile, fold = profile[first.cumsum() - 1], fold[first.cumsum() - 1]
            parts.append(function(profile, fold, *rest))
        columns = np.concatenate(parts, axis=1)[:, np.argsort(order)]
        return [column.reshape(arrays[0].shape)[()] for column in columns]
