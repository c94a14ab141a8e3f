"""How draws become weights at each time. Importing this loads Numba."""

from mcflow.draws.realizations import Source
from mcflow.learners.base import Learner
from mcflow.learners.closed_form import ClosedForm
from theory.results.case import Case


def learner_for(case: Case, source: Source) -> Learner:
    """Returns the case's learner, for draws from this source."""
    return ClosedForm(case, source)
