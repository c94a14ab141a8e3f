"""The basis in which a user-written learner works. Adam and networks depend on this choice."""

from mcflow.draws.frames import orthonormal_rows
from mcflow.draws.realizations import Draws
from mcflow.draws.stream import FEATURES, Streams
from theory.errors import Floats
from theory.results.case import Case


def features_of(draws: Draws, row: int, case: Case) -> Floats | None:
    """Returns the matrix that takes a vector from the basis of modes to the learner's basis.

    Its columns are the modes, which are the eigenvectors of the inputs' covariance in realization
    `row` of `draws`. Returns None if the learner works in the basis of modes itself.

    With a user's data, the learner works in the data's own features. Without data, square weights
    with non-Gaussian noise use the basis in which that noise was drawn. In all other cases the
    basis is uniformly random.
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
