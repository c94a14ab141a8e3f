"""How draws become weights at each time. Importing this loads Numba."""

from mcflow.draws.realizations import Source
from mcflow.learners.base import Learner
from mcflow.learners.closed_form import ClosedForm


def learner_for(source: Source) -> Learner:
    """Returns the learner of the source's case."""
    return ClosedForm(source)
