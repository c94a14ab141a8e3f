"""`scaling` fits the overlap of each side that has one, and says what it lacks otherwise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import InputError, Model


@pytest.fixture(scope="module")
def results():
    job = {"n": [200, 800, 3200], "w": [-np.inf, 0], "times": 5, "realizations": 200}
    return mcflow.simulate(Model(aspect=2), **job, method="implicit", seed=1, workers=1)


def test_the_right_overlap_follows_its_law_and_not_the_other(results):
    table = theory.scaling(results).squeeze()
    found, error = table.right_overlap_exponent, table.right_overlap_exponent_error
    assert_allclose(table.right_overlap_exponent_theory, [1, 1 / 3])
    assert (abs(found - [1, 1 / 3]) < 3 * error).all()
    assert (abs(found - [1 / 3, 1]) > 3 * error).all()


def test_each_side_is_fitted_to_its_own_overlaps(results):
    table = theory.scaling(results)
    tilted = theory.scaling(results.assign(right_overlaps=results.overlaps * results.n**-0.25))
    assert_allclose(tilted.right_overlap_exponent, table.overlap_exponent + 0.25)
    assert_allclose(tilted.right_overlap_exponent_error, table.overlap_exponent_error)
    left = theory.scaling(results.drop_vars("right_overlaps"))
    assert "right_overlap_exponent" not in left
    assert left.equals(table[list(left)])


def test_the_right_side_alone_is_enough(results):
    table, right = theory.scaling(results), theory.scaling(results.drop_vars("overlaps"))
    assert "overlap_exponent" not in right
    assert right.equals(table[list(right)])


def test_errors_name_what_is_missing(results):
    with pytest.raises(InputError, match=r"needs overlaps .* a teacher"):
        theory.scaling(results.drop_vars(["overlaps", "right_overlaps"]))
    with pytest.raises(InputError, match="these results have no model"):
        theory.scaling(mcflow.spectra(np.eye(3), teacher=[1, 0, 0]))


def layer_study(directions):
    def hidden(problem):
        weights = (problem.targets @ problem.inputs.T)[::2]
        teacher = np.eye(weights.shape[1], directions) if directions else None
        for _ in problem.times:
            yield mcflow.Layer(weights, teacher)

    job = {"n": [8, 12, 16], "times": 1, "realizations": 8, "seed": 1, "workers": 1}
    mcflow.simulate(Model(observable="singular"), **job, learner=hidden, store="s")


@pytest.mark.parametrize(
    ("directions", "status", "said"),
    [(0, 2, "needs overlaps"), (1, 0, "right overlap"), (2, 2, "one direction")],
)
def test_a_layer_is_fitted_if_it_has_one_direction(cli, directions, status, said):
    layer_study(directions)
    outcome = cli("scaling s --assume-limit --format latex")
    assert outcome.status == status
    assert said in outcome.out + outcome.err
