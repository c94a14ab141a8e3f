"""The shape of the weights, K × N, and all that depends on whether they are square.

For square weights, the outputs and the inputs are the same features. So the teacher's left (output)
direction equals its right (input) direction, and a change of basis rotates both the rows and the
columns. For rectangular weights, the outputs have a separate, fixed basis.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from theory.errors import Floats, InputError


class Shape(NamedTuple):
    """The shape of rectangular weights. It can be used like an array's shape."""

    rows: int
    columns: int

    @property
    def entries(self) -> int:
        return self.rows * self.columns

    @property
    def turning_rows(self) -> int:
        """The number of rows that rotate with the inputs' basis: all if square, otherwise 0."""
        return 0

    def with_rows_turned(self, a: Floats, basis: Floats) -> Floats:
        """Returns `a` with its rows changed to the orthonormal `basis` if the shape is square.

        For a rectangular shape, `a` comes back unchanged.
        """
        return a

    def turned(self, a: Floats, basis: Floats | None) -> Floats:
        """Returns the weights `a` in the basis whose vectors are the columns of `basis`.

        If `basis` is None, `a` comes back unchanged.
        """
        return a if basis is None else self.with_rows_turned(a, basis) @ basis

    def own_directions(self, rank: int) -> Floats:
        """Returns the teacher's `rank` left directions for rectangular weights, one in each row.

        They are the first vectors of the discrete cosine basis.
        """
        waves = np.cos(np.pi * np.outer(np.arange(rank), np.arange(self.rows) + 0.5) / self.rows)
        return waves / np.linalg.norm(waves, axis=1, keepdims=True)

    def left_directions(self, right: Floats) -> Floats:
        """Returns the teacher's left directions, given its `right` directions.

        Both arrays have the axes (realization, direction, entry). For rectangular weights all
        realizations share the result, so its first axis has length 1.
        """
        return self.own_directions(right.shape[1])[None]


class Square(Shape):
    @property
    def turning_rows(self) -> int:
        return self.rows

    def with_rows_turned(self, a: Floats, basis: Floats) -> Floats:
        return basis.T @ a

    def own_directions(self, rank: int) -> Floats:
        raise InputError("these weights are square, so the teacher's left direction is v too")

    def left_directions(self, right: Floats) -> Floats:
        return right


def shape_at(aspect: float | None, n: int, rank: int) -> Shape:
    """Returns the shape at size `n`. Raises InputError if it has fewer than `rank` rows."""
    rows = n if aspect is None else int(np.rint(n * aspect))
    if rows < rank and aspect is not None:
        left = f"{rows} outputs for {rank} directions" if rows else "no output"
        raise InputError(f"aspect {aspect:g} at n {n} leaves {left}; raise n or aspect")
    return (Square if rows == n else Shape)(rows, n)


def shape_defaults(options: Mapping[str, Any]) -> dict[str, str]:
    """Returns the default `init` and `observable`, which depend on whether `aspect` is given."""
    if options.get("aspect") is None:
        return {"init": "goe", "observable": "symmetric"}
    return {"init": "iid", "observable": "singular"}
