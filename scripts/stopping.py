"""The table and the picture of docs/stopping.md: python scripts/stopping.py [PICTURE]"""

import sys

import matplotlib
from sklearn.datasets import load_digits

import mcflow
import theory
from theory import Model, Spectrum, plots

DIGITS = Spectrum.from_data(load_digits().data, center=True, normalize=True)
AT_300 = {"n": 300, "times": "log:0.1:2000:30"}
MODELS = {
    "the paper's, θ = 6": (Model(), 6, AT_300),
    "the paper's, θ = 3": (Model(), 3, AT_300),
    "masses (0.1, 0.9), θ = 7": (Model(teacher=[0.1, 0.9]), 7, AT_300),
    "power law 1.5, λ₋² = 0.001, θ = 12": (Model(Spectrum.power_law(1.5, 0.001**0.5)), 12, AT_300),
    "the digits, θ = 3": (Model(DIGITS), 3, {"times": "log:0.1:1e5:30"}),
}

if __name__ == "__main__":
    print(
        "| model | oracle | blind | gap | spacing | test_loss | end "
        "| error of the estimate | estimated θ |"
    )
    print("|---" * 9 + "|")
    for row, (name, (model, theta, job)) in enumerate(MODELS.items()):
        ds = mcflow.simulate(
            model, theta=theta, **job, keep=8, realizations=50, seed=1, measure="losses,blind"
        )
        stops = theory.stopping(ds).squeeze()
        blind = stops.sel(rule="blind")
        cells = [f"{mean:.3f}" for mean in stops.mean_overlap.values]
        cells.append(f"{abs(blind.estimated_overlap - blind.overlap).mean():.3f}")
        cells.append(f"{blind.estimated_theta.mean():.1f} ± {blind.estimated_theta.std():.1f}")
        print(f"| {name} | {' | '.join(cells)} |")
        if row == 0 and sys.argv[1:]:
            with matplotlib.rc_context(plots.STYLE):
                plots.stopping_figure(ds).savefig(sys.argv[1], dpi=170)
