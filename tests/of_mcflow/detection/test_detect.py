import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.linalg import expm

import mcflow
from mcflow.detection import tops
from mcflow.detection.flow import Flow
from mcflow.detection.seam import seam_factors
from mcflow.detection.significance import Significance
from theory import ConvergenceError, InputError

rates = SimpleNamespace(**runpy.run_path(Path(__file__).parents[3] / "scripts/detect_rates.py"))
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
@pytest.mark.parametrize("route", ["lanczos", "growing", "lapack"])
def test_it_equals_the_literal_flow_and_its_shifts(name, route, monkeypatch):
    def unconverged(*_):
        raise ConvergenceError

    if route == "lapack":
        monkeypatch.setattr(tops._Solver, "tops", unconverged)
    else:
        monkeypatch.delattr(tops, "_by_lapack")
        monkeypatch.setattr(tops, "room_for", lambda case: 4 if route == "growing" else case.n + 2)
    (x, y), times = awkward(name), [0, 0.1, 1, 10, 100]
    found = mcflow.detect(x, y, times=times, seed=1)
    matrices = [[literal(x, np.roll(y, s, axis=0), t) for t in times] for s in range(25)]
    values = np.linalg.eigvalsh(matrices)[..., -1]
    np.testing.assert_allclose(found.top, values[0], atol=1e-9)
    np.testing.assert_allclose(found.null_median, np.median(values[1:], axis=0), atol=1e-9)
    scores = ((values[:, 1:] - values[:, 1:].mean(axis=0)) / values[:, 1:].std(axis=0)).max(axis=1)
    assert found.p_value == np.mean(scores >= scores[0]) and found.shifts == 24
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
    plain = mcflow.detect(x, y, center=True, **QUICK)
    moved = mcflow.detect(1e6 * (x + 5), 1e-8 * (y - 2), center=True, **QUICK)
    np.testing.assert_allclose(moved.direction, plain.direction, atol=1e-6)
    units = {"t_stop": 1e-12, "estimated_theta": 1e-14, "estimated_noise": 1e-8, "p_value": 1}
    for name, unit in (units | {"estimated_overlap": 1}).items():
        assert moved[name].item() / unit == pytest.approx(plain[name].item(), rel=1e-5)


@pytest.mark.parametrize("kind", rates.KINDS)
def test_false_alarms_are_as_rare_as_the_level(kind):
    rng = np.random.default_rng(1)
    pairs = (rates.draw(kind, 0, rng, n=6, m=60)[:2] for _ in range(60))
    found = [mcflow.detect(*p, times="1,30", **QUICK | {"seed": i}) for i, p in enumerate(pairs)]
    p = np.array([each.p_value for each in found])
    assert np.sum(p <= 0.05) <= 9 and abs(p.mean() - 0.525) < 0.12  # each at about 3 σ


def test_twin_shuffles_raise_false_alarms_under_autocorrelation(monkeypatch):
    def shuffled(flow, shift):
        order = np.random.default_rng(shift).permutation(flow.samples) if shift else slice(None)
        return flow.targets[order].T @ flow.courses

    monkeypatch.setattr(Flow, "coupling", shuffled)
    assert rates.false_alarms("autocorrelated", 6, np.random.default_rng(1)) > 0.5


def test_the_seam_factor_restores_the_variance_of_a_shift():
    x, y = map(rates.smoothed, np.random.default_rng(0).standard_normal((2, 200, 500)))
    kernel = 0.9 ** abs(np.arange(200) - np.arange(200)[:, None])
    shifts = np.array([0, 2, 10, 100, 198])
    exact = np.array([np.sum(kernel * np.roll(kernel, (s, s), (0, 1))) for s in shifts])
    # Subtracting the means shortens the estimated memory a little.
    np.testing.assert_allclose(seam_factors(x, y, shifts) ** 2 - 1, exact[0] / exact - 1, rtol=0.3)


def test_the_scan_over_time_is_allowed_for():
    draws = np.random.default_rng(0).standard_normal((400, 40, 30))
    tests = [Significance.of(each, 0.05) for each in draws]
    assert 0.02 < np.mean([test.p_value <= 0.05 for test in tests]) < 0.085
    assert all(test.stands_out.any() == (test.p_value <= 0.05) for test in tests)
    assert Significance.of(np.ones((20, 3)), 0.05).p_value == 1


@pytest.mark.parametrize("size", [{"n": 30, "m": 120}, {"n": 60, "m": 45}])
@pytest.mark.parametrize("kind", rates.KINDS)
def test_an_overlap_is_right_or_withheld(kind, size):
    _, reported, wrong = rates.with_signal(kind, 6, 10, np.random.default_rng(2), **size)
    assert wrong <= 0.1 and (kind != "white" or reported >= 0.9)


def test_it_says_which_condition_failed():
    found = mcflow.detect(*drawn(0)[:2], **QUICK)
    assert found.withheld == "the signal is not significant"
    x, y, _ = drawn(0)
    assert "share a factor" in mcflow.detect(x, y + y[::-1, :1], **QUICK).withheld
    x, y, _ = drawn(6)
    y[:, :10] *= 0.1
    found = mcflow.detect(x, y, **QUICK)
    assert found.significant and found.withheld.startswith("the noise does not look white")
    assert np.isnan(found.estimated_theta) and found.t_stop == found.score.idxmax()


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


def test_frames_are_paired_by_name():
    x, y = (pd.DataFrame(table, columns=list("abcd")) for table in drawn(n=4)[:2])
    found = mcflow.detect(x, y, **QUICK)
    assert list(found.feature) == list("abcd")
    for same in (y[list("cabd")], y.add_prefix("next_"), y.to_numpy()):
        xr.testing.assert_identical(mcflow.detect(x, same, **QUICK), found)
    with pytest.raises(InputError, match="'a' is feature 1 but target 2"):
        mcflow.detect(x, y.set_axis(list("bace"), axis=1))
    with pytest.raises(InputError, match="rows in different orders"):
        mcflow.detect(x, y[::-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: {"targets": y[1:]}, "120 samples of 30 features, but .* 119 of 30"),
        (lambda x, y: {"inputs": x[:19], "targets": y[:19]}, "19 samples are too few"),
        (lambda x, y: {"inputs": x[:, :1], "targets": y[:, :1]}, "one feature"),
        (lambda x, y: {"targets": y * np.nan}, "targets has nan in row 1"),
        (lambda x, y: {"targets": 0 * y + 0.1, "center": True}, "targets are all 0"),
        (lambda x, y: {"shifts": 18}, "18 shifts are too few"),
        (lambda x, y: {"times": 0}, "nothing is learned"),
        (lambda x, y: {"memory": "1MB"}, "needs .* of memory"),
    ],
)
def test_bad_input(change, message):
    x, y, _ = drawn()
    with pytest.raises(InputError, match=message):
        mcflow.detect(**{"inputs": x, "targets": y} | change(x, y))
