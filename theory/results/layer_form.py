"""What a study notes of a learner that yields layers, so that it knows what is stored."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from theory.setup.shape import Shape


class LayerForm(NamedTuple):
    shape: Shape
    sides: tuple[int, int]  # how many directions the rows have, and the columns
    numbers: tuple[str, ...]

    def noted(self, model_shape: Shape) -> dict[str, Any]:
        """Returns this form as JSON. Only its shape may depend on that of the model's weights."""
        own = {"sides": self.sides, "numbers": self.numbers, _key(model_shape): self.shape}
        return {name: list(value) for name, value in own.items()}

    @staticmethod
    def of(noted: Mapping[str, Any], model_shape: Shape) -> "LayerForm":
        """Returns the form that was `noted`. Until its shape is known, that is the model's."""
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
