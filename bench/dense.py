"""The dense method against the plain script: python bench/dense.py"""

import tempfile

import numpy as np
import peers
from timing import header, print_machine, row, seconds, spread

import mcflow


def simulate(**job) -> None:
    with tempfile.TemporaryDirectory() as folder:
        mcflow.simulate(**job, workers=1, store=f"{folder}/run.zarr", progress=False)


if __name__ == "__main__":
    print_machine()
    simulate(n=10, realizations=1)
    job = {"n": 500, "times": np.geomspace(0.1, 2000, 50), "realizations": 4}
    ours, peer = seconds(lambda: simulate(**job), lambda: peers.numpy_eigh(**job, thetas=[6]))
    header("job", "speed against the peer")
    row("the paper's experiment", spread(peer / ours))
