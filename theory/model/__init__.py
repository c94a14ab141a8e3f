"""What the theory says of a model."""

from theory.model.limit import NO_EDGE, checked_theta
from theory.model.sized import Model

__all__ = ["NO_EDGE", "Model", "checked_theta"]
