"""How often `mcflow.detect` is wrong: python scripts/detect_rates.py [RUNS]

With 300 runs it takes about three minutes on one core.
"""

import sys

import numpy as np
from scipy.signal import lfilter
from sklearn.datasets import load_digits

import mcflow

N, M, TIMES, THETA = 30, 120, "log:0.1:300:12", 3
KINDS = ("white", "Student (3)", "common factor", "autocorrelated")


def smoothed(white):
    """Each column becomes a stationary series with autocorrelation 0.9."""
    white[1:] *= np.sqrt(1 - 0.9**2)
    return lfilter([1], [1, -0.9], white, axis=0)


def draw(kind, theta, rng, n=N, m=M):
    """Inputs with the paper's two scales, their targets, and the teacher."""
    x, noise = rng.standard_normal((2, m, n))
    v, loading = (u / np.linalg.norm(u) for u in rng.standard_normal((2, n)))
    if kind == "Student (3)":
        noise = rng.standard_t(3, (m, n)) / np.sqrt(3)
    if kind == "common factor":  # with a fifth of the variance
        noise = np.sqrt(0.8) * noise + np.sqrt(n / 5) * np.outer(rng.standard_normal(m), loading)
    if kind == "autocorrelated":
        x, noise = smoothed(x), smoothed(noise)
    x[:, n // 2 :] *= 0.1
    return x, theta * np.outer(x @ v, v) + noise, v


def false_alarms(kind, runs, rng):
    pairs = (draw(kind, 0, rng)[:2] for _ in range(runs))
    found = (mcflow.detect(*pair, seed=i, times=TIMES, workers=1) for i, pair in enumerate(pairs))
    return np.mean([each.significant for each in found])


def with_signal(kind, theta, runs, rng, **size):
    """The shares that are significant, that report an overlap, and that miss it by over 0.2."""
    outcomes = []
    for seed in range(runs):
        x, y, v = draw(kind, theta, rng, **size)
        found = mcflow.detect(x, y, seed=seed, times=TIMES, shifts=19, workers=1)
        error = abs(found.estimated_overlap.item() - (found.direction.values @ v) ** 2)
        outcomes.append((found.significant, np.isfinite(error), error > 0.2))
    return np.mean(outcomes, axis=0)


def best_overlap(x, y, v, times):
    """Over the times, by the flow as it is written."""
    squares, modes = np.linalg.eigh(x.T @ x / len(x))
    squares = np.maximum(squares, 1e-14 * squares[-1])
    flows = (
        y.T @ x / len(x) @ (modes * -np.expm1(-t * squares) / squares) @ modes.T for t in times
    )
    return max((np.linalg.eigh(a + a.T)[1][:, -1] @ v) ** 2 for a in flows)


def in_digits(seed, rng, scaled=True):
    """The overlap that is found, its estimate, the best one, and the estimated θ."""
    x = load_digits().data
    x -= x.mean(axis=0)
    x /= np.linalg.norm(x, 2) / np.sqrt(len(x)) if scaled else 1
    v = rng.standard_normal(64)
    v /= np.linalg.norm(v)
    y = THETA * np.outer(x @ v, v) + rng.standard_normal(x.shape)
    found = mcflow.detect(x, y, seed=seed, shifts=19, workers=1)
    best = best_overlap(x, y, v, np.geomspace(*found.time.values[[0, -1]], 100))
    return (found.direction.values @ v) ** 2, found.estimated_overlap, best, found.estimated_theta


if __name__ == "__main__":
    runs, rng = int(sys.argv[1]) if sys.argv[1:] else 300, np.random.default_rng(0)
    print("| noise | false alarms |\n|---|---|")
    for kind in KINDS:
        print(f"| {kind} | {false_alarms(kind, runs, rng):.1%} |", flush=True)
    print("\n| noise | N, M, θ | significant | overlap reported | off by over 0.2 |")
    print("|---|---|---|---|---|")
    for kind in KINDS:
        for n, m, theta in ((N, M, THETA), (N, M, 1.5), (60, 45, 6)):
            shares = with_signal(kind, theta, runs // 3, rng, n=n, m=m)
            print(f"| {kind} | {n}, {m}, {theta} |", *(f"{s:.0%} |" for s in shares), flush=True)
    for scaled in (True, False):
        found, estimate, best, theta = np.array([in_digits(i, rng, scaled) for i in range(10)]).T
        print(
            f"\nDigits, {'scaled' if scaled else 'raw'}: overlap {found.mean():.3f}, estimated "
            f"{estimate.mean():.3f}, at most {(best - found).max():.3f} below the best; "
            f"θ = {theta.mean():.2f} ± {theta.std():.2f}"
        )
