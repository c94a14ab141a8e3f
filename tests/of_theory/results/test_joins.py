"""Results that users join by hand are analysed if they are one model's, and refused if not."""

from functools import partial

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import InputError, Model, Spectrum, plots

JOINS = {
    "concat": partial(xr.concat, dim="time", data_vars="all"),
    "concat, first wins": partial(
        xr.concat, dim="time", data_vars="minimal", coords="minimal", compat="override"
    ),
    "merge": partial(xr.merge, join="outer", compat="no_conflicts"),
    "combine_by_coords": partial(xr.combine_by_coords, data_vars="all", combine_attrs="override"),
    "combine_first": lambda runs: runs[0].combine_first(runs[1]),
}
READERS = [
    theory.compare,
    partial(theory.compare, model=Model()),
    theory.collapse,
    theory.scaling,
    theory.trajectories,
    plots.plot_top,
    plots.plot_overlap,
    plots.summary_figure,
    partial(plots.plot_spectrum, t=1),
    partial(mcflow.replay, realization=0, theta=6, time=1),
]


def run(model=None, **options):
    usual = {"n": 20, "times": [1, 3], "realizations": 4, "seed": 1}
    return mcflow.simulate(model or Model(), **usual | options)


def unmarked(results):
    return results.drop_vars([name for name in results.coords if name.startswith("model_")])


@pytest.mark.parametrize("join", JOINS)
def test_every_reader_refuses_every_join_of_two_models(join):
    joined = JOINS[join]([run(), run(Model(noise=2), times=[10])])
    for read in READERS:
        with pytest.raises(InputError, match="different models"):
            read(joined)


@pytest.mark.parametrize(
    "other",
    [
        Model(teacher="random"),
        Model(weight_decay=0.1),
        Model(observable="singular"),
        Model(Spectrum.power_law(1, 0.1)),
        Model(gamma=2),
        Model(Spectrum.two_block(0.5, 0.2)),
    ],
)
def test_any_difference_counts(other):
    runs = [run(), run(other, seed=2).assign_coords(realization=range(4, 8))]
    stacked = xr.concat(runs, "realization", coords="different", compat="equals")
    for joined in (stacked, JOINS["combine_first"](runs)):
        with pytest.raises(InputError, match="join"):
            theory.compare(joined)


@pytest.mark.parametrize("join", JOINS)
def test_one_models_times_join(join):
    joined = JOINS[join]([run(), run(times=[10])])
    assert_allclose(theory.compare(joined).top, theory.compare(run(times=[1, 3, 10])).top)


def test_one_models_seeds_sizes_and_sweeps_join():
    seeds = [run(), run(seed=2, realizations=3)]
    assert (theory.compare(xr.concat(seeds, "realization")).realizations == 7).all()
    sizes = xr.concat([run(), run(n=30, realizations=2)], "n", join="outer")
    table = theory.compare(sizes)
    assert table.realizations.values[:, 0, 0].tolist() == [4, 2]
    assert np.isfinite(table.bulk_distance).all()
    gammas = xr.concat([run(), run(Model(gamma=2))], "gamma")
    for model in (None, Model()):
        edge = theory.compare(gammas, model).edge.sel(gamma=2, theta=6)
        assert_allclose(edge, Model(gamma=2).edge([1, 3]))
    with pytest.raises(InputError, match="dimension seed"):
        theory.compare(xr.concat([run(), run(seed=2)], "seed"))


def test_saved_datasets_work_with_and_without_the_mark(tmp_path):
    for name, results in (("marked.nc", run()), ("unmarked.nc", unmarked(run()))):
        results.to_netcdf(tmp_path / name)
        saved = xr.load_dataset(tmp_path / name)
        assert theory.compare(saved).equals(theory.compare(run()))
        assert theory.compare(xr.concat([saved, run(seed=2)], "realization")).realizations.all()
        with pytest.raises(InputError, match="different models"):
            theory.compare(xr.concat([saved, run(Model(noise=2))], "realization"))


@pytest.mark.parametrize("relabelled", [False, True])
@pytest.mark.parametrize("again", [{}, {"realizations": 6}, {"method": "lanczos", "keep": 20}])
def test_the_same_draws_twice_are_refused(again, relabelled):
    joined = xr.concat([run(), run(seed=2), run(**again)], "realization")
    if relabelled:
        joined = joined.assign_coords(realization=range(joined.sizes["realization"]))
    for read in (theory.compare, theory.stopping, plots.plot_top):
        with pytest.raises(InputError, match="realization 0 of seed 1 twice"):
            read(joined)


def test_one_seeds_other_realizations_join(tmp_path):
    parts = [run(part=f"{i}/2", store=tmp_path / str(i)) for i in (1, 2)]
    halves = [run(realizations=2), run().isel(realization=[2, 3])]
    for runs in (parts, halves):
        assert_allclose(
            theory.compare(xr.concat(runs, "realization")).top, theory.compare(run()).top
        )


@pytest.mark.filterwarnings("ignore::FutureWarning")  # of xarray's defaults for joins
def test_only_rows_that_are_one_run_are_trajectories():
    job = {"keep": 1, "times": [1, 3, 5]}
    mixed = xr.concat([run(**job), run(**job, seed=2, method="implicit")], "realization")
    assert (theory.compare(mixed).realizations == 8).all()
    for read in (theory.stopping, theory.trajectories):
        with pytest.raises(InputError, match="independent draws"):
            read(mixed)
        assert read(mixed.isel(realization=slice(4))).identical(read(run(**job)))
        for join in JOINS.values():
            with pytest.raises(InputError, match="times of different seeds"):
                read(join([run(), run(seed=2, times=[10])]))


def test_what_a_join_pads_is_not_taken_for_results():
    ragged = xr.merge([run(), run(times=[10], realizations=6)], join="outer", compat="no_conflicts")
    whole = theory.stopping(run(times=[1, 3, 10]))
    assert_allclose(theory.stopping(ragged).mean_overlap, whole.mean_overlap)
    tops = xr.concat([run(), run(seed=2, keep=1)], "realization", join="outer")
    assert theory.compare(tops).bulk_distance.isnull().all()


def test_replay_takes_the_seed_of_its_row():
    first, second, point = run(), run(seed=2), {"theta": 6, "time": 1}
    wanted = mcflow.replay(second, realization=1, **point)[0]
    joined = xr.concat([first, second], "realization")
    with pytest.raises(InputError, match="2 runs"):
        mcflow.replay(joined, realization=1, **point)
    for results, label in (
        (joined.isel(realization=5), 1),
        (joined.assign_coords(realization=range(8)), 5),
    ):
        assert (mcflow.replay(results, realization=label, **point)[0] == wanted).all()
    sizes = xr.concat([run(n=10), second], "n", join="outer", data_vars="all")
    assert (mcflow.replay(sizes, realization=1, n=20, **point)[0] == wanted).all()


def test_under_a_noise_law_reordered_columns_are_another_model():
    data = np.random.default_rng(1).standard_normal((30, 20))
    first, same, other = (
        run(Model(Spectrum.from_data(table), noise_law="laplace"), seed=seed)
        for seed, table in enumerate((data, data[::-1], data[:, ::-1]))
    )
    assert (theory.compare(xr.concat([first, same], "realization")).realizations == 8).all()
    with pytest.raises(InputError, match="different models"):
        theory.compare(xr.concat([first, other], "realization"))
