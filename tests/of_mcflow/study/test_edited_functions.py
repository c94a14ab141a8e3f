"""Nothing is added to a store, or taken from it, if that would splice two paths together."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import files, read_description, write_description

import mcflow
from theory import InputError

JOB = {"n": 8, "seed": 1, "realizations": 2, "keep": 2, "workers": 1}


def euler(problem):
    """Takes one step from each time to the next, so its path depends on them."""
    a, x = problem.start, problem.inputs
    for span in np.diff(problem.times, prepend=0):
        yield (a := a + span / 50 * (problem.targets - a @ x) @ x.T)


def descent(early, late):
    def learner(problem):
        yield from (problem.start * (early if t < 5 else late) for t in problem.times)

    return learner


@pytest.mark.parametrize("inserted", [5, 15, 25])
def test_a_time_that_changes_the_path_is_refused_after_any_growths(inserted, cli):
    for times in ([1, 10], [1, 10, 20], [1, 10, 20, 30]):
        mcflow.simulate(**JOB, learner=euler, times=times, store="s")
    before = files(Path())
    with pytest.raises(InputError, match="new times change its path"):
        mcflow.simulate(learner=euler, times=[*times, inserted], store="s")
    assert files(Path()) == before


def test_a_measure_is_compared_at_every_stored_time_and_theta(cli):
    def measure(edited_at):
        def f(snapshot):
            return snapshot.eigenvalues[0] + ((snapshot.theta, snapshot.time) == edited_at)

        return [f]

    for more in ({"times": [1, 10]}, {"times": [1, 3, 10]}, {"theta": [2, 6]}):
        mcflow.simulate(**JOB, **more, measure=measure(None), store="s")
    for point in ((6, 1), (6, 3), (2, 3), (2, 10)):
        with pytest.raises(InputError, match="f does not give the values that are stored"):
            mcflow.simulate(measure=measure(point), realizations=3, store="s")


def test_where_the_results_are_damaged_the_witnesses_tell(cli):
    mcflow.simulate(**JOB, times=[1, 10], learner=descent(1, 1), store="s")
    next(Path("s").glob("*/eigenvalues/c.*")).unlink()
    with pytest.raises(InputError, match="stored for its witnesses"):
        mcflow.simulate(learner=descent(2, 1), store="s")
    assert mcflow.simulate(learner=descent(1, 1), store="s").done.all()


@pytest.mark.parametrize("edited", [descent(2, 1), descent(1, 2)])
def test_a_merge_compares_learners_at_every_time_that_they_share(edited, cli):
    mcflow.simulate(**JOB, times=[1, 10], learner=descent(1, 1), part="1/2", store="old")
    mcflow.merge("all", "old")
    later = JOB | {"times": [1, 10, 20], "part": "2/2"}
    mcflow.simulate(**later, learner=edited, store="edited")
    with pytest.raises(InputError, match="the learner gives other values"):
        mcflow.merge("all", "edited")
    mcflow.simulate(**later, learner=descent(1, 1), store="same")
    assert mcflow.merge("all", "same").done.sum() == 1


def test_a_merge_with_nothing_to_compare_is_refused_until_a_resume(cli):
    job = JOB | {"times": [1, 10], "learner": descent(1, 1)}
    mcflow.simulate(**job, part="1/2", store="first")
    mcflow.merge("all", "first")
    mcflow.simulate(**job, theta=[6, 9], part="2/2", store="part")
    before = files(Path())
    with pytest.raises(InputError, match="no point at which the learner can be compared"):
        mcflow.merge("all", "part")
    assert files(Path()) == before
    mcflow.simulate(**job, theta=[6, 9], store="all")
    assert mcflow.merge("all", "part").done.all()


def test_a_merge_compares_the_results_that_both_stores_hold(cli):
    job = JOB | {"times": [1, 10]}
    mcflow.simulate(**job, learner=descent(1, 1), store="all")
    for store, learner in (("edited", descent(2, 1)), ("same", descent(1, 1))):
        mcflow.simulate(**job, learner=learner, theta=[6, 9], store=store)
    with pytest.raises(InputError, match="the learner gives other values"):
        mcflow.merge("all", "edited")
    assert mcflow.merge("all", "same").done.all()


@pytest.mark.parametrize("noted", [True, False])
def test_a_withdrawal_from_a_merged_store_keeps_heated_paths_whole(noted, cli):
    job, growth = JOB | {"realizations": 4}, {"times": [1, 3, 10], "sweep": {"temperature": [0, 1]}}
    for part in "12":
        mcflow.simulate(**job, times=[1, 10], part=f"{part}/2", store=part)
    mcflow.simulate(**growth, store="1")
    mcflow.simulate(**growth, store="2", max_time=1e-9)
    mcflow.merge("all", "1", "2")
    if noted:
        back = mcflow.simulate(store="all", withdraw=True)
        xr.testing.assert_identical(back, mcflow.simulate(**job, times=[1, 10]))
    else:  # as in a store that an earlier release merged
        write_description(Path("all"), read_description(Path("all")) | {"undo": []})
        with pytest.raises(InputError, match="paths go through the times 3"):
            mcflow.simulate(store="all", withdraw=True)
        xr.testing.assert_identical(mcflow.simulate(store="all"), mcflow.simulate(**job | growth))
