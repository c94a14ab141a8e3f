"""The learners, which turn random draws into weights at each time.

Importing this package loads no Numba kernel.
"""

from mcflow.learners.base import Learner
from mcflow.learners.closed_form import ClosedForm
from mcflow.learners.heat import Heated
from mcflow.learners.online import OnlineSgd
from mcflow.learners.sgd import Sgd
from mcflow.learners.users_function import UsersLearner
from theory.results.case import Case


def kind_of(case: Case) -> type[Learner]:
    """Returns the class of the case's learner."""
    if case.model.learner:
        return UsersLearner
    if case.setup.is_sgd:
        return OnlineSgd if case.model.online else Sgd
    return Heated if case.model.temperature else ClosedForm
