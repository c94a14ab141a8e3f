import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.linalg import expm
from scipy.signal import lfilter
from scipy.stats import zscore
from sklearn.datasets import load_iris

import mcflow
from mcflow.detection import api
from mcflow.detection.flow import Flow, as_given
from mcflow.detection.memory import Memory
from mcflow.detection.significance import Significance, draw_flips
from mcflow.solvers import choice, runs
from mcflow.solvers.lanczos import Lanczos
from theory import InputError
from theory.setup.spectra.measured import from_data

rates = SimpleNamespace(**runpy.run_path(Path(__file__).parents[3] / "scripts/checks/detection.py"))
QUICK = {"seed": 1, "shifts": 19, "workers": 1}


def drawn(theta=3, kind="white", **size):
    return rates.draw(kind, theta, np.random.default_rng(0), **size)


def literal(x, y, t):
    """A + Aᵀ under dA/dt = (Y − AX)Xᵀ, from the exponential of that linear system."""
    m, n = x.shape
    system = np.block([[-x.T @ x / m, np.zeros((n, n))], [y.T @ x / m, np.zeros((n, n))]])
    a = expm(t * system)[n:, :n]
    return a + a.T


def awkward(name):
    x, y, _ = drawn(n=40 if name == "wide" else 12, m=25)
    if name == "collinear":
        x[:, 0], x[:, 1] = x[:, 2] - x[:, 3], 0
    return x, {"negative": 1e-3 * y - x, "itself": x}.get(name, y)


@pytest.mark.parametrize("name", ["plain", "wide", "collinear", "negative", "itself"])
@pytest.mark.parametrize("route", ["dense", "lanczos", "growing", "lapack"])
def test_it_equals_the_literal_flow_and_its_shifts_and_flips(name, route, monkeypatch):
    if route != "dense":
        monkeypatch.setattr(choice, "is_dense", lambda *_: False)
        monkeypatch.setattr(Lanczos, "room", lambda _, rank, n: 4 if route == "growing" else n + 2)
    if route == "lapack":
        monkeypatch.setattr(runs, "most_steps", lambda *_: 2)
    (x, y), times, flips = awkward(name), [0, 0.1, 1, 10, 100], []
    monkeypatch.setattr(api, "draw_flips", lambda *given: flips.extend(draw_flips(*given)) or flips)
    found = mcflow.detect(x, y, times=times, seed=1)
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    copies = [np.roll(y, -s, axis=0) for s in range(25)]
    copies += [y * flip(np.ones((25, 1))) for flip in flips]
    matrices = [[literal(x, copy, t) for t in times] for copy in copies]
    values = np.linalg.eigvalsh(matrices)[..., -1]
    seams = Memory.of(x, y).seam_factors(np.arange(25))[:, None]
    groups = {"shifts": values[:25] * seams, "sign flips": values[[0, *range(25, 49)]]}
    np.testing.assert_allclose(found.top, values[0], atol=1e-9)
    np.testing.assert_allclose(found.null_median, np.median(groups[found.null][1:], 0), atol=1e-9)
    scores = [zscore(group[:, 1:]).max(axis=1) for group in groups.values()]
    assert found.p_value == max(np.mean(each >= each[0]) for each in scores) and found.shifts == 24
    stop, u = times.index(found.t_stop), found.direction.values
    np.testing.assert_allclose(matrices[0][stop] @ u, values[0, stop] * u, atol=1e-6)
    assert u @ u == pytest.approx(1)


def test_workers_change_no_bit():
    x, y, _ = drawn(n=70, m=90)
    one, three = (
        mcflow.detect(x, y, times="log:0.1:100:70", **QUICK | {"workers": w}) for w in (1, 3)
    )
    xr.testing.assert_identical(one, three)


def test_units_and_means_change_nothing_else():
    x, y, _ = drawn()
    plain = mcflow.detect(x, y, **QUICK)
    moved = mcflow.detect(1e6 * (x + 5), 1e-8 * (y - 2), **QUICK)
    np.testing.assert_allclose(moved.direction, plain.direction, atol=1e-6)
    units = {"t_stop": 1e-12, "estimated_theta": 1e-14, "estimated_noise": 1e-8, "p_value": 1}
    for name, unit in (units | {"estimated_overlap": 1}).items():
        assert moved[name].item() / unit == pytest.approx(plain[name].item(), rel=1e-5)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("mean", [0, 5, 100])
def test_a_mean_hides_no_signal(mean, center):
    white, noise = np.random.default_rng(0).standard_normal((2, 300, 6))
    x, v = mean + lfilter([0.6], [1, -0.8], white, axis=0), np.full(6, 6**-0.5)
    y = 3 * np.outer(x @ v, v) + noise
    found = mcflow.detect(x, y, center=center, seed=1, workers=1)
    assert found.p_value <= 0.03 and (found.direction.values @ v) ** 2 > 0.98
    assert found.estimated_theta == pytest.approx(3, rel=0.1)
    learned = literal(*(t - center * t.mean(axis=0) for t in (x, y)), found.t_stop.item())
    assert abs(np.linalg.eigh(learned)[1][:, -1] @ found.direction.values) == pytest.approx(1)


def test_means_that_are_kept_are_no_evidence():
    x, y, _ = drawn(0)
    kept = mcflow.detect(x + 10, y + 10, center=False, **QUICK)
    assert kept.p_value == mcflow.detect(x, y, times=kept.time.values, **QUICK).p_value > 0.05


def alarms(kind, runs=20, m=300):
    return rates.false_alarms(kind, runs, np.random.default_rng(1), m=m, times="1,30", shifts=19)


@pytest.mark.parametrize(
    "kind",
    [
        "white",
        "autocorrelated at 0.9",
        "spread growing fourfold",
        "one row ten times larger",
        "the same, with random signs",
        "faint trends",
        "a trend in one column",
    ],
)
def test_false_alarms_are_as_rare_as_the_level(kind):
    assert alarms(kind)[0] <= 4 / 20  # a rate of 5% exceeds this once in 400


@pytest.mark.parametrize("kind", ["white", "Student (3)", "common factor"])
def test_small_unrelated_tables_get_the_p_values_of_chance(kind):
    rng = np.random.default_rng(1)
    pairs = (rates.draw(kind, 0, rng, n=6, m=60)[:2] for _ in range(60))
    found = [mcflow.detect(*p, times="1,30", **QUICK | {"seed": i}) for i, p in enumerate(pairs)]
    p = np.array([each.p_value for each in found])
    assert np.sum(p <= 0.05) <= 9 and abs(p.mean() - 0.525) < 0.12  # each at about 3 σ


@pytest.mark.parametrize("kind", ["one row ten times larger", "the same, with random signs"])
def test_twin_shifts_alone_raise_false_alarms(kind, monkeypatch):
    def more_shifts(samples, memory, count, rng):
        return api.shifted(rng.integers(1, samples, count))

    monkeypatch.setattr(api, "draw_flips", more_shifts)
    assert alarms(kind, 10)[0] > 0.4


@pytest.mark.parametrize("kind", ["autocorrelated at 0.9", "trends", "a trend in one column"])
def test_twin_a_test_that_ignores_memory_raises_false_alarms(kind, monkeypatch):
    def shuffles(distances):
        orders = [np.random.default_rng(distance).permutation(300) for distance in distances[1:]]
        return [as_given, *(lambda targets, order=order: targets[order] for order in orders)]

    monkeypatch.setattr(api, "shifted", shuffles)
    monkeypatch.setattr(Memory, "length", 1)
    assert alarms(kind, 10)[0] > 0.4


@pytest.mark.parametrize("kind", ["trends", "three seasons", "random walks"])
def test_series_too_short_for_their_memory_get_no_answer_but_their_differences_do(kind):
    rng = np.random.default_rng(0)
    x, y = rates.UNRELATED[kind](rng.standard_normal((2, 300, 6)), rng)
    y[:, 0] += 2 * x[:, 0]
    found = mcflow.detect(x, y, **QUICK)
    assert np.isnan(found.p_value) and not found.significant and "differences" in found.withheld
    assert np.isnan(found.estimated_overlap)
    assert mcflow.detect(np.diff(x, axis=0), np.diff(y, axis=0), **QUICK).significant


def test_the_fewest_independent_samples_get_an_answer():
    assert alarms("white", m=20)[1] <= 0.1


def test_the_faintest_signal_of_the_docs_is_found():
    assert rates.with_signal("white", 1.5, 10, np.random.default_rng(0))[0] >= 0.9


@pytest.mark.parametrize("slope", [0.3, 1])
def test_no_overlap_is_given_where_no_direction_is_special(slope, monkeypatch):
    assert rates.no_direction(slope, 2, np.random.default_rng(0), 10, 500).tolist() == [1, 0]
    monkeypatch.setattr(api, "misfit", lambda *_: "")  # the twin
    assert rates.no_direction(slope, 2, np.random.default_rng(0), 10, 500)[1] > 0.5


def test_no_overlap_is_given_where_one_feature_drives_another_target():
    x, y = np.random.default_rng(0).standard_normal((2, 500, 10))
    found = mcflow.detect(x, y + np.outer(x[:, 0] + x[:, 1], np.eye(10)[1]) * 3, **QUICK)
    assert found.significant and "lowest eigenvalue" in found.withheld


@pytest.mark.parametrize(
    ("inputs", "theta", "m"),
    [*(("a common factor", theta, 600) for theta in (1, 4, 20)), ("two scales", 3, 120)],
)
def test_under_uneven_noise_the_time_is_nearly_the_best(inputs, theta, m):
    assert rates.shortfalls(inputs, theta, 3, np.random.default_rng(0), 30, m).mean() < 0.03


@pytest.mark.parametrize(
    ("inputs", "m", "pick"), [("a common factor", 600, None), ("two scales", 120, -1)]
)
def test_twin_the_largest_score_and_the_last_time_are_not(inputs, m, pick, monkeypatch):
    def picked(flow, times, clearest, *_):
        return np.eye(times.size)[pick or clearest]

    monkeypatch.setattr(api, "held_out_agreement", picked)
    assert rates.shortfalls(inputs, 3, 3, np.random.default_rng(0), 30, m).mean() > 0.03


@pytest.mark.parametrize("name", ["plain", "wide", "collinear"])
def test_a_flow_without_some_samples_is_the_flow_on_the_others(name):
    x, y = awkward(name)
    whole = Flow.of(from_data(x, center=False, normalize=False), x, y, "symmetric")
    rest = whole.without(slice(5, 10))
    weights = rest.coupling() * rest.filters(np.array([3.0])) * rest.weight_unit
    basis = whole.basis @ rest.basis
    a = basis @ weights @ basis[:, : rest.values.size].T
    expected = literal(*(np.delete(table, slice(5, 10), 0) for table in (x, y)), 3)
    np.testing.assert_allclose(a + a.T, expected, atol=1e-9)


def test_the_seam_factor_restores_the_variance_of_a_shift():
    x, y = map(rates.smoothed, np.random.default_rng(0).standard_normal((2, 200, 500)))
    kernel = 0.9 ** abs(np.arange(200) - np.arange(200)[:, None])
    shifts = np.array([0, 2, 10, 100, 198])
    exact = np.array([np.sum(kernel * np.roll(kernel, (s, s), (0, 1))) for s in shifts])
    # Subtracting the means shortens the estimated memory a little.
    np.testing.assert_allclose(
        Memory.of(x, y).seam_factors(shifts) ** 2 - 1, exact[0] / exact - 1, rtol=0.3
    )


def test_the_scan_over_time_is_allowed_for():
    draws = np.random.default_rng(0).standard_normal((400, 40, 30))
    tests = [Significance.of(each, 0.05) for each in draws]
    assert 0.02 < np.mean([test.p_value <= 0.05 for test in tests]) < 0.085
    assert all(test.stands_out.any() == (test.p_value <= 0.05) for test in tests)
    assert Significance.of(np.ones((20, 3)), 0.05).p_value == 1


@pytest.mark.parametrize("size", [{"n": 30, "m": 120}, {"n": 60, "m": 45}])
@pytest.mark.parametrize("kind", rates.KINDS[:3])  # the last gets no answer at these sizes
def test_an_overlap_is_right_or_withheld(kind, size):
    _, reported, wrong = rates.with_signal(kind, 6, 10, np.random.default_rng(2), **size)
    assert wrong <= 0.1 and (kind != "white" or reported >= 0.9)


def test_it_says_which_condition_failed():
    found = mcflow.detect(*drawn(0)[:2], **QUICK)
    assert found.withheld == "the result is not significant"
    assert found.t_stop == found.score.idxmax()
    x, y, _ = drawn(0)
    assert "share a factor" in mcflow.detect(x, y + y[::-1, :1], **QUICK).withheld
    x, y, _ = drawn(6)
    y[:, :10] *= 0.1
    found = mcflow.detect(x, y, **QUICK)
    assert found.significant and found.withheld.startswith("the noise does not look white")
    assert np.isnan(found.estimated_theta) and "held-out" in found.stop_rule


def test_targets_with_no_noise():
    x, _, v = drawn()
    found = mcflow.detect(x, 2 * np.outer(x @ v, v), **QUICK)
    assert (found.direction.values @ v) ** 2 > 0.99
    assert found.estimated_theta == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("scaled", [True, False])
def test_a_teacher_in_the_digits(scaled):
    overlap, estimate, best, theta = rates.in_digits(0, np.random.default_rng(0), scaled)
    assert overlap > best - 0.05 and abs(estimate - overlap) < 0.1 and abs(theta - 3) < 0.4


def test_noise_that_stands_out_at_a_late_time_gets_no_overlap():
    x, y, _ = drawn(6, m=400)
    x[:, -1] *= 1e-3
    y[:, -1] += 0.25 * x[:, -1] / x[:, -1].std()  # as a rare draw of the noise would
    found = mcflow.detect(x, y, times="1,10,1e10", seed=1)
    assert found.score[-1] > found.critical_score
    assert np.isfinite(found.overlap_curve).values.tolist() == [True, True, False]


def falling(features, targets):
    """Returns two tables in which each target falls as its own feature rises."""
    x, noise = np.random.default_rng(0).standard_normal((2, 80, 2))
    return pd.DataFrame(x, columns=features), pd.DataFrame(noise - x, columns=targets)


@pytest.mark.parametrize("container", [pd.DataFrame, xr.DataArray])
@pytest.mark.parametrize("names", [("ab", "cd"), ("ab", "ac"), ("ab", "ca"), ("01", "23")])
def test_tables_whose_names_differ_are_tested_by_singular_values(names, container):
    found = mcflow.detect(*map(container, falling(*map(list, names))), **QUICK)
    assert found.observable == "singular" and found.significant and not found.caveat
    assert list(found.target) == list(names[1])


def test_the_symmetric_test_says_what_it_did_not_look_for():
    x, y = falling(list("ab"), list("ab"))
    found = mcflow.detect(x, y, **QUICK)
    assert found.observable == "symmetric" and not found.significant
    assert "did not look for targets that fall" in found.caveat and "singular" in found.caveat
    assert mcflow.detect(x, y, observable="singular", **QUICK).significant
    unrelated = mcflow.detect(*drawn(0)[:2], observable="singular", **QUICK)
    assert unrelated.caveat == "This does not show that the tables are unrelated."


def one_target_follows(targets):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((200, 5)), rng.standard_normal((200, targets))
    y[:, 0] += 2 * x[:, 3]
    return x, y


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("targets", [2, 60])
@pytest.mark.parametrize("unit", [1e-200, 0.01, 1e4])
def test_singular_values_do_not_depend_on_a_targets_unit(unit, targets, center):
    x, y = one_target_follows(targets)
    job = QUICK | {"center": center, "times": "0.1,1,10"}
    plain = mcflow.detect(x, y, **job)
    y[:, 0] *= unit
    found, tested = mcflow.detect(x, y, **job), ["p_value", "top", "null_high", "score"]
    xr.testing.assert_allclose(found[tested], plain[tested])
    assert found.significant and found.direction[3] > 0.9
    assert np.linalg.norm(found.target_direction) == pytest.approx(1)


def test_twin_targets_that_keep_their_units_hide_the_signal(monkeypatch):
    monkeypatch.setattr(Flow, "standardized", lambda flow: flow)
    x, y = one_target_follows(2)
    assert not mcflow.detect(x, y * [0.001, 1], **QUICK).significant


def test_the_direction_among_the_targets_is_in_their_own_units():
    x, y = one_target_follows(4)
    y[:, 1:] += 2 * x[:, 3:4]
    units = np.array([1, 2, 4, 8])
    y = np.c_[y * units, np.full(200, 0.1)]
    found = mcflow.detect(x, y, observable="singular", **QUICK)
    assert found.withheld
    np.testing.assert_allclose(found.target_direction, [*units / 85**0.5, 0], atol=0.04)


def test_the_memory_of_a_target_in_a_small_unit_counts():
    x, y = np.random.default_rng(0).standard_normal((2, 300, 3))
    x, y = x.cumsum(axis=0), np.c_[1e-6 * y[:, 0].cumsum(), y[:, 1]]
    assert np.isnan(mcflow.detect(x, y, **QUICK).p_value)


def test_sorted_rows_get_no_answer_but_shuffled_ones_do():
    x, classes = load_iris(return_X_y=True)
    y, order = np.eye(3)[classes], np.random.default_rng(0).permutation(150)
    advice = mcflow.detect(x, y, **QUICK).withheld
    assert "in time order, try the differences" in advice and "merely sorted, shuffle" in advice
    assert mcflow.detect(x[order], y[order], **QUICK).significant


def test_frames_are_paired_by_name():
    x, y = (pd.DataFrame(table, columns=list("abcd")) for table in drawn(n=4)[:2])
    found = mcflow.detect(x, y, **QUICK)
    assert list(found.feature) == list("abcd")
    for same in (y[list("cabd")], pd.DataFrame(y.to_numpy()), y.to_numpy()):
        xr.testing.assert_identical(mcflow.detect(x, same, **QUICK), found)
    renamed = mcflow.detect(x, y.add_prefix("next_"), observable="symmetric", **QUICK)
    xr.testing.assert_identical(renamed, found)
    with pytest.raises(InputError, match="'a' is feature 1 but target 2"):
        mcflow.detect(x, y.set_axis(list("bace"), axis=1), observable="symmetric")
    with pytest.raises(InputError, match="rows in different orders"):
        mcflow.detect(x, y[::-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: {"targets": y[1:]}, "120 samples of 30 features, but .* 119 of 30"),
        (lambda x, y: {"inputs": x[:19], "targets": y[:19]}, "19 samples are too few"),
        (lambda x, y: {"inputs": x[:, :1], "targets": y[:, :1]}, "one feature"),
        (lambda x, y: {"targets": y * np.nan}, "targets has nan in row 1"),
        (lambda x, y: {"targets": 0 * y + 0.1}, "targets are constant"),
        (lambda x, y: {"shifts": 18}, "18 shifts are too few"),
        (lambda x, y: {"times": 0}, "nothing is learned"),
        (lambda x, y: {"memory": "1MB"}, "needs .* of memory"),
    ],
)
def test_bad_input(change, message):
    x, y, _ = drawn()
    with pytest.raises(InputError, match=message):
        mcflow.detect(**{"inputs": x, "targets": y} | change(x, y))


@pytest.mark.parametrize("targets", [1, 8, 60])
def test_any_number_of_targets_gives_both_directions(targets):
    rng = np.random.default_rng(0)
    found, left, right = rates.with_targets("white", targets, 6, rng)
    assert found.significant
    assert min(left, right) > 0.5
    assert found.target_direction.size == targets
    assert not rates.with_targets("white", targets, 0, rng)[0].significant
