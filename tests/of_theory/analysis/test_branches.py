"""The collapse tells the outlier's entry from its re-entry."""

import numpy as np
import pytest
from drawn import labelled
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import Model, Spectrum, plots


def collapse(model=None, **options):
    usual = {"n": 20, "realizations": 2, "keep": 1, "seed": 1, "workers": 1}
    return theory.collapse(mcflow.simulate(model, **usual | options))


@pytest.mark.parametrize(
    ("model", "times"),
    [
        (Model(), [0, 0.1, 1, 10, 16.9, 17, 100, 1e3, 1e9, np.inf]),
        (Model(aspect=4), [0.3, 3.9, 4, 30, np.inf]),
        (Model(step_size=0.5), [0, 1, 20, 33, 36, 1000, np.inf]),
        (Model(Spectrum.two_block(lambda_minus=1), noise=0.3), [0.1, 1, 3, 100, np.inf]),
    ],
)
def test_the_best_time_parts_the_branches(model, times):
    found = collapse(model, theta=[3, 6, 30], times=times)
    best = model.t_opt(found.theta)
    assert ((found.branch == "re-entry") == (found.time > best)).where(best > 0, True).all()
    assert "branch" in found.x.coords


def test_with_no_outlier_the_threshold_parts_them():
    times = np.geomspace(0.1, 1000, 9)
    found = collapse(theta=[0, 0.5], times=times)
    rising = Model().theta_c(times * 1.0001) > Model().theta_c(times)
    assert 0 < rising.sum() < times.size
    assert (found.branch.squeeze().values == np.where(rising, "re-entry", "entry")).all()


def test_each_of_two_windows_has_both():
    model = Model(Spectrum.two_block(0.98, 0.01), gamma=1.5, teacher=[0.05, 0.95])
    found = collapse(model, n=100, theta=3.6, times=np.ravel(model.windows(3.6)))
    assert found.branch.squeeze().values.tolist() == ["entry", "re-entry"] * 2


def test_points_of_the_re_entry_are_filled():
    found = collapse(n=200, w=[-1, 0], times=[0.3, 160])
    assert found.branch.values.tolist() == [["entry", "re-entry"]] * 2
    ax = plots.plot_collapse(found, "q", Figure().subplots(), color="red")
    assert ax.containers[0][0].get_markerfacecolor() == "none"
    (filled,) = (line for line in ax.lines if same_color(line.get_markerfacecolor(), "red"))
    assert_allclose(filled.get_ydata(), found.q.sel(time=160))
    assert labelled(ax, "entry, before the best time").get_markerfacecolor() == "none"
    assert labelled(ax, "re-entry, after the best time").get_markerfacecolor() == "black"
    early = plots.plot_collapse(found.sel(time=0.3), "q", Figure().subplots())
    assert "re-entry, after the best time" not in early.get_legend_handles_labels()[1]
