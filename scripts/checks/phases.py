"""Whether the simulated phase boundaries lie on the theory's at the same N."""

from itertools import product

import theory

JOB = {"theta": "lin:0:12:49", "times": "log:1:100:9,inf", "keep": 1}
SWEEP = {"lambda_minus": [0.1, 0.2, 0.4, 0.7, 1.0]}


def boundaries(run):
    """The simulated phase boundaries, against the theory's at N = 200 and 800."""
    for n in run.each((200, 800)):
        job = JOB | {"n": n, "realizations": run.size(100), "seed": 1}
        found = theory.simulated_phases(run.simulate(**job, sweep=SWEEP))
        for name, value in product(("onset", "final"), SWEEP["lambda_minus"]):
            parts = ("", "_error", "_expected", "_uncertainty", "_limit")
            own, error, expected, doubt, limit = (
                found[name + part].sel(lambda_minus=value).item() for part in parts
            )
            row = {"N": n, "boundary": name, "λ₋": value, "simulated": own, "±": error}
            run.row(row | {"this N": expected, "uncertainty": doubt, "N = ∞": limit})
            run.require(abs(own - expected) < 2 * error + doubt, f"{name} at N = {n}, λ₋ = {value}")


CHECKS = {"phases": boundaries}
