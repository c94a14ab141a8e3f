"""Describes the layers (weight matrices of any shape) that a user-written learner yields.

A layer can come with teacher vectors, called directions, and with named scalars, called numbers.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from theory.setup.shape import Shape


class LayerForm(NamedTuple):
    shape: Shape
    sides: tuple[int, int]  # how many teacher directions there are on the left and on the right
    numbers: tuple[str, ...]

    def noted(self, model_shape: Shape) -> dict[str, Any]:
        """Returns this form as JSON. The shape can vary with N, so its key names `model_shape`."""
        own = {"sides": self.sides, "numbers": self.numbers, _key(model_shape): self.shape}
        return {name: list(value) for name, value in own.items()}

    @staticmethod
    def of(noted: Mapping[str, Any], model_shape: Shape) -> "LayerForm":
        """Returns the form that the JSON `noted` records. Its shape defaults to `model_shape`."""
        shape = Shape(*noted.get(_key(model_shape), model_shape))
        return LayerForm(shape, tuple(noted["sides"]), tuple(noted["numbers"]))

    def __str__(self) -> str:
        (rows, columns), (left, right) = self.shape, self.sides
        return (
            f"a layer of shape {rows} x {columns}, with {left} left and {right} right directions "
            f"and the numbers {list(self.numbers)}"
        )


def _key(model_shape: Shape) -> str:
    return "shape at {} x {}".format(*model_shape)
