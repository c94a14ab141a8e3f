"""The basis in which a user's learner gets its problem, since Adam and networks depend on it."""

from mcflow.draws.frames import orthonormal_rows
from mcflow.draws.realizations import Draws
from mcflow.draws.stream import FEATURES, Streams
from theory.errors import Floats
from theory.results.case import Case


def features_of(draws: Draws, row: int, case: Case) -> Floats | None:
    """Returns one realization's modes as columns, in the features' basis, or None for no change.

    The features are the data's own, or else those in which a noise law holds, or else random.
    """
    if case.basis == "modes":
        return None
    realization, noise, n = draws.realizations[row : row + 1], draws.source.noise, case.n
    if (own := case.setup.features()) is not None:
        return own @ draws.sample.basis[row].T if draws.sample else own
    if noise and draws.key.shape.turning_rows:
        return noise.modes(realization)
    normals = Streams(draws.key.seed, realization, [FEATURES]).normals(n * n)
    return orthonormal_rows(normals.reshape(n, n))
