"""Lanczos on vectors of length N, with W and Γ drawn only where they are asked."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mcflow import blas
from mcflow.kernels.krylov import IMAGE, VECTOR
from mcflow.methods.gram_accuracy import GramError
from mcflow.methods.implicit.operators import OPERATORS
from mcflow.methods.lanczos.runs import Runs
from mcflow.methods.spikes import GramTerms, SumTerms, Terms
from mcflow.sources.dice import Team
from mcflow.sources.modes import Modes
from mcflow.sources.stream import Streams
from theory import ConvergenceError
from theory.results.case import Case
from theory.results.variables import Values, spectrum_values

_SLOT = np.zeros(1, np.intp)


class _ResolvedGramTerms(GramTerms):
    residual_cap = SumTerms.residual_cap  # no matrix is kept from which to find small values again


# Each observable's terms, and the rounding that is then left in its values.
_FORMS: dict[str, tuple[type[Terms], GramError]] = {
    "symmetric": (SumTerms, GramError(0, 0)),
    "singular": (_ResolvedGramTerms, GramError(0, 2e-14)),
}


def solve(case: Case, realizations: range, columns: slice, threads: int, room: int) -> Values:
    theta, times, means = case.theta[:, columns], case.times[columns], Modes.of(case)
    results = np.empty((2, len(realizations), *theta.shape, case.keep))
    kind, error = _FORMS[case.model.observable]
    runs = Runs(case, kind, 1, room, may_fold=not case.among_other_theta)
    with ThreadPoolExecutor(threads, initializer=blas.one_thread) as pool:
        team = Team(case.n, pool.map if threads > 1 else map, threads)
        operator = OPERATORS[case.model.observable](team, room)
        for j, time in enumerate(times):
            for row, realization in enumerate(realizations):
                stream = Streams(case, range(realization, realization + 1), [time])
                modes = means.drawn(stream)
                if row == 0 or modes is not means:
                    d, c, w, noise, spike = (part[0] for part in modes.moments(times[j : j + 1]))
                    terms = kind.of(noise, theta[:, j] * spike)
                runs.start(_SLOT, terms.weights, modes.teacher, operator.restart(stream, d, c, w))
                going = True
                while going:
                    operator.apply(runs.work[0, VECTOR], runs.work[0, IMAGE])
                    going = runs.advance(_SLOT) or runs.settle(_SLOT)[0]
                values, overlaps = runs.searches.found[0]
                results[:, row, :, j] = terms.observed(values), overlaps
                if error.doubtful(results[0, row, :, j], noise, theta[:, j] * spike).any():
                    raise ConvergenceError(
                        f"realization {realization} has a singular value below 1e-4 of the "
                        "largest, which the implicit method cannot resolve; lower keep, or use "
                        "lanczos"
                    )
    return spectrum_values(results)
