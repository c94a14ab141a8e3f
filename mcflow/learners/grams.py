"""The Gram matrices of B = W diag(d) + Γ diag(c) at many times, for the price of three or four.

A Gram matrix is quadratic in the filters d and c. So a realization forms the products of W and Γ
once, and each time is only a weighted sum of those. That works for Bᵀ B with any spectrum, and for
B Bᵀ if the modes are in a few blocks.
"""

from abc import ABC, abstractmethod
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from mcflow.draws.realizations import Draws
from mcflow.kernels.layout import aligned, triangle_size
from mcflow.learners.base import GramCost, Learner
from mcflow.weights.base import Images, Reals
from theory.errors import Floats
from theory.results.case import Case

_MOST_ENTRIES = 4000**2  # of the weights. Beyond it, the products' memory counts more than time
_MOST_BLOCKS = 4


class SharedGrams(ABC):
    """The products of one realization."""

    transposed: bool  # whether they give Bᵀ B

    @abstractmethod
    def __init__(self, draws: Draws, row: int, precision: np.dtype[Any]) -> None: ...

    @staticmethod
    @abstractmethod
    def cost(case: Case) -> GramCost: ...

    @abstractmethod
    def fill(self, out: Reals, d: Floats, c: Floats, partners: Floats) -> Images:
        """Does `Weights.fill_grams` for the matrices with these filters and partners."""


class _OfColumns(SharedGrams):
    """Bᵀ B is the Gram matrix of all the columns of W and Γ, times the filters on both sides."""

    transposed = True

    def __init__(self, draws: Draws, row: int, precision: np.dtype[Any]) -> None:
        columns = draws.columns(row)
        stacked = columns.reshape(-1, columns.shape[2])
        self._gram, self._images = stacked @ stacked.T, draws.teacher(row)[0] @ columns.mT

    @staticmethod
    def cost(case: Case) -> GramCost:
        entries, square = case.shape.entries, case.n**2
        once = 4e-5 + (1.5e-9 + 4.2e-11 * case.n) * entries
        return GramCost(once, 5e-10 * square, 16 * entries + 32 * square)

    def fill(self, out: Reals, d: Floats, c: Floats, partners: Floats) -> Images:
        from mcflow.kernels.vectors.triangles import pack_combined

        pack_combined(out, self._gram, d, c)
        images = d[:, None] * self._images[0] + c[:, None] * self._images[1]
        return Images(images, images)


class _OfBlocks(SharedGrams):
    """B Bᵀ is a sum over the blocks, each with one d and one c, of three Gram matrices.

    They are those of the block's columns in W, in Γ and in W + Γ, with the weights d² − dc,
    c² − dc and dc.
    """

    transposed = False

    def __init__(self, draws: Draws, row: int, precision: np.dtype[Any]) -> None:
        columns, self._v = draws.columns(row), draws.teacher(row)[1]
        ends, rows = np.unique([0, *draws.source.block_sizes.cumsum()]), columns.shape[2]
        self._firsts, blocks = ends[:-1], [slice(*pair) for pair in pairwise(ends)]
        images = np.concatenate([self._v[:, block] @ columns[:, block] for block in blocks])
        self._images = images.swapaxes(0, 1).copy()  # over (direction, block and then W or Γ, row)
        own = aligned(3, len(blocks), triangle_size(rows, precision), precision=precision)
        self._triangles, (start, gamma) = own.reshape(3 * len(blocks), -1), columns
        _pack_grams(own[0], start, blocks)
        _pack_grams(own[1], gamma, blocks)
        _pack_grams(own[2], np.add(start, gamma, out=start), blocks)

    @staticmethod
    def cost(case: Case) -> GramCost:
        (rows, _), entries, blocks = case.shape, case.shape.entries, _blocks(case)
        once = 4e-5 + (2e-9 + 3.3e-11 * rows) * entries + blocks * (2e-5 + 1.5e-9 * rows**2)
        memory = 16 * entries + (8 + 12 * blocks) * (rows + 16) ** 2
        return GramCost(once, 2e-10 * blocks * rows**2, memory)

    def fill(self, out: Reals, d: Floats, c: Floats, partners: Floats) -> Images:
        # `take` keeps the order C, without which a product's bits would depend on the batch.
        d, c = (x.take(self._firsts, axis=1) for x in (d, c))
        weights = np.hstack([d * (d - c), c * (c - d), d * c]).astype(out.dtype)
        np.matmul(weights[:, None], self._triangles, out=out[:, None])
        # Within a block, a partner is a multiple of its direction.
        along = np.add.reduceat(partners * self._v, self._firsts, axis=2)
        masses = np.add.reduceat(self._v**2, self._firsts, axis=1)
        gains = (along / np.where(masses > 0, masses, 1)).repeat(2, axis=2)[:, :, None]
        filters = np.dstack([d, c]).reshape(len(d), 1, 1, -1)
        return Images(*((x @ self._images)[:, :, 0] for x in (filters, gains * filters)))


def _pack_grams(out: Reals, columns: Floats, blocks: list[slice]) -> None:
    """Writes the Gram matrix of each block of these columns as a packed triangle."""
    from mcflow.kernels.vectors.triangles import pack

    for k, block in enumerate(blocks):
        pack(out[k : k + 1], (columns[block].T @ columns[block])[None], False)


@lru_cache(1)  # the estimates of one case ask many times in a row
def _blocks(case: Case) -> int:
    """Returns how many groups of equal modes there are, or N for a continuum."""
    spectrum = case.model.spectrum
    return case.n if spectrum.drawn or spectrum.cells() else case.setup.layout(case.n).sizes.size


def shared_grams(case: Case) -> type[SharedGrams] | None:
    """Returns the kind that serves the case, or None if each time's own product is cheaper."""
    if case.setup.observed.two_sided or case.times.size < 4 or case.shape.entries > _MOST_ENTRIES:
        return None
    (rows, columns), times = case.shape, case.times.size
    apart = Learner.gram_cost(case).seconds(times)
    if rows <= columns and _blocks(case) <= _MOST_BLOCKS:
        return _OfBlocks if _OfBlocks.cost(case).seconds(times) < apart else None
    # From Bᵀ B, a square's left vectors cost a measure one more product, so it must gain clearly.
    worth = apart if rows > columns else apart / 2
    return _OfColumns if rows >= columns and _OfColumns.cost(case).seconds(times) < worth else None
