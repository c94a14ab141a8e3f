"""An answer says what it is of, what it leaves out, and what its grid leaves open."""

import json
import re

import numpy as np
import pytest
from matplotlib.text import Text

import mcflow
import theory
from theory import plots

JOB = {"n": 60, "keep": 1, "realizations": 4, "seed": 1, "workers": 1}


@pytest.mark.parametrize(
    ("times", "first", "last", "low", "high"),
    [
        ([1, 0.5, 2], False, True, 1, np.inf),
        ([100, 150, 200], True, False, 0, 150),
        ([1000, 17, 0.5], False, False, 0.5, 1000),
    ],
)
def test_a_best_time_at_an_end_of_the_grid_is_said(cli, times, first, last, low, high):
    ds = mcflow.simulate(**JOB, theta=12, times=times, store="s")
    stops = theory.stopping(ds)
    assert not stops.at_last_time.sel(rule="end").any()
    for verb, found, name in (
        ("stopping", stops.sel(rule="oracle"), "time"),
        ("trajectories", theory.trajectories(ds), "t_opt"),
    ):
        wanted = {"at_first_time": first, "at_last_time": last}
        for key, value in (wanted | {f"{name}_low": low, f"{name}_high": high}).items():
            assert (found[key] == value).all(), key
        text = cli(f"{verb} s --format latex").out
        for end, there in (("first", first), ("last", last)):
            assert (
                bool(re.search(f"(oracle|overlap) is at the grid's {end} time in 4 ", text))
                == there
            )
        assert first or last or "0.5 to 1000" in text


def test_zero_and_infinity_are_no_ends_that_the_best_time_could_lie_beyond():
    ds = mcflow.simulate(
        theory.Model(theory.Spectrum.two_block(0.5, 1)), **JOB, theta=6, times=[0, 0.5, np.inf]
    )
    for found in (theory.stopping(ds).sel(rule="oracle"), theory.trajectories(ds)):
        assert not (found.at_first_time | found.at_last_time).any()
    assert np.isinf(found.t_opt).all()


def test_what_a_finer_grid_finds_is_within_what_the_coarse_one_allows():
    fine = mcflow.simulate(**JOB, theta=4, times="log:0.1:1000:161")
    coarse = fine.isel(time=slice(None, None, 8))
    stops, stop = theory.stopping(coarse).sel(rule="oracle"), theory.stopping(fine).time[0]
    assert ((stops.time_low < stop) & (stop < stops.time_high)).all()
    found, exact = theory.trajectories(coarse), theory.trajectories(fine)
    for name in ("t1", "t_opt", "t2"):
        moved, shift = abs(found[name] / exact[name] - 1), found[f"{name}_grid_shift"]
        assert shift.median() / 30 < moved.median() < shift.median()


def test_scaling_names_the_sizes_and_sweeps_that_it_leaves_out(cli, pictures):
    job = {"n": [6, 8, 10, 12], "realizations": [5, 5, 5, 1], "theta": [0, 3], "times": 10}
    ds = mcflow.simulate(**job, sweep={"noise": [0.5, 1]}, seed=1, workers=1, store="s")
    said = "Every fit at noise = 0.5 leaves out n = 12, where fewer than 2 realizations"
    table = theory.scaling(ds)
    assert said in table.left_out[0]
    assert (table.limit_sizes == 3).all()
    assert said in cli("scaling s").out
    assert said in cli("scaling s --json").err
    assert pictures["s-collapse.png"].axes[0].get_title().startswith("Not shown, of 16 points: 8 ")
    assert not theory.scaling(ds.sel(n=[6, 8, 10])).left_out
    unfinished = ds.assign(done=ds.done & ((ds.noise == 1) | (ds.n != 8)))
    assert "Nothing is fitted at noise = 0.5" in theory.scaling(unfinished).left_out[0]
    collapse = theory.collapse(unfinished)
    assert collapse.realizations.sel(noise=0.5, theta=3, time=10).values.tolist() == [5, 0, 5, 1]
    assert "2 with no value" in plots.collapse_figure(collapse).axes[0].get_title()


def test_scaling_names_a_size_that_does_not_show_the_threshold():
    job = {"n": [50, 100, 200, 400], "w": "lin:-2:2:5", "times": 10, "realizations": 100}
    ds = mcflow.simulate(**job, method="implicit", seed=1, workers=1)
    assert (theory.scaling(ds).theta_c_sizes == 4).all()
    table = theory.scaling(ds.assign(overlaps=ds.overlaps.where(ds.n != 100, 0.5)))
    assert (table.theta_c_sizes == 3).all()
    assert table.left_out == [
        "theta_c at time = 10 leaves out n = 100, where the grid does not reach both sides of the "
        "transition."
    ]


@pytest.mark.parametrize("strengths", ["1", "1,1.1"])
def test_the_singular_overlap_is_called_left_for_people_only(cli, pictures, strengths):
    model = f"--observable singular --strengths {strengths} --theta 5,6 --times 1,10"
    cli(f"run s {model} --n 20 --realizations 2 --seed 1 --workers 1")
    lines = ["compare s", f"predict {model}", "plot s"]
    if strengths == "1":
        lines += ["stopping s", f"phase --against time {model}"]
        lines += [
            "phase --against weight-decay --weight-decay 0,1 --theta 5,6 --observable singular"
        ]
    for line in lines:
        pictures.clear()
        outcome = cli(line)
        drawn = [text.get_text() for each in pictures.values() for text in each.findobj(Text)]
        words = " ".join([outcome.out, *drawn])
        named = words.count("left overlap") + words.count("right overlap")
        assert named == words.count("overlap") > 0, line
        assert "eigenvector" not in words
    assert "overlap" in json.loads(cli("compare s --json").out)[0]
    assert "left" not in cli("predict --times 1").out


def test_ridge_is_set_beside_a_stop_from_zero_weights(cli, pictures):
    line = "phase --against weight-decay --weight-decay 0,1 --theta 2,3"
    for row in json.loads(cli(f"{line} --json").out)["best"]:
        assert row["overlap_from_zero"] == pytest.approx(row["overlap"], abs=1e-9)
        assert row["overlap_at_t_opt"] < row["overlap"] - 0.04
    row = json.loads(cli(f"{line} --power-law 1.5 --json").out)["best"][1]
    found = [row[name] for name in ("overlap", "overlap_from_zero", "overlap_at_t_opt")]
    assert found == pytest.approx([0.3934, 0.3872, 0.0797], abs=6e-5)
    assert "erases the initial" in cli(line).out
    assert "init_scale" not in cli(f"{line} --init-scale 0").out
