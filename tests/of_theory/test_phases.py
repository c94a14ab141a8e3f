"""A phase diagram along any scalar, against its models taken one at a time."""

import numpy as np
import pytest

from theory import InputError, Model, Spectrum, phase_diagram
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
}


@pytest.mark.parametrize("name", SCALARS)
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
