"""`spectra` on 32 given matrices, all eigenpairs with overlaps: python bench/spectra.py"""

import numpy as np
from peers import whole
from timing import header, held_to_avx2, median, row, seconds, size

import mcflow

COUNT = 32


def speeds(n: int) -> np.ndarray:
    """Returns how many times faster `spectra` is than `eigh`, in each turn."""
    weights, v = np.random.default_rng(0).standard_normal((COUNT, n, n)), np.full(n, n**-0.5)

    def peer():
        return [whole(a + a.T, v, n)[:2] for a in weights]

    def ours():
        return mcflow.spectra(weights, teacher=v, workers=1)

    found = ours()[["eigenvalues", "overlaps"]].to_array().squeeze().to_numpy()
    np.testing.assert_allclose(found[..., ::-1], np.swapaxes(peer(), 0, 1), atol=1e-9)
    return np.divide(*seconds(peer, ours, turns=9))


if __name__ == "__main__":
    header("job, against `eigh`", "speed", "held to AVX2")
    for n in map(size, (100, 500)):
        row(f"{COUNT} matrices of N = {n}", median(speeds(n)), median(held_to_avx2(speeds, n)))
