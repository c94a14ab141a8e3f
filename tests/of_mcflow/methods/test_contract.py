"""What every method must do, given what it declares."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mcflow
import theory
from mcflow.methods import METHODS
from mcflow.study.building import new_study
from theory import InputError, Model

JOB = {"n": 60, "theta": [0, 6], "times": [0, 2, 30], "keep": 3, "realizations": 4, "seed": 1}


@pytest.fixture(params=METHODS)
def method(request):
    return METHODS[request.param]


@pytest.fixture(params=["symmetric", "singular"])
def case(request, method):
    (case,) = new_study(JOB | {"method": method.name, "observable": request.param}).cases
    return case


def test_it_gives_each_variable_in_its_shape_with_the_largest_first(method, case):
    values = method.solve(case, range(4), slice(None), 1)
    assert {name: array.shape for name, array in values.items()} == {
        variable.name: case.shape(variable) for variable in case.variables
    }
    assert (np.diff(values["eigenvalues"]) <= 0).all()
    assert (values["overlaps"] >= 0).all()
    assert (values["overlaps"].sum(axis=-1) <= 1 + 1e-12).all()


def test_its_bits_do_not_depend_on_how_the_work_is_cut(method, case):
    whole = method.solve(case, range(4), slice(None), 1)
    for name, piece in method.solve(case, range(2, 3), slice(1, 3), 2).items():
        assert_array_equal(piece, whole[name][2:3, :, 1:3])


def test_its_estimates_cover_it(method, case):
    case = replace(case, parameters=case.parameters | {"n": 400})
    method.solve(case, range(1), slice(None), 1)
    tracemalloc.start()
    method.solve(case, range(1), slice(None), 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= method.memory(case)
    assert sum(method.cost(case)) > 0


def test_it_solves_the_replayed_matrix_or_says_that_it_has_none(method):
    ds, point = (
        mcflow.simulate(**JOB, method=method.name),
        {"realization": 3, "theta": 6, "time": 2},
    )
    assert ds.attrs["independent_times"] != method.has_matrices
    if method.has_matrices:
        a, _ = mcflow.replay(ds, **point)
        assert_allclose(ds.eigenvalues.sel(point), np.linalg.eigvalsh(a + a.T)[:-4:-1], rtol=1e-9)
    else:
        with pytest.raises(InputError, match="no matrix"):
            mcflow.replay(ds, **point)


def test_it_meets_the_theory_and_not_that_of_a_twin(method):
    ds = mcflow.simulate(**JOB | {"realizations": 100}, method=method.name)
    assert not theory.compare(ds).flagged.any()
    assert theory.compare(ds, Model(noise=1.2)).flagged.any()
