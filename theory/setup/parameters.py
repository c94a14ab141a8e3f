"""The table of the model's parameters.

Each numeric parameter has a row, a `Scalar`. Its keyword, flag, help, TOML key, range, sweep and
axis label all come from that row. If an older store lacks the parameter, the row's default is used.
A phase diagram sets a parameter to a column of values, so `Setup.filters` must accept such arrays.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Any

from theory.errors import LARGEST_SCALE
from theory.setup.spectra.constructors import Spectrum
from theory.setup.spectra.law import SpectrumLaw

# Maps each kind of initial weights to the correlation between its entries (i, j) and (j, i).
STARTS = {"goe": 1.0, "iid": 0.0}
WHERE_A_LEARNER_GOES = "give your function to simulate, as in mcflow.simulate(model, learner=f)"


@dataclass(frozen=True)
class Scalar:
    default: float | None
    low: float
    high: float
    symbol: str  # the label on a plot's axis, in Matplotlib's mathtext
    meaning: str
    axis: str  # the default grid in a phase diagram, or "" if the parameter has no diagram
    name: str = ""


def _row(*columns: Any) -> Any:
    scalar = Scalar(*columns)
    return field(default=scalar.default, metadata={"scalar": scalar})


# These scalars belong to the spectrum, which may fix them or narrow their ranges.
_OF_THE_SPECTRUM = {
    "gamma": Scalar(1.0, 1e-12, 1e12, r"$\gamma$", "Samples per dimension, M/N", "log:0.1:10:101"),
    "alpha": Scalar(
        0.5, 0, 1, r"$\alpha$", "Fraction of the modes at singular value 1", "lin:0.01:0.99:99"
    ),
    "lambda_minus": Scalar(
        0.1, 1e-30, 1, r"$\lambda_-$", "The smallest singular value", "lin:0.01:1:199"
    ),
    "power_law": Scalar(
        None, -10, 10, r"exponent $\beta$", "Squared singular values with density s^-X",
        "lin:-1:3:41",
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Parameters:
    spectrum: SpectrumLaw = field(default_factory=Spectrum.two_block)
    gamma: Any = None  # None means that `Setup` takes the value from the spectrum
    teacher: Any = "even"
    init_scale: float = _row(
        1.0, 0, LARGEST_SCALE, "initial scale", "Size of the initial weights", "log:0.01:10:91"
    )
    noise: float = _row(1.0, 0, LARGEST_SCALE, "noise", "Size of the label noise", "lin:0:2:101")
    step_size: float | None = _row(
        None, 1e-70, 1e70, r"step size $\eta$",
        "Gradient descent in place of the flow. Times then count steps", "lin:0.05:1.9:38",
    )  # fmt: skip
    momentum: float = _row(
        0.0, 0, 0.9999, "momentum", "Heavy ball, with a step size", "lin:0:0.95:39"
    )
    weight_decay: float = _row(
        0.0, 0, 1e60, r"weight decay $\rho$", "The ridge penalty's strength", "log:1e-4:10:101"
    )
    # The defaults of `observable` and `init` depend on `aspect`, so `Setup` fills them in.
    observable: Any = None
    strengths: Any = (1.0,)
    noise_law: str = "gaussian"
    init: Any = None
    aspect: float | None = _row(
        None, 1e-6, 1e6, "aspect $K/N$",
        "Outputs per input, K/N, for K x N weights with an iid start", "log:0.1:10:101",
    )  # fmt: skip
    temperature: float = _row(
        0.0, 0, 1e60, "temperature $T$", "Langevin noise in the learning", "log:1e-3:10:81"
    )
    batch_size: float | None = _row(
        None, 1, 1e12, "batch size $b$", "SGD on so many samples a step, with a step size", ""
    )
    batch_fraction: float | None = _row(
        None, 1e-12, 1, "batch fraction $b/M$", "SGD on this share of the samples a step", ""
    )
    online: bool = False
    learner: str | None = None  # `simulate` sets this to the name of the user's function


_OWN = {each.name: each.metadata["scalar"] for each in fields(Parameters) if each.metadata}

# The order of the scalars here is the order of the results' dimensions.
SCALARS = {name: replace(row, name=name) for name, row in (_OF_THE_SPECTRUM | _OWN).items()}
OWN_SCALARS = {name: SCALARS[name] for name in _OWN}
