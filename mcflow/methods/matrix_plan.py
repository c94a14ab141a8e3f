"""Plans a run of the dense or the Lanczos method: its batch size, memory and running time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcflow.batching import fitting, lazy
from mcflow.costs import CACHE_BYTES, Cost
from mcflow.draws.inputs import inputs_memory
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import draws_cost, draws_memory, normals_bytes
from mcflow.learners.base import Learner
from mcflow.learners.closed_form import ClosedForm, Streamed
from mcflow.measures import measures_of
from mcflow.measures.base import Measure
from mcflow.methods.base import ALL_TIMES, Plan
from mcflow.methods.matrix_loop import BatchSize, Recipe, solve_cases
from mcflow.methods.steps import rough_steps, typical_steps
from mcflow.solvers.base import Load, Solver
from mcflow.solvers.eigenproblems import Eigenvalues
from mcflow.solvers.lanczos import Lanczos
from mcflow.solvers.operators import StreamedTriangles
from mcflow.solvers.second_solve import memory_of_mending
from mcflow.weights.forms import FAINTEST_NOISE
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values

# Cases reuse each other's random draws if drawing takes at least this fraction of the run time.
# Below that fraction, reuse would speed a run up by less than a factor of 1.5.
SHARED_FROM = 1 / 3
_SMALL_BYTES = 2**20  # an allowance for the small arrays that no estimate counts


def planned(case: Case, key: DrawKey, learner: type[Learner], solver: Solver) -> "MatrixPlan":
    """Returns the plan for this learner and solver, with eigenvectors if a measure needs them."""
    with_vectors = any(measure.needs_vectors for measure in measures_of(case))
    plan = MatrixPlan(case, key, learner, replace(solver, with_vectors=with_vectors))
    if not _is_read_once(plan):
        return plan
    if isinstance(solver, Lanczos):
        solver = replace(solver, operator=StreamedTriangles)
    return MatrixPlan(case, key, Streamed, solver)


def _is_read_once(plan: "MatrixPlan") -> bool:
    """Returns whether to build a realization's matrices while its random numbers are drawn.

    The initial weights W and the noise Γ are then read only once, and need not be kept.
    """
    setup, is_sum = plan.case.setup, isinstance(plan.solver.eigenproblem, Eigenvalues)
    if not (is_sum and plan.learner is ClosedForm and setup.law.rotation_invariant):
        return False
    # If W and Γ far exceed the cache, building while drawing is faster for up to three matrices per
    # realization. Otherwise it is faster only for one matrix and a fixed teacher. A random teacher
    # is drawn after W and Γ, so a batch of realizations would have to draw W and Γ twice.
    most = 3 if normals_bytes(plan.key) > 2 * CACHE_BYTES else 0 if setup.random_teacher else 1
    return not plan.case.measures and plan.load(plan.case.times.size).matrices <= most


@dataclass(frozen=True, eq=False)
class MatrixPlan(Plan):
    key: DrawKey
    learner: type[Learner]
    solver: Solver

    @lazy
    def _measures(self) -> list[Measure]:
        return measures_of(self.case)

    @lazy
    def _is_solved(self) -> bool:
        """Whether any measure needs the spectrum. It is false if only losses are being added."""
        return any(measure.needs_spectrum for measure in self._measures)

    @lazy
    def _one_time(self) -> Load:
        """The work that the solver is given for one realization at one time."""
        case, thetas, directions = self.case, len(self.case.grid), max(self.case.sides)
        counts = (1, thetas, directions) if self.learner.linear_in_theta else (thetas, 1, 0)
        if isinstance(self.solver.eigenproblem, Eigenvalues):
            fill = Cost(bytes=2 * case.dtype.itemsize * case.shape.entries), False
        else:
            fill = self.learner.gram_cost(case), self.learner.writes_out_for_grams
        load = self.solver.fitted_load(Load(case.shape, case.dtype, *counts, directions, *fill, 0))
        return load._replace(steps=rough_steps(case, load.thetas))

    def load(self, times: int) -> Load:
        """Returns the solver's workload for `times` (realization, time) pairs."""
        return self._one_time._replace(matrices=times * self._one_time.matrices)

    @lazy
    def batch(self) -> BatchSize:
        """The batch size. A batch takes as many times as fit, and then as many realizations."""
        most = max(self.solver.batch_size(self._one_time) // self._one_time.matrices, 1)
        if held := self.learner.bytes_each(self.case):
            most = min(most, fitting(4 * held))  # so that the learner's matrices stay in the cache
        times = min(self.case.times.size, most)
        inputs = inputs_memory(self.key, 1) - inputs_memory(self.key, 0)
        drawn = fitting(8 // self.case.dtype.itemsize * normals_bytes(self.key) + inputs / 2)
        rows = min(most // times, drawn, self.learner.most_realizations)
        return BatchSize(rows - rows % self.solver.lanes or rows, times)

    @property
    def words(self) -> str:
        rows, times = self.batch
        batches = f"batches of {rows} x {times} (realizations x times)"
        return "; ".join([self.learner.words, *[self.solver.words] * self._is_solved, batches])

    @lazy
    def usual_memory(self) -> int:
        """The bytes that a task needs if no matrix has to be solved again."""
        case, (rows, times) = self.case, self.batch
        load, count = self.load(rows * times), rows * times
        waiting = self.solver.waiting(load) // self._one_time.matrices
        normals = rows * normals_bytes(self.key) * self.learner.draws.holds_normals
        is_shared = not (case.model.spectrum.drawn or case.setup.random_teacher)
        filtered = times * -(-waiting // count) if is_shared else waiting
        filters = 8 * case.n * filtered * (8 + 3 * case.model.rank)
        copies = 3 if load.rank else 4  # a spike that is added to each matrix needs one more
        directions = 8 * max(case.shape) * case.model.rank * (copies * load.matrices + 4)
        bases = -(-waiting // times) * case.needs_sample_basis
        own = _SMALL_BYTES + normals + filters + directions + self.solver.memory(load)
        own += draws_memory(self.key, rows, bases)
        own += self.learner.memory(case, self.key, count + waiting)
        return int(own) + sum(measure.memory(count) for measure in self._measures)

    @property
    def memory(self) -> int:
        load = self.load(self.batch.realizations * self.batch.times)
        return self.usual_memory + int(
            memory_of_mending(self.solver, load) * self._may_need_mending
        )

    @property
    def _may_need_mending(self) -> bool:
        """Whether some matrix is likely to need a second, more accurate solve."""
        case, model = self.case, self.case.model
        has_small_values = case.keep > 1 or 50 * case.shape.rows < case.n
        if has_small_values and not isinstance(self.solver.eigenproblem, Eigenvalues):
            return True
        if self._one_time.rank or not isinstance(self.solver, Lanczos):
            return False
        # In the remaining cases, Lanczos runs on a matrix that includes the teacher's term. If the
        # noise is too weak to separate equal values, Lanczos may miss one, so LAPACK is run too.
        spike = 0 if case.by_w else max(case.grid) * max(model.strengths)
        least_noise = model.noise / model.spectrum.extremes()[1] / model.gamma**0.5
        return not self.learner.linear_in_theta or least_noise <= 2 * FAINTEST_NOISE * spike

    def _cost_with(self, steps: float) -> Cost:
        times = self.case.times.size
        cost = draws_cost(self.key) + self.learner.cost(self.case, self.key)
        for measure in self._measures:
            cost += times * measure.cost()
        return cost + self._is_solved * self.solver.cost(self.load(times)._replace(steps=steps))

    @property
    def rough_cost(self) -> Cost:
        """The cost of one realization, using the quick estimate of the number of Lanczos steps."""
        return self._cost_with(self._one_time.steps)

    @property
    def steps(self) -> Floats:
        """The typical number of steps of a Lanczos run at each time."""
        return typical_steps(self.case, self.case.model, self.case.theta[: self._one_time.thetas])

    @property
    def cost(self) -> Cost:
        is_lanczos = isinstance(self.solver, Lanczos)
        return self._cost_with(float(np.mean(self.steps))) if is_lanczos else self.rough_cost

    @property
    def uses_threads(self) -> bool:
        return self.solver.uses_threads(self._one_time)

    @property
    def most_tasks(self) -> int:
        return 1 if self.uses_threads or self.learner.follows_a_path else super().most_tasks

    @property
    def fewest_matrices(self) -> int:
        return self.solver.lanes

    @property
    def sharing(self) -> Hashable:
        is_costly = draws_cost(self.key).seconds >= SHARED_FROM * self.seconds
        if not (is_costly and self.learner.draws.holds_normals):
            return None
        asked = self.case.grid, self.case.times.tobytes(), self.case.variables
        return self.key, self.learner, self.solver, self.batch, asked

    def solve(self, realizations: range, columns: slice = ALL_TIMES, threads: int = 1) -> Values:
        return self.solve_together([self], realizations, columns, threads)[0]

    def solve_together(
        self, plans: Sequence[Plan], realizations: range, columns: slice, threads: int
    ) -> Sequence[Values]:
        recipe = Recipe(
            self.key, self.learner, self.solver if self._is_solved else None, self.batch
        )
        return solve_cases([plan.case for plan in plans], recipe, realizations, columns, threads)
