"""How often `mcflow.detect` is wrong. All these checks take about twenty minutes on one core."""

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
    d, f, c, _ = model.setup.filters(np.where(np.arange(n) < n / 2, 1, 0.1), t)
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


def alarms(run):
    """False alarms of `detect` on unrelated tables, against its level of 5%."""
    runs, rng = run.size(200), run.rng(0)
    for kind in run.each(UNRELATED):
        row = {"unrelated tables": kind}
        for size, job in (("6 × 300", {}), ("30 × 120", {"n": N, "m": M, "times": TIMES})):
            alarm, unanswered = false_alarms(kind, runs, rng, **job)
            row |= {f"{size}: alarms": alarm, f"{size}: no answer": unanswered}
            run.at_most(0.05, alarm, runs, f"alarms for {kind} at {size}")
        run.row(row)


def singular_alarms(run):
    """False alarms of `detect` by singular values, for the same unrelated tables."""
    runs, rng = run.size(200), run.rng(0)
    for kind in run.each(UNRELATED):
        alarm, unanswered = false_alarms(kind, runs, rng, times=TIMES, observable="singular")
        run.row({"unrelated tables": kind, "alarms": alarm, "no answer": unanswered})
        run.at_most(0.05, alarm, runs, f"alarms for {kind} by singular values")


def share_significant(tables):
    """Returns the shares of these pairs of tables that are significant, and that get no answer."""
    job = {"times": TIMES, "workers": 1}
    found = [mcflow.detect(x, y, seed=seed, **job) for seed, (x, y) in enumerate(tables)]
    return np.mean([(each.significant, np.isnan(each.p_value)) for each in found], axis=0)


def subjects(rng, shuffled):
    """Returns unrelated tables of 5 features and 2 targets, with 5 rows for each of 30 subjects."""
    table = np.repeat(rng.standard_normal((30, 7)), 5, axis=0) + rng.standard_normal((150, 7)) / 2
    return np.hsplit(rng.permutation(table) if shuffled else table, [5])


def correlated(rng, rows):
    """Returns 5 features, and one target that has the correlation 0.5 with the first."""
    x = rng.standard_normal((rows, 5))
    return x, x[:, 0] + np.sqrt(3) * rng.standard_normal(rows)


def limits(run):
    """The false alarms of `detect` on repeated measurements, and its power on few rows."""
    runs, rng = run.size(200), run.rng(0)
    for shuffled in run.each((False, True)):
        alarm, unanswered = share_significant(subjects(rng, shuffled) for _ in range(runs))
        run.row({"subjects shuffled": shuffled, "alarms": alarm, "no answer": unanswered})
    for rows in run.each((20, 30, 39, 40, 60, 100)):
        found, _ = share_significant(correlated(rng, rows) for _ in range(runs))
        run.row({"rows": rows, "significant": found})


def signals(run):
    """How often `detect` finds a signal, and reports its overlap wrongly."""
    runs, rng = run.size(100), run.rng(0)
    settings = [*product(KINDS, ((N, M, THETA), (N, M, 1.5), (60, 45, 6))), (KINDS[3], (N, 600, 3))]
    for kind, (n, m, theta) in run.each(settings):
        found, reported, off = with_signal(kind, theta, runs, rng, n=n, m=m)
        shares = {"significant": found, "overlap reported": reported, "off by over 0.2": off}
        run.row({"noise": kind, "N, M, θ": (n, m, theta)} | shares)
        missed = dict(zip(KINDS, (0.04, 0.13, 0.35, 0.07 if m == 600 else 1), strict=True))[kind]
        run.at_most(missed, 1 - found, runs, f"signals missed for {kind} at {n, m, theta}")
        run.at_most(0.04, off, runs, f"wrong overlaps for {kind} at {n, m, theta}")


def fit(run):
    """How often the blind estimate accepts a wrong model, and refuses the right one."""
    runs, rng = run.size(50), run.rng(0)
    for (n, m), slope in run.each(product(((10, 500), (30, 2000)), (0.03, 0.1, 0.3, 1))):
        found, reported = no_direction(slope, runs, rng, n, m)
        run.row({"N, M, slope": (n, m, slope), "significant": found, "overlap reported": reported})
        run.at_most(0.04 * (slope < 0.1), reported, runs, f"overlaps reported at {n, m, slope}")
    for n in run.each((4, 10, 30, 60, 200)):
        cases = run.each(product((0, 3, 30, 1e4), (0.1, 10, 1000, np.inf)))
        right = np.mean([misfits(n, theta, t, 1, runs, rng)[0] for theta, t in cases])
        row = {"N": n, "right model: refused": right}
        run.require(right == 0, f"the right model is refused at N = {n}")
        for scale in (0.9, 1.1):
            refused, given = misfits(n, 0, 10, scale, 4 * runs, rng)
            row |= {f"noise × {scale}: refused": refused, f"noise × {scale}: overlap": given}
            run.at_most(0.1, given, 4 * runs, f"overlaps for noise × {scale} at N = {n}")
        run.row(row)


def uneven_noise(run):
    """How far the overlap at the time that `detect` chooses is below the best one."""
    sizes = ((30, 600, 1), (30, 600, 4), (30, 600, 20), (10, 200, 2), (30, 120, 3), (60, 45, 6))
    rng = run.rng(0)
    for inputs, (n, m, theta) in run.each(product(("a common factor", "two scales"), sizes)):
        gaps = shortfalls(inputs, theta, run.size(40), rng, n, m)
        row = {"inputs": inputs, "N, M, θ": (n, m, theta)}
        run.row(row | {"mean shortfall": gaps.mean(), "largest": gaps.max()})
        require_small(run, gaps, f"{inputs} at {n, m, theta}")


def digits(run):
    """What `detect` finds of teachers that are planted in the digits."""
    rng = run.rng(0)
    for scaled in run.each((True, False)):
        draws = [in_digits(seed, rng, scaled) for seed in range(run.size(10))]
        found, estimate, best, theta = np.transpose(draws)
        row = {"scaled": scaled, "overlap": found.mean(), "estimate": estimate.mean()}
        run.row(row | {"shortfall": max(best - found), "θ": theta.mean(), "±": theta.std()})
        require_small(run, best - found, "the digits")


def with_targets(kind, targets, theta, rng, n=N, m=2 * M):
    """Returns what `detect` finds for so many targets, and the overlaps of its two directions."""
    x, noise, v = draw(kind, 0, rng, n, m)
    noise = np.hstack([noise, draw(kind, 0, rng, n, m)[1]])[:, :targets]
    a = rng.standard_normal(targets)
    y = theta * np.outer(x @ v, a := a / np.linalg.norm(a)) + noise
    found = mcflow.detect(x, y, seed=1, times=TIMES, shifts=19, workers=1)
    return found, (found.target_direction.values @ a) ** 2, (found.direction.values @ v) ** 2


def targets(run):
    """How `detect` does by singular values, for fewer and more targets than features."""
    runs, rng = run.size(100), run.rng(0)
    for kind, count in run.each(product(KINDS[:3], (1, 8, 60))):
        null = [with_targets(kind, count, 0, rng)[0].significant for _ in range(runs)]
        found, left, right = zip(
            *(with_targets(kind, count, THETA, rng) for _ in range(runs)), strict=True
        )
        errors = np.abs([each.estimated_overlap.item() for each in found] - np.array(left))
        row = {"noise": kind, "targets": count, "false alarms": np.mean(null)}
        row |= {"found": np.mean([each.significant for each in found]), "left": np.mean(left)}
        row |= {"right": np.mean(right), "overlap reported": np.isfinite(errors).mean()}
        run.row(row | {"off by over 0.2": np.mean(errors > 0.2)})
        run.at_most(0.05, np.mean(null), runs, f"alarms for {kind} with {count} targets")
        run.at_most(
            0.04, np.mean(errors > 0.2), runs, f"wrong overlaps for {kind}, {count} targets"
        )


def require_small(run, gaps, where):
    least = gaps.mean() - 3 * gaps.std() / np.sqrt(gaps.size)
    run.require(least <= 0.016, f"{where}: the mean shortfall is {gaps.mean():.3f}, against 0.016")


CHECKS = {"detect-alarms": alarms, "detect-signals": signals, "detect-fit": fit}
CHECKS |= {"detect-times": uneven_noise, "detect-digits": digits, "detect-targets": targets}
CHECKS |= {"detect-singular": singular_alarms, "detect-limits": limits}
