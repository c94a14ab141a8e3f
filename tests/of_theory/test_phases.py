"""A phase diagram along any scalar, against its models taken one at a time."""

import numpy as np
import pytest

from theory import InputError, Model, Spectrum, critical_lambda_minus, phase_diagram
from theory.setup.parameters import SCALARS

STEPS = Model(step_size=0.5)
AXES = {
    "gamma": (Model(), [0.5, 2]),
    "alpha": (Model(), [0.2, 1]),
    "lambda_minus": (Model(observable="singular"), [0.1, 0.7]),
    "power_law": (Model(Spectrum.power_law(1, 0.5)), [0, 2]),
    "init_scale": (Model(), [0, 2]),
    "noise": (Model(), [0, 0.5]),
    "step_size": (Model(), [0.3, 1, 1.7]),
    "momentum": (STEPS, [0, 0.6]),
    "weight_decay": (STEPS, [0, 0.1]),
    "temperature": (STEPS, [0, 0.1]),
    "aspect": (Model(aspect=1), [0.25, 4]),
}


@pytest.mark.parametrize("name", [name for name, row in SCALARS.items() if row.axis])
def test_each_column_is_that_of_its_own_model(name):
    (model, values), theta = AXES[name], [0.3, 1, 3, 6, 30]
    diagram = phase_diagram(model, theta, **{name: values})
    assert diagram.parameter == name
    for column, value in enumerate(values):
        alone = Model.from_options(model.options() | {name: value})
        assert diagram.regime[:, column].tolist() == alone.regime(theta).tolist()
        assert diagram.final[column] == pytest.approx(alone.theta_c(np.inf), rel=1e-9)
        onset = phase_diagram(alone, [], **{name: value}).onset[0]
        assert diagram.onset[column] == pytest.approx(onset, rel=1e-9)


@pytest.mark.parametrize(
    ("axis", "cause"),
    [
        ({}, "but got none"),
        ({"noise": [1], "gamma": [1]}, "but got noise, gamma"),
        ({"teacher": [1]}, "but got teacher"),
        ({"power_law": [1]}, "has no power_law"),
        ({"momentum": [0, 0.5]}, "needs a step_size"),
        ({"noise": []}, "noise is empty"),
    ],
)
def test_a_bad_axis_is_named(axis, cause):
    with pytest.raises(InputError, match=cause):
        phase_diagram(Model(), [1], **axis)


def test_the_wedge_is_whole_where_no_outlier_lasts_and_absent_where_the_thresholds_meet():
    gaussian = phase_diagram(Model(Spectrum.gaussian()), [], gamma=[1, 2])
    assert gaussian.wedge_width.tolist() == [1, 1 - gaussian.onset[1] / gaussian.final[1]]
    never_learned = phase_diagram(Model(gamma=0.5, teacher=[0, 0, 1]), [], noise=[1])
    noiseless = phase_diagram(Model(), [], noise=[0])
    assert (never_learned.final[0], never_learned.wedge_width[0]) == (np.inf, 0)
    assert (noiseless.final[0], noiseless.wedge_width[0]) == (0, 0)


def test_a_wedge_that_never_thins_has_no_critical_lambda_minus():
    overshooting = Model(gamma=0.5, step_size=1.5)
    assert phase_diagram(overshooting, [], [1]).wedge_width[0] > 0.1
    assert np.isnan(critical_lambda_minus(overshooting, width=0.01))
