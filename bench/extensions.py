"""Singular values and data spectra, at N = 1000 on one core: python bench/extensions.py"""

from functools import partial

import numpy as np
import peers
from timing import header, print_machine, row, seconds, simulate, spread

from theory import Model, Spectrum

if __name__ == "__main__":
    print_machine()
    singular = Model(observable="singular")
    simulate(singular, n=10, realizations=1)
    job = {"n": 1000, "times": np.geomspace(0.1, 2000, 32), "realizations": 1}
    table = np.random.default_rng(0).standard_normal((2000, 1000)) * np.geomspace(0.1, 1, 1000)
    ours, peer, blocks, data = seconds(
        partial(simulate, singular, **job),
        partial(peers.gram_eigh, **job, theta=6),
        partial(simulate, **job),
        partial(simulate, Model(Spectrum.from_data(table, normalize=True)), **job),
    )
    header("job", "measured")
    row("singular values, N = 1000: speed against `eigh` of AAᵀ", spread(peer / ours))
    row("a data spectrum, N = 1000: cost against two blocks", spread(data / blocks))
