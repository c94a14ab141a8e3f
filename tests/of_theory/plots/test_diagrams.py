"""The theory's pictures hold the theory's numbers."""

import numpy as np
import pytest
from drawn import assert_legends_clear, curves, labelled, plain
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import theory
from theory import InputError, Model, Spectrum, plots
from theory.plots.captions import model_text
from theory.setup.parameters import SCALARS

THETA = np.linspace(0, 12, 25)
# A model, its values, and the scale that they call for.
AXES = {
    "gamma": (Model(), [0.1, 1, 10], "log"),
    "alpha": (Model(), [0.2, 0.5, 0.8], "linear"),
    "lambda_minus": (Model(), [0.9, 0.1, 0.5], "linear"),
    "power_law": (Model(Spectrum.power_law(1.5, 0.1)), [-1, 1, 3], "linear"),
    "init_scale": (Model(), [0.01, 0.3, 10], "log"),
    "noise": (Model(), [0, 1, 2], "linear"),
    "step_size": (Model(), [0.1, 0.5, 0.9], "linear"),
    "momentum": (Model(step_size=0.5), [0, 0.1, 0.2], "linear"),
    "weight_decay": (Model(), [1e-4, 1e-2, 1], "log"),
}


def axes():
    return Figure(layout="constrained").subplots()


def assert_coloured_by_regime(ax, diagram):
    """The last area to be drawn over a point is the one that shows."""
    middle = diagram.values.mean()
    for (i, j), regime in np.ndenumerate(diagram.regime[1:]):
        point = diagram.values[j] + 1e-9 * (middle - diagram.values[j]), diagram.theta[i + 1]
        over = [a for a in ax.collections if any(p.contains_point(point) for p in a.get_paths())]
        assert over[-1].get_label() == regime


@pytest.mark.parametrize("name", AXES)
def test_a_phase_diagram_against_any_scalar(name):
    model, values, scale = AXES[name]
    diagram = theory.phase_diagram(model, THETA, **{name: values})
    ax = plots.plot_phase_diagram(diagram, axes())
    assert (ax.get_xlabel(), ax.get_xscale()) == (SCALARS[name].symbol, scale)
    assert (ax.get_xlim(), ax.get_ylim()) == ((min(values), max(values)), (0, 12))
    order = np.argsort(values)
    assert_allclose(curves(ax), [[np.sort(values), diagram.onset[order]]])
    assert_allclose(curves(ax, "--"), [[np.sort(values), np.minimum(diagram.final[order], 120)]])
    assert_coloured_by_regime(ax, diagram)


def test_an_infinite_threshold_leaves_no_hole_and_no_curve():
    diagram = theory.phase_diagram(Model(Spectrum.gaussian()), THETA, noise=[0.5, 1])
    assert np.isinf(diagram.final).all()
    ax = plots.plot_phase_diagram(diagram, axes())
    assert_coloured_by_regime(ax, diagram)
    assert not curves(ax, "--")


def test_a_reentrant_band_over_a_logarithmic_theta():
    model = Model(Spectrum.two_block(0.98, 0.01), gamma=1.5, teacher=[0.05, 0.95])
    diagram = theory.phase_diagram(model, [0.1, 1, 3.6, 100], [0.01, 0.0101])
    assert "reentrant" in diagram.regime
    ax = plots.plot_phase_diagram(diagram, axes())
    assert_coloured_by_regime(ax, diagram)
    assert ax.get_yscale() == "log"
    assert_legends_clear(ax.figure)


def test_one_value_is_no_diagram():
    with pytest.raises(InputError, match="two values of noise"):
        plots.plot_phase_diagram(theory.phase_diagram(Model(), THETA, noise=[1]), axes())


def test_the_time_diagram_is_sorted_and_leaves_out_zero_and_infinity():
    model, theta, times = Model(), np.array([1, 4, 7]), np.array([0.1, 10, 1000])
    diagram = theory.time_diagram(model, theta[::-1], [np.inf, *times[::-1], 0])
    ax = plots.plot_time_diagram(diagram, axes())
    shown, overlap = ax.collections[0].get_array(), model.overlap(theta[:, None], times)
    assert_allclose(shown.filled(0), overlap)
    assert_array_equal(shown.mask, overlap == 0)
    assert_allclose(labelled(ax, r"$\theta_c(t)$").get_data(), [times, model.theta_c(times)])
    assert_allclose(curves(ax, "--"), [[model.t_opt(theta), theta]])
    assert_legends_clear(ax.figure)


@pytest.mark.parametrize(("model", "noun"), [(Model(), "time"), (Model(step_size=0.5), "step")])
def test_the_threshold(model, noun):
    ax = plots.plot_threshold(model, [1, 10], axes())
    assert_allclose(curves(ax), [[[1, 10], model.theta_c([1, 10])]])
    assert ax.get_xlabel() == f"{noun} $t$"


def test_a_caption_gives_the_spectrum_and_what_is_not_at_its_default():
    model = Model(Spectrum.power_law(1.5, 0.2), noise=0.5, teacher="random")
    assert plain(model_text(model, varied=["gamma"], also=["momentum"])) == (
        "power law, lambda_- = 0.2, exponent beta = 1.5, noise = 0.5, momentum = 0, random teacher"
    )
    assert plain(model_text(Model(Spectrum.gaussian(), gamma=2))) == "Gaussian inputs, gamma = 2"
