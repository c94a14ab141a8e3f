"""How often `mcflow.detect` is wrong: python scripts/detect_rates.py [RUNS [TABLE ...]]

The tables are alarms, signals, fit, times and digits. With 200 runs, all of them take about fifteen
minutes on one core.
"""

import sys
import warnings
from itertools import product

import numpy as np
from scipy.signal import lfilter
from sklearn.datasets import load_digits

import mcflow
import theory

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


def returns(white, rng):
    """Returns heavy-tailed series with a common factor and a shared, slowly changing volatility."""
    m = white.shape[1]
    volatility = np.exp(0.7 * smoothed(rng.standard_normal((m, 1))))
    tails = np.sqrt(4 / rng.chisquare(4, (m, 1)))
    return (white + rng.standard_normal((2, m, 1))) * volatility * tails


def with_random_signs(white, rng):
    """Returns a table of returns, and the same table with a random sign for each row."""
    x = returns(white, rng)[0]
    return x, x * rng.choice([-1, 1], (len(x), 1))


def ramp(white):
    return np.linspace(0, 1, white.shape[1])[:, None]


# Each makes two unrelated tables from white noise over (table, sample, feature).
UNRELATED = {
    "white": lambda e, rng: e,
    "Student (3)": lambda e, rng: rng.standard_t(3, e.shape),
    "a common factor": lambda e, rng: e + rng.standard_normal((*e.shape[:2], 1)),
    "autocorrelated at 0.5": lambda e, rng: lfilter([1], [1, -0.5], e, axis=1),
    "autocorrelated at 0.9": lambda e, rng: [smoothed(table) for table in e],
    "spread growing fourfold": lambda e, rng: e * (1 + 3 * ramp(e)),
    "one row ten times larger": lambda e, rng: e * np.where(ramp(e) == ramp(e)[17], 10, 1),
    "heavy tails, shared volatility": returns,
    "the same, with random signs": with_random_signs,
    "trends": lambda e, rng: e + 3 * ramp(e),
    "faint trends": lambda e, rng: e + 0.7 * ramp(e),
    "a trend in one column": lambda e, rng: e + 3 * ramp(e) * np.eye(e.shape[2])[0],
    "three seasons": lambda e, rng: e + 3 * np.sin(6 * np.pi * ramp(e)),
    "random walks": lambda e, rng: e.cumsum(axis=1),
}


def false_alarms(kind, runs, rng, n=6, m=300, **options):
    """Returns the shares of runs with an alarm, and with no answer."""
    outcomes = []
    for seed in range(runs):
        x, y = UNRELATED[kind](rng.standard_normal((2, m, n)), rng)
        found = mcflow.detect(x, y, seed=seed, workers=1, **options)
        outcomes.append((found.significant, np.isnan(found.p_value)))
    return np.mean(outcomes, axis=0)


def with_signal(kind, theta, runs, rng, **size):
    """Returns the shares that are significant, report an overlap, and miss it by over 0.2."""
    outcomes = []
    for seed in range(runs):
        x, y, v = draw(kind, theta, rng, **size)
        found = mcflow.detect(x, y, seed=seed, times=TIMES, shifts=19, workers=1)
        error = abs(found.estimated_overlap.item() - (found.direction.values @ v) ** 2)
        outcomes.append((found.significant, np.isfinite(error), error > 0.2))
    return np.mean(outcomes, axis=0)


def no_direction(slope, runs, rng, n, m):
    """Returns the shares that are significant and report an overlap, for y = slope·x + noise."""
    outcomes = []
    for seed in range(runs):
        x, noise = rng.standard_normal((2, m, n))
        found = mcflow.detect(x, slope * x + noise, seed=seed, times=TIMES, shifts=19, workers=1)
        outcomes.append((found.significant, np.isfinite(found.estimated_overlap)))
    return np.mean(outcomes, axis=0)


def misfits(n, theta, t, scale, runs, rng):
    """Returns the shares that `blind_estimate` refuses, and to which it gives an overlap above 0.

    The weights are those of the paper's model, with `scale` times its noise and start.
    """
    model, overlaps = theory.Model(), []
    d, f, c = model.filters(np.where(np.arange(n) < n / 2, 1, 0.1), t)
    for _ in range(runs):
        start, noise = rng.standard_normal((2, n, n)) / np.sqrt(n)
        weights = scale * ((start + start.T) / np.sqrt(2) * d + noise * c) + theta * f / n
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            overlaps.append(theory.blind_estimate(model, weights, t, basis="modes").overlap)
    return np.mean(np.isnan(overlaps)), np.mean(np.greater(overlaps, 0))


def uneven(inputs, theta, rng, n, m):
    """Returns inputs, their targets under noise of sizes from 0.7 to 1.3, and the teacher."""
    x, y, v = draw("white", 0, rng, n, m)
    if inputs == "a common factor":
        x = (rng.standard_normal((m, n)) + 1.2 * rng.standard_normal((m, 1))) / np.hypot(1, 1.2)
    return x, theta * np.outer(x @ v, v) + y * np.linspace(0.7, 1.3, n), v


def shortfalls(inputs, theta, runs, rng, n, m):
    """Returns, for each run under uneven noise, how far the overlap is below the best time's."""
    gaps = []
    for seed in range(runs):
        x, y, v = uneven(inputs, theta, rng, n, m)
        found = mcflow.detect(x, y, seed=seed, shifts=19, workers=1)
        best = best_overlap(x - x.mean(axis=0), y, v, found.time.values)
        gaps.append(best - (found.direction.values @ v) ** 2)
    return np.array(gaps)


def best_overlap(x, y, v, times):
    """Returns the largest overlap over the times, by the flow as it is written."""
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


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def percents(shares):
    return [f"{share:.1%}" for share in shares]


def print_alarms(runs, rng):
    header("unrelated tables", "6 × 300: alarms", "no answer", "30 × 120: alarms", "no answer")
    for kind in UNRELATED:
        long, wide = false_alarms(kind, runs, rng), false_alarms(kind, runs, rng, N, M, times=TIMES)
        row(kind, *percents(long), *percents(wide))


def print_signals(runs, rng):
    header("noise", "N, M, θ", "significant", "overlap reported", "off by over 0.2")
    for kind, (n, m, theta) in product(KINDS, ((N, M, THETA), (N, M, 1.5), (60, 45, 6))):
        row(kind, (n, m, theta), *percents(with_signal(kind, theta, runs // 2, rng, n=n, m=m)))
    row("autocorrelated", (N, 600, 3), *percents(with_signal(KINDS[3], 3, runs // 2, rng, m=600)))


def print_fit(runs, rng):
    header("y = slope·x + noise: N, M, slope", "significant", "overlap reported")
    for (n, m), slope in product(((10, 500), (30, 2000)), (0.03, 0.1, 0.3, 1)):
        row((n, m, slope), *percents(no_direction(slope, runs // 4, rng, n, m)))
    header("N", "right model: refused", *(f"noise × {s}: refused, overlap" for s in (0.9, 1.1)))
    for n in (4, 10, 30, 60, 200):
        cases = product((0, 3, 30, 1e4), (0.1, 10, 1000, np.inf))
        right = np.mean([misfits(n, theta, t, 1, runs // 4, rng)[0] for theta, t in cases])
        wrong = (", ".join(percents(misfits(n, 0, 10, s, runs, rng))) for s in (0.9, 1.1))
        row(n, f"{right:.2%}", *wrong)


def print_times(runs, rng):
    header("uneven noise: inputs", "N, M, θ", "mean shortfall", "largest")
    sizes = ((30, 600, 1), (30, 600, 4), (30, 600, 20), (10, 200, 2), (30, 120, 3), (60, 45, 6))
    for inputs, (n, m, theta) in product(("a common factor", "two scales"), sizes):
        gaps = shortfalls(inputs, theta, runs // 5, rng, n, m)
        row(inputs, (n, m, theta), f"{gaps.mean():.3f}", f"{gaps.max():.3f}")


def print_digits(runs, rng):
    for scaled in (True, False):
        found, estimate, best, theta = np.array([in_digits(i, rng, scaled) for i in range(10)]).T
        print(
            f"\nDigits, {'scaled' if scaled else 'raw'}: overlap {found.mean():.3f}, estimated "
            f"{estimate.mean():.3f}, at most {(best - found).max():.3f} below the best; "
            f"θ = {theta.mean():.2f} ± {theta.std():.2f}"
        )


TABLES = {
    "alarms": print_alarms,
    "signals": print_signals,
    "fit": print_fit,
    "times": print_times,
    "digits": print_digits,
}

if __name__ == "__main__":
    for name in sys.argv[2:] or TABLES:
        TABLES[name](int(sys.argv[1]) if sys.argv[1:] else 200, np.random.default_rng(0))
