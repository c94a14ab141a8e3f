"""What a learner does. It knows nothing of eigenvalues."""

from abc import ABC, abstractmethod

from mcflow.draws.realizations import Draws
from mcflow.weights.base import Weights
from theory.errors import Floats


class Learner(ABC):
    """It serves one case within one task. `theta` is always over (θ, time)."""

    @abstractmethod
    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        """Returns a matrix for each realization and time, with the time running fastest."""

    @abstractmethod
    def losses(self, draws: Draws, times: Floats, theta: Floats) -> tuple[Floats, Floats]:
        """Returns those weights' training and test losses, each over (realization, θ, time)."""
