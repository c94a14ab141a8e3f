"""A growth takes nothing away while it is unfinished, and can be taken back.

The environment variable HISTORIES sets how many random histories are tried.
"""

import json
import os
import random
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import files, read_description, renames_fail_after, write_description
from numpy.testing import assert_allclose

import mcflow
import theory
from mcflow.store.writer import Writer
from theory import InputError, MeasureError, StoreError
from theory.results.variables import is_result

JOB = {"n": 10, "keep": 2, "times": [1, 10, 30], "realizations": 40, "seed": 1, "workers": 1}
GROWTHS = {
    "times 3": {"times": [1, 3, 10, 30]},
    "theta 2": {"theta": [2, 6]},
    "measure losses": {"measure": "losses"},
    "realizations 90": {"realizations": 90},
    "noise 2": {"sweep": {"noise": [1, 2]}},
    "n 12; theta 2; times 3": {"n": [10, 12], "theta": [2, 6], "times": [1, 3, 10, 30]},
}


class Stop(Exception):
    pass


@contextmanager
def stopped_after(realizations):
    """Ends a run once it has written so many."""
    write, left = Writer.write, [realizations]

    def cut_short(writer, case, rows, values):
        if count := min(len(rows), left[0]):
            write(writer, case, rows[:count], {k: v[:count] for k, v in values.items()})
        left[0] -= count
        if count < len(rows):
            raise Stop

    with pytest.MonkeyPatch.context() as patch, suppress(Stop):
        patch.setattr(Writer, "write", cut_short)
        yield


def results_in(store):
    return {path: data for path, data in files(Path(store)).items() if "n=" in str(path)}


@pytest.fixture
def old(cli):
    return mcflow.simulate(**JOB, store="s").compute()


@pytest.mark.parametrize("finished", [0, 5])
@pytest.mark.parametrize("growth", ["times 3", "theta 2", "measure losses"])
def test_every_command_keeps_what_was_finished(growth, finished, old, cli):
    with stopped_after(finished):
        mcflow.simulate(**GROWTHS[growth], store="s", workers=1)
    table = theory.compare("s")
    xr.testing.assert_identical(table.sel(theta=[6], time=[1, 10, 30]), theory.compare(old))
    new_points = table.realizations.size - 3
    assert table.realizations.sum() == 120 + new_points * finished
    assert (new_points > 0) == (finished > 0 and "measure" not in growth)
    for read in (theory.stopping, theory.trajectories, theory.collapse):
        xr.testing.assert_identical(read("s"), read(old))
    assert cli("export s s.csv").status == 0
    rows = pd.read_csv("s.csv")
    assert rows.eigenvalues.notna().sum() == len(rows) == 2 * table.realizations.sum()
    assert cli("compare s").status == 0
    outcome = cli("stopping s --format csv")
    assert (outcome.status, outcome.err.count("growth is not finished")) == (0, 1)
    assert "--withdraw" in cli("status s").out
    xr.testing.assert_identical(theory.compare(mcflow.merge("merged", "s")), table)


def test_selected_points_have_the_realizations_that_are_finished_there(old, cli):
    with stopped_after(5):
        mcflow.simulate(times=[1, 3, 10, 30], store="s", workers=1)
    fresh, grown = mcflow.simulate(**JOB | {"times": [1, 3], "realizations": 5}), mcflow.load("s")
    asked = theory.stopping(grown.sel(time=[1, 3]))
    assert_allclose(asked.mean_overlap, theory.stopping(fresh).mean_overlap)
    assert "; 5 realizations" in cli("compare s --times 3").out
    outcome = cli("compare s --times 1,10")
    assert ("; 40 realizations" in outcome.out, outcome.err) == (True, "")
    assert pd.Series(cli("compare s").out.split()).isin(["40", "5"]).sum() == 4


@pytest.mark.parametrize("growth", GROWTHS)
def test_withdrawing_gives_back_the_store_as_it_was(growth, old, cli):
    before = set(results_in("s"))
    with stopped_after(5):
        mcflow.simulate(**GROWTHS[growth], store="s", workers=1)
    loaded, unfinished = mcflow.load("s"), files(Path("s"))
    assert "would withdraw" in cli("run s --withdraw --dry-run").out
    assert cli("run s --withdraw --times 1").status == 2
    assert files(Path("s")) == unfinished
    said = cli("run s --withdraw").out
    assert growth in said
    assert "new results of 5 realizations" in said
    assert set(results_in("s")) == before
    xr.testing.assert_identical(mcflow.load("s"), old)
    with pytest.raises(StoreError, match="load it again"):
        loaded.compute()
    assert "nothing was deleted" in cli("run s --withdraw").out
    other = {"times": [1, 5, 10, 30], "realizations": 50}
    xr.testing.assert_identical(mcflow.simulate(**other, store="s"), mcflow.simulate(**JOB | other))
    assert "nothing was deleted" in cli("run s --withdraw").out


def test_a_measure_that_raises_can_be_withdrawn_also_if_no_growth_is_noted(old, cli, caplog):
    def g(snapshot):
        return 1 / int(snapshot.rng.random() > 0.05)

    with pytest.raises(MeasureError):
        mcflow.simulate(store="s", measure=[g], workers=1)
    assert "--withdraw" in cli("run s --measure losses").err
    write_description(Path("s"), read_description(Path("s")) | {"undo": []})
    xr.testing.assert_identical(mcflow.simulate(store="s", withdraw=True), old)
    assert "Withdrew measure g" in caplog.text


def test_a_growth_with_a_target_error_keeps_every_realization(cli):
    mcflow.simulate(**JOB | {"realizations": 100}, store="s")
    assert cli("run s --times 1,3,10,30 --target-error 0.5").status == 0
    assert mcflow.load("s").done.sum() == 100
    assert json.loads(cli("status s --json").out)["complete"]


def test_a_withdrawal_that_is_cut_short_at_any_step_can_be_done_again(old):
    with stopped_after(50):
        mcflow.simulate(times=[1, 3, 10, 30], realizations=90, store="s", workers=1)
    for allowed in range(100):
        store = shutil.copytree("s", str(allowed))
        with renames_fail_after(allowed) as tried:
            mcflow.simulate(store=store, withdraw=True)
        kept = mcflow.load(store).sel(time=[1, 10, 30], realization=range(40))
        assert (kept.eigenvalues.values == old.eigenvalues.values).all()
        xr.testing.assert_identical(mcflow.simulate(store=store, withdraw=True), old)
        if len(tried) <= allowed:
            break
    assert 3 < allowed < 99


def second(snapshot):
    return snapshot.eigenvalues[1] + snapshot.rng.random()


ALL = {
    "n": [4, 6],
    "noise": [1.0, 2.0],
    "theta": [0.0, 3.0, 6.0],
    "times": [1.0, 3.0, 10.0],
    "measure": ["losses", second],
}


def stored_options(store):
    study = read_description(Path(store))["study"]
    own = {name: np.atleast_1d(study[name]).tolist() for name in ALL}
    own["measure"] = [
        each for each in ALL["measure"] if getattr(each, "__name__", each) in own["measure"]
    ]
    return own | {"realizations": study["realizations"]}


def simulate(store, options, **more):
    own = {name: value for name, value in options.items() if name != "noise"}
    sweep = {"noise": options["noise"]}
    return mcflow.simulate(**own, sweep=sweep, store=store, seed=1, keep=2, workers=1, **more)


def longer(options, chance):
    name = chance.choice([*ALL, "realizations"])
    if name == "realizations":
        return options | {name: min(options[name] + 2, 7)}
    return options | {name: list(dict.fromkeys([*options[name], chance.choice(ALL[name])]))}


def held(store, fresh):
    """The results that a store holds, each checked against those of the fresh run."""
    ds, found = mcflow.load(store).compute(), set()
    for name in filter(is_result, ds.data_vars):
        values = ds[name].to_series().dropna()
        assert_allclose(values, fresh[name].loc[values.index], rtol=1e-9, atol=1e-12)
        found |= {(name, *place) for place in values.index}
        tops = ds[name].isel(index=0, missing_dims="ignore")
        assert (tops.notnull() | ~ds.done).all()
    return found


@pytest.fixture(scope="module")
def fresh():
    ds = simulate(None, ALL | {"realizations": 7})
    return {name: ds[name].to_series() for name in ds.data_vars}


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 4))))
def test_any_history_ends_in_a_fresh_runs_numbers_or_in_a_refusal(seed, fresh, cli):
    chance, parts = random.Random(seed), {"p1": "1/2", "p2": "2/2"}
    first = {name: [chance.choice(ALL[name])] for name in ALL} | {"measure": [], "realizations": 3}
    for store, part in parts.items():
        simulate(store, first, part=part)
    mcflow.merge("all", "p1")
    holds = {store: held(store, fresh) for store in (*parts, "all")}
    for _ in range(14):
        store, other = chance.sample(sorted(holds), 2)
        step = chance.choice(["grow", "grow", "catch up", "catch up", "merge", "withdraw"])
        store, before = "all" if step == "merge" else store, files(Path())
        try:
            with stopped_after(chance.choice([0, 1, 3, 1000, 1000])):
                if step == "merge":
                    mcflow.merge(store, *chance.sample(sorted(parts), chance.choice([1, 2])))
                elif step == "withdraw":
                    mcflow.simulate(store=store, withdraw=True)
                elif step == "grow":
                    simulate(store, longer(stored_options(store), chance))
                else:
                    simulate(store, stored_options(other))
        except InputError:
            assert files(Path()) == before
        now, study = held(store, fresh), stored_options(store)
        # Only a withdrawal takes results away, and only those that the study no longer has.
        for name, n, noise, realization, theta, time, *_ in holds[store] - now:
            point = {"n": n, "noise": noise, "theta": theta, "times": time}
            measure = {"second": second, "train_loss": "losses", "test_loss": "losses"}.get(name)
            assert step == "withdraw"
            assert (
                any(value not in study[axis] for axis, value in point.items())
                or realization >= study["realizations"]
                or measure not in (None, *study["measure"])
            )
        holds[store] = now
    for store in parts:
        simulate(store, ALL | {"realizations": 7})
    assert mcflow.merge("all", *parts).done.all()
    assert len(held("all", fresh)) == sum(len(fresh[name]) for name in fresh if is_result(name))
