"""How often `theory.compare` flags right and wrong runs: python scripts/flag_rates.py [FOLDER]

The paper's experiment is run with 500 realizations, which are then split into 100 runs of 5.
"""

import sys
from pathlib import Path

import mcflow
import theory
from theory import Model, Spectrum

RUNS, EACH = 100, 5


def flagged(results, model=None) -> bool:
    return bool(theory.compare(results, model).flagged.any())


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "out/flag-rates")
    wrong = Model(Spectrum.two_block(0.5, 0.12))
    for n in (100, 500):
        whole = mcflow.simulate(n=n, realizations=RUNS * EACH, seed=11, store=folder / f"p{n}.zarr")
        runs = [whole.isel(realization=slice(i, None, RUNS)) for i in range(RUNS)]
        counts = [0, 0, 0]
        for run in (run.compute() for run in runs):
            verdicts = flagged(run), flagged(run, wrong), flagged(run.assign_coords(theta=[5.0]))
            counts = [count + verdict for count, verdict in zip(counts, verdicts, strict=True)]
        print(
            f"N = {n}: of {RUNS} runs of {EACH}, {counts[0]} are flagged; told that lambda_minus "
            f"is 0.12, {counts[1]}; told that theta is 5, {counts[2]}. "
            f"The run of {RUNS * EACH} {'is flagged' if flagged(whole) else 'passes'}.",
            flush=True,
        )
