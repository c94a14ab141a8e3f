"""What the theory says of a model."""

from theory.model.limit import checked_theta
from theory.model.sized import Model

__all__ = ["Model", "checked_theta"]
