"""Writes a figure's labels, and the caption that gives its model, N and number of realizations.

A study may vary w in place of θ. w is θ's scaled distance above the threshold (`Model.w`).
"""

import math
from collections.abc import Collection, Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from theory.model import Model
from theory.results.selection import CaseResults
from theory.setup.observable import Observable
from theory.setup.parameters import OWN_SCALARS, SCALARS

SYMBOLS = {"theta": r"$\theta$", "w": "$w$", "n": "$N$"}
SYMBOLS |= {name: row.symbol for name, row in SCALARS.items()}

# Each kind of spectrum is recognized by an option that only it has.
_SPECTRA = {
    "alpha": "two blocks",
    "power_law": "power law",
    "blocks": "given blocks",
    "gaussian": "Gaussian inputs",
    "measured": "measured spectrum",
}


def values_text(values: Mapping[str, float]) -> str:
    """Returns the values with their symbols, as text that can break only after a comma.

    A value that is not known is left out.
    """
    texts = (
        f"{SYMBOLS[name]} = {value:,}" if name == "n" else f"{SYMBOLS[name]} = {value:.6g}"
        for name, value in values.items()
        if not math.isnan(value)
    )
    return ", ".join(text.replace(" ", "\N{NO-BREAK SPACE}") for text in texts)


def model_text(model: Model, *, varied: Collection[str] = (), also: Collection[str] = ()) -> str:
    """Returns a caption that names the model's spectrum, γ and non-default options.

    Parameters in `also` are shown even at their defaults. Parameters in `varied` are left out.
    """
    options = model.options()
    usual = {name for name, row in OWN_SCALARS.items() if options[name] == row.default} - {*also}
    shown = (name for name in SCALARS if name in options and name not in {*usual, *varied})
    words = [text for option, text in _SPECTRA.items() if option in options]
    words.append(values_text({name: options[name] for name in shown}))
    words += [model.setup.taught.caption, "iid start" * (not model.setup.start_symmetry)]
    if model.strengths != (1,):
        words.append("strengths " + ", ".join(f"{s:.3g}" for s in model.strengths))
    if not model.law.rotation_invariant:
        words.append(f"{model.noise_law} noise")
    words.append("online" * model.online)
    if model.learner:
        words.append("learner " + model.learner.replace("$", r"\$"))
    return ", ".join(filter(None, words))


def overlap_label(observed: Observable) -> str:
    noun = observed.overlap_noun
    return rf"{noun} $(u \cdot v)^2$" if observed.is_signed else noun


def reference_text(model: Model) -> str:
    """Returns "" if the theory holds for this model, or else a note that it is only a reference."""
    if not model.setup.has_closed_form:
        return f"Theory of {model.setup.optimizer.noun}:\nonly a reference"
    if not model.law.has_fourth_moment:
        return "Gaussian theory:\nonly a reference"
    return "" if model.directions_decouple else "Uncoupled theory:\nonly a reference"


def mark_reference(model: Model, ax: Axes) -> None:
    if text := reference_text(model):
        ax.text(0.02, 0.98, text, fontsize="small", va="top", transform=ax.transAxes)


def theory_text(model: Model, varied: Collection[str] = ()) -> str:
    name = "Theory" if model.law.has_fourth_moment else "Gaussian theory, only as a reference,"
    return f"{name} at $N$ = ∞; {model_text(model, varied=varied)}"


def case_text(case: CaseResults) -> str:
    count = case.count
    draws = f"{count:,} realization{'' if count == 1 else 's'}"
    size = [f"$N$ = {case.n:,}"] if case.matrices.model else []
    size += [] if case.has_theory else ["weights of {:,} × {:,}".format(*case.shape)]
    model = [model_text(case.model, also=case.parameters)] if case.matrices.model else []
    return "; ".join([", ".join([*size, draws]), *model])


def strongest_text(case: CaseResults) -> str:
    """Returns text like "; spectra at θ = 9" for the largest θ or w, or "" if that value is NaN."""
    value = float(case.grid.max())
    return "" if math.isnan(value) else f"; spectra at {SYMBOLS[str(case.grid.name)]} = {value:g}"


def grid_label(case: CaseResults, value: float) -> str:
    """Returns the legend's label for a value of θ or w, or "measured" if the value is NaN."""
    return "measured" if math.isnan(value) else f"{SYMBOLS[str(case.grid.name)]} = {value:g}"


def captioned(figure: Figure, text: str) -> Figure:
    figure.suptitle(text, fontsize="medium", wrap=True)
    return figure
