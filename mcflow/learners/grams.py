"""Computes the noise matrix B's Gram matrix at every time, for the cost of 3 or 4 Gram matrices.

B is W diag(d) + Γ diag(c), with the initial weights W and the label noise Γ. Only the vectors d and
c, the filters, depend on the time, and a Gram matrix is quadratic in them. So the products of W and
Γ are formed once per realization, and each time's Gram matrix is a weighted sum of those products.
That works for Bᵀ B with any input spectrum. For B Bᵀ, the spectrum must have few distinct values.
"""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np

from mcflow.costs import Cost
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import Draws, Source
from mcflow.kernels.layout import aligned, triangle_size
from mcflow.learners.closed_form import ClosedForm, ClosedFormWeights
from mcflow.weights.base import Images, Indices, Reals, Weights
from theory.errors import Floats
from theory.results.case import Case

_MOST_BLOCKS = 4


class _Products(ABC):
    """The products of one realization's start W and noise Γ, which combine into Gram matrices."""

    @abstractmethod
    def __init__(self, draws: Draws, row: int, precision: np.dtype[Any]) -> None: ...

    @abstractmethod
    def fill(self, out: Reals, d: Floats, c: Floats, partners: Floats) -> Images:
        """Writes the Gram matrix of each B = W diag(d) + Γ diag(c) to `out`, as a packed triangle.

        For B Bᵀ, it returns B times the teacher's right directions, and B times `partners` (those
        directions as learned). For Bᵀ B, both results are Bᵀ times the teacher's left directions.
        """


class _OfColumns(_Products):
    """Gives Bᵀ B from the Gram matrix of [W, Γ], scaled by the filters d and c on both sides."""

    def __init__(self, draws: Draws, row: int, precision: np.dtype[Any]) -> None:
        columns = draws.columns(row)
        stacked = columns.reshape(-1, columns.shape[2])
        self._gram, self._images = stacked @ stacked.T, draws.teacher(row)[0] @ columns.mT

    def fill(self, out: Reals, d: Floats, c: Floats, partners: Floats) -> Images:
        from mcflow.kernels.vectors.triangles import pack_combined

        pack_combined(out, self._gram, d, c)
        images = d[:, None] * self._images[0] + c[:, None] * self._images[1]
        return Images(images, images)


class _OfBlocks(_Products):
    """Gives B Bᵀ for B = W diag(d) + Γ diag(c), where d and c are constant in blocks of columns.

    Each block adds three Gram matrices to B Bᵀ. They are those of its columns in W, in Γ and in
    W + Γ, multiplied by d² − dc, c² − dc and dc.
    """

    def __init__(self, draws: Draws, row: int, precision: np.dtype[Any]) -> None:
        columns, self._v = draws.columns(row), draws.teacher(row)[1]
        ends, rows = np.unique([0, *draws.source.block_sizes.cumsum()]), columns.shape[2]
        self._firsts, blocks = ends[:-1], [slice(*pair) for pair in pairwise(ends)]
        images = np.concatenate([self._v[:, block] @ columns[:, block] for block in blocks])
        # The axes are (direction, part, row). Each block has two parts: its W, and then its Γ.
        self._images = images.swapaxes(0, 1).copy()
        own = aligned(3, len(blocks), triangle_size(rows, precision), precision=precision)
        self._triangles, (start, gamma) = own.reshape(3 * len(blocks), -1), columns
        _pack_grams(own[0], start, blocks)
        _pack_grams(own[1], gamma, blocks)
        _pack_grams(own[2], np.add(start, gamma, out=start), blocks)

    def fill(self, out: Reals, d: Floats, c: Floats, partners: Floats) -> Images:
        # Use `take` for its C-ordered result. In another order, the products below would round
        # differently for different batches.
        d, c = (x.take(self._firsts, axis=1) for x in (d, c))
        weights = np.hstack([d * (d - c), c * (c - d), d * c]).astype(out.dtype)
        np.matmul(weights[:, None], self._triangles, out=out[:, None])
        # Within a block, each row of `partners` is a multiple of the teacher's right direction.
        # `gains` holds those multiples, so the stored products with that direction can be reused.
        along = np.add.reduceat(partners * self._v, self._firsts, axis=2)
        masses = np.add.reduceat(self._v**2, self._firsts, axis=1)
        gains = (along / np.where(masses > 0, masses, 1)).repeat(2, axis=2)[:, :, None]
        filters = np.dstack([d, c]).reshape(len(d), 1, 1, -1)
        return Images(*((x @ self._images)[:, :, 0] for x in (filters, gains * filters)))


def _pack_grams(out: Reals, columns: Floats, blocks: list[slice]) -> None:
    """Writes the Gram matrix of columns[blocks[k]] to out[k], as a packed triangle."""
    from mcflow.kernels.vectors.triangles import pack

    for k, block in enumerate(blocks):
        pack(out[k : k + 1], (columns[block].T @ columns[block])[None], False)


class _SharingGrams(ClosedForm):
    """The closed-form learner, which also caches the products of W and Γ for one realization."""

    writes_out_for_grams = False
    _products: type[_Products]

    def __init__(self, case: Case, source: Source) -> None:
        super().__init__(case, source)
        self._latest_products = dict[int, _Products]()

    def products_of(self, draws: Draws, row: int, precision: np.dtype[Any]) -> _Products:
        if (realization := draws.realizations[row]) not in self._latest_products:
            self._latest_products.clear()
            self._latest_products[realization] = self._products(draws, row, precision)
        return self._latest_products[realization]


class _WeightsWithGrams(ClosedFormWeights):
    learner: _SharingGrams

    def _fill_grams(self, which: Indices, out: Reals) -> Images:
        filters = (each.astype(float, copy=False) for each in self.filters_of(which, out.dtype))
        arrays, found = (out[: len(which)], *filters, self.partners(which)), []
        rows, firsts = np.unique(which // self._times.size, return_index=True)  # `which` is sorted
        for row, (first, stop) in zip(rows, pairwise([*firsts, len(which)]), strict=True):
            own = (each[first:stop] for each in arrays)
            found.append(self.learner.products_of(self.draws, row, out.dtype).fill(*own))
        return Images(*map(np.concatenate, zip(*found, strict=True)))


class _WithColumnGrams(_WeightsWithGrams):
    fill_column_grams = _WeightsWithGrams._fill_grams


class _WithRowGrams(_WeightsWithGrams):
    fill_row_grams = _WeightsWithGrams._fill_grams


class ColumnGrams(_SharingGrams):
    """Forms Bᵀ B at all times from one product, for tall or square noise matrices B."""

    words, _products = "the closed form, with A^T A for all times from one product", _OfColumns

    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        return _WithColumnGrams(self, draws, times, theta)

    @classmethod
    def memory(cls, case: Case, key: DrawKey, times: int) -> int:
        return 16 * case.shape.entries + 32 * case.n**2

    @classmethod
    def cost(cls, case: Case, key: DrawKey) -> Cost:
        entries = case.shape.entries
        return Cost(matrix_flops=4 * case.n * entries, bytes=48 * entries, calls=40)

    @classmethod
    def gram_cost(cls, case: Case) -> Cost:
        return Cost(bytes=16 * case.n**2)


class RowGrams(_SharingGrams):
    """Forms B Bᵀ at all times from a few products, for wide or square noise matrices B.

    The spectrum must have only a few blocks of equal values.
    """

    words, _products = "the closed form, with A A^T for all times from a few products", _OfBlocks

    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        return _WithRowGrams(self, draws, times, theta)

    @staticmethod
    def serves(case: Case) -> bool:
        spectrum = case.model.spectrum
        return not (spectrum.drawn or spectrum.cells()) and _blocks(case) <= _MOST_BLOCKS

    @classmethod
    def memory(cls, case: Case, key: DrawKey, times: int) -> int:
        return 16 * case.shape.entries + (8 + 12 * _blocks(case)) * (case.shape.rows + 16) ** 2

    @classmethod
    def cost(cls, case: Case, key: DrawKey) -> Cost:
        rows, entries = case.shape.rows, case.shape.entries
        each_block = Cost(bytes=48 * rows**2, calls=20)
        own = Cost(matrix_flops=3 * rows * entries, bytes=64 * entries, calls=40)
        return own + _blocks(case) * each_block

    @classmethod
    def gram_cost(cls, case: Case) -> Cost:
        return Cost(vector_flops=10 * _blocks(case) * case.shape.rows**2)


def _blocks(case: Case) -> int:
    """Returns how many blocks of equal singular values the inputs' spectrum has."""
    return case.setup.modes.fractions.size
