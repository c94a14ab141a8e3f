"""Legal studies drawn from the table of options, and what must hold for every one of them.

A scalar, a switch or a choice of words in that table is drawn with no change here. Any other new
option fails `values_of` until `VALUES` has some for it.
"""

import random
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import xarray as xr
from numpy.testing import assert_allclose

import mcflow
from mcflow import blas, notation
from mcflow.execution import engine
from mcflow.execution.resources import Resources
from mcflow.options import switch
from mcflow.study.building import new_study, require_enough_values
from mcflow.study.table import STUDY_OPTIONS
from theory import ConvergenceError, InputError, Model, Spectrum
from theory.finite.blind import blind_estimator
from theory.results.study import SWEEPABLE, as_list
from theory.results.variables import MEASURES, is_result
from theory.setup.parameters import SCALARS


def noisy_descent(problem):
    """A learner whose path does not depend on the times that are asked for."""
    a, x, step = problem.start, problem.inputs, 0
    for time in problem.times:
        for _ in range(step, step := int(min(time, 12))):
            a = a + (problem.targets - a @ x) @ x.T / (1 + np.sum(x**2, axis=1).max())
            a += problem.rng.standard_normal(a.shape) / 100
        yield a


def signed_descent(problem):
    """A learner that is not linear in θ."""
    for a in noisy_descent(problem):
        yield np.tanh(a)


def hidden_layer(problem):
    """A learner that yields a layer of its own shape, with one side's directions and a number."""
    for a in noisy_descent(problem):
        layer = np.vstack([np.tanh(a), problem.targets[:1] @ problem.inputs.T])
        yield mcflow.Layer(layer, problem.teacher, numbers={"corner": layer[-1, 0]})


def corners(snapshot):
    """A measure that reads the weights, the teacher and the inputs."""
    a, v = snapshot.weights, snapshot.teacher.ravel()
    return [a[0, 0], a[-1, 0], v[0], snapshot.singular_values[0], snapshot.theta]


def top_again(snapshot):
    """A measure that gives the top value again, from its vectors."""
    return snapshot.eigenvectors[:, 0] @ snapshot.weights @ snapshot.right_vectors[:, 0]


VALUES = {
    "n": [3, 5, 8, 12, 17, 24, 33, 48, 70, 100],
    "gamma": [0.5, 0.8, 1, 2, 3],
    "aspect": [0.3, 0.6, 1, 1.5, 4],
    "step_size": [0.004, 0.02, 0.1, 0.4],
    "batch_size": [1, 2, 3, 8, 20],
    "batch_fraction": [0.1, 0.3, 0.6, 1],
    "noise": [0, 0.3, 0.7, 2],
    "init_scale": [0, 0.2, 0.6, 3],
    "theta": [0, 0.5, 2, 6, 40],
    "w": [-np.inf, -1, 0, 0.5],
    "times": [0, 1, 2, 3, 7, 20, 90, np.inf],
    "realizations": [1, 2, 3, 5],
    "target_error": [0.9, 0.8],
    "seed": [0, 1, 2, 2**100],
    "part": [2, 3],  # how many parts there are
    "keep": ["all", 1, 2, 3, 9],
    "measure": [*MEASURES, corners, top_again],
    "learner": [noisy_descent, signed_descent, hidden_layer],
    "blocks": ["1:0.3,0.2:0.7", "1.5:0.25,0.7:0.25,0.05:0.5"],
    "measured": [0, 1, 2, 3],  # the seeds of tables of data
    "teacher": ["even", "random", (0.1, 0.9), (0.2, 0.5, 0.3), (1, 0)],
    "strengths": [(1,), (0.5,), (1, 0.6), (2, 1, 0.4)],
    "noise_law": ["gaussian", "rademacher", "uniform", "laplace", "student:5"],
}
# A study derives these from its data, its functions and its observable.
DERIVED = ("samples", "rotation", "lengths", "right_overlaps")
OPTIONS = [name for name in STUDY_OPTIONS if name not in DERIVED]
ALWAYS = ("n", "times", "realizations", "seed")
NEEDS = {
    "momentum": ["step_size"],
    "batch_size": ["step_size"],
    "batch_fraction": ["step_size"],
    "online": ["step_size", "batch_size"],
    "basis": ["learner"],
}
GRIDS = ("theta", "w", "times", "measure")  # the options that are always lists

# Why an option may leave a study's results as they are.
NO_EFFECT = {
    "the parts merge into the whole": lambda name, _: name == "part",
    "both fractions give the same batch": lambda name, study: (
        name == "batch_fraction"
        and len({case.setup.batch_at(case.n) for case in new_study(as_options(study)).cases}) == 1
    ),
    "it only ends a run sooner": lambda name, _: name == "target_error",
    "a user's learner has its own optimizer": lambda name, study: (
        name in ("step_size", "momentum", "weight_decay") and "learner" in study
    ),
    "w sets the product of θ and the strength": lambda name, study: (
        name == "strengths" and "w" in study
    ),
    "there is no label noise": lambda name, study: name == "noise_law" and study.get("noise") == 0,
    "the start is zero": lambda name, study: name == "init" and study.get("init_scale") == 0,
    "there are no draws to round": lambda name, study: (
        name == "precision" and study.get("noise") == study.get("init_scale") == 0
    ),
    "a power law is one block, over which its mass is even": lambda name, study: (
        name == "teacher" and "power_law" in study and study["teacher"] in ("even", (1, 0))
    ),
    "drawn spectra take a random teacher": lambda name, study: (
        name == "teacher" and ("gaussian" in study or {"measured", "strengths"} <= study.keys())
    ),
}


def values_of(name):
    """Returns the values that an option is drawn from."""
    parse = STUDY_OPTIONS[name].parse
    if name in VALUES:
        return VALUES[name]
    if name in SCALARS:
        grid = notation.grid(SCALARS[name].axis)
        return list(grid[:: len(grid) // 4])
    return [True] if parse is switch else list(parse.words)


def draw(seed, name):
    """Returns the options of a legal study that sets the option `name`."""
    chance = random.Random(f"{name} {seed}")
    while True:
        names = [each for each in OPTIONS if each in (name, *ALWAYS) or chance.random() < 0.25]
        names += [needed for each in names for needed in NEEDS.get(each, ())]
        study = {each: chance.choice(values_of(each)) for each in names}
        # The options of interest are swept together with up to two others.
        scalars = [each for each in study if each in SWEEPABLE and each != name]
        swept = chance.sample(scalars, min(chance.choice([0, 1, 1, 2]), len(scalars)))
        for each in (*swept, *[name] * (name in SWEEPABLE)):
            study[each] = sorted(chance.sample(values_of(each), 2))
        for each in (each for each in GRIDS if each in study):
            study[each] = chance.sample(values_of(each), chance.choice([1, 2, 3, 4]))
        # At this time and this θ, every option has had its effect.
        study["times"] = [*study["times"], 5]
        study |= {"theta": [*study["theta"], 3]} if "theta" in study else {}
        if is_legal(study):
            return study


def as_options(study):
    """Returns the study as `mcflow run` takes it, whole and with its data written out."""
    options = {name: value for name, value in study.items() if name != "part"}
    if "measured" in study:
        with_features = "learner" in study and study.get("basis") != "modes"
        law = "uniform" if with_features else study.get("noise_law")  # either stores the features
        options |= of_data(study["measured"], max(as_list(study["n"])), law)
    return options


@cache
def of_data(seed, n, noise_law):
    """Returns the options that a table of data sets. The seed 0 gives fewer samples than n."""
    rng = np.random.default_rng(seed)
    table = rng.standard_normal((n * (1 + seed) * 2 // 3, n)) * rng.random(n)
    own = Model(Spectrum.from_data(table), noise_law=noise_law or "gaussian").options()
    return {name: value for name, value in own.items() if name in ("measured", *DERIVED)}


def is_legal(study):
    try:
        engine.dry_run(as_options(study), Path("no such store"), Resources(1, 2**32))
        require_enough_values(new_study(as_options(study)))
    except InputError:
        return False
    if study.get("learner") is hidden_layer:  # which only a run can find out
        observed = new_study(as_options(study)).cases[0].setup.observed
        if observed.is_signed or "losses" in study.get("measure", ()):
            return False
    return not ("part" in study and "target_error" in study)


def simulate(study, workers=1, scheduler=None):
    resources = Resources(workers, 2**32, scheduler=scheduler)
    return engine.run_in_memory(as_options(study), resources, False)


def store(study, path, scheduler=None, **more):
    resources = Resources(2 if scheduler else 1, 2**32, scheduler=scheduler)
    engine.run_to_store(as_options(study) | more, path, resources, False)
    return path


def results_of(dataset):
    return [name for name in dataset.data_vars if is_result(name)]


def cases_of(study):
    """Yields the values of the swept options in each case."""
    swept = [name for name in SWEEPABLE if isinstance(study.get(name), list)]
    for values in product(*(study[name] for name in swept)):
        yield dict(zip(swept, values, strict=True))


def assert_same_bits(found, expected):
    assert results_of(found) == results_of(expected)
    for name in (*results_of(expected), "done"):
        np.testing.assert_array_equal(found[name], expected[name], name, strict=True)


def a_sweep_equals_its_separate_runs(study, whole):
    for case in filter(None, cases_of(study)):
        own = whole.sel(case)
        if isinstance(keep := study.get("keep"), int):  # a sweep cuts it down for a small case
            rows = new_study(as_options(study | case | {"keep": 1})).cases[0].shape.rows
            keep = min(keep, rows + (study.get("learner") is hidden_layer))
            case["keep"] = min(keep, case.get("n", study["n"]))
        try:
            alone = simulate(study | case)
        except ConvergenceError:
            assert not own.done.any()
            assert own.eigenvalues.isnull().all()
        else:
            assert_same_bits(own.sel(index=alone["index"]), alone)
            assert own.eigenvalues.drop_sel(index=alone["index"]).isnull().all()


def two_workers_equal_one(study, whole, schedulers):
    # Such short tasks share out a realization's times, as those of a large study do.
    with patch("mcflow.execution.tasks.SHORTEST_SECONDS", 1e-9):
        for scheduler in ("threads", *schedulers):
            assert_same_bits(simulate(study, 2, scheduler), whole)


def earlier(study, chance):
    """Returns a study that can grow into this one."""
    smaller = study | {"realizations": chance.randint(1, study["realizations"])}
    for name, values in study.items():
        if not isinstance(values, list) or chance.random() < 0.4:
            continue
        fewest = min(2 if name in ("theta", "w") and is_implicit(study) else 1, len(values))
        count = chance.randint(fewest * (name != "measure"), len(values))
        is_path = name == "times" and "temperature" in study  # which grows only at its end
        smaller[name] = sorted(values)[:count] if is_path else chance.sample(values, count)
        if name in SWEEPABLE and count == 1 and chance.random() < 0.5:
            smaller[name] = smaller[name][0]
    return smaller if is_legal(smaller) else study


def is_implicit(study):
    return study.get("method") == "implicit"


def a_grown_store_equals_a_fresh_one(study, whole, folder, chance, schedulers):
    second = earlier(study, chance)
    steps, count = [earlier(second, chance), second, study], study.get("part")
    parts = {"s": {}} if not count else {f"{i}": {"part": (i + 1, count)} for i in range(count)}
    runs = [*product(steps, parts.items())]
    # The last growths run on the other workers.
    workers = [*[None] * len(runs), "threads", *schedulers][-len(runs) :]
    for (step, (name, part)), scheduler in zip(runs, workers, strict=True):
        with suppress(ConvergenceError):  # which says that every case so far has diverged
            store(step, folder / name, scheduler, **part)
    grown = mcflow.merge(folder / "s", *map(folder.joinpath, parts)) if count else None
    grown = (grown or mcflow.load(folder / "s")).compute().reindex_like(whole)
    if not whole.done.all():  # a case that diverged keeps what it had before the growth
        sound = whole.done.any("realization")
        grown.update({name: grown[name].where(sound) for name in results_of(grown)})
        grown["done"] &= sound
    assert results_of(grown) == results_of(whole)
    xr.testing.assert_equal(grown.done, whole.done)
    # The last digits depend on which θ and times were solved together.
    values_are_lapacks(study, grown, chance)
    tolerance = 2 * tolerance_of(study) * abs(whole.eigenvalues).max("index") + 1e-300
    assert not (abs(grown.eigenvalues - whole.eigenvalues) > tolerance).any()
    for name in results_of(whole):
        if name in ("corner", "corners", "train_loss", "test_loss"):
            assert_allclose(grown[name], whole[name], rtol=1e-12, atol=1e-12, err_msg=name)
        elif name in ("eigenvalues", "overlaps", "right_overlaps", "top_again"):
            xr.testing.assert_equal(grown[name].isnull(), whole[name].isnull())
    for name in {"overlaps", "right_overlaps"} & {*whole} if is_implicit(study) else ():
        gaps = -whole.eigenvalues.diff("index", label="lower")
        apart = (gaps > 1e-3 * abs(whole.eigenvalues).max("index")).reindex_like(whole)
        assert not (abs((grown[name] - whole[name]).cumsum("index")).where(apart == 1) > 1e-4).any()


def tolerance_of(study):
    """Returns the documented error of a value, as a share of the norm."""
    if study.get("precision") == "single":
        return 1e-5
    return 1e-6 if "aspect" in study or study.get("observable") == "singular" else 1e-8


def values_are_lapacks(study, whole, chance):
    """Checks every variable at three points, of which one is at the first time."""
    if is_implicit(study):
        return
    cases = list(zip(new_study(as_options(study)).cases, cases_of(study), strict=True))
    for time in (min(study["times"]), *chance.sample(study["times"], 2)):
        (case, own), realization = chance.choice(cases), chance.randrange(study["realizations"])
        at = {"realization": realization, "time": time}
        point = whole.sel(own | at | {case.grid_name: chance.choice(case.grid)})
        point = {name: variable.values for name, variable in point.variables.items()}
        if point["done"]:
            at |= {"theta": point["theta"].item(), "learner": study.get("learner")}
            a, v = mcflow.replay(whole, **at, **own)
            problem = problem_of(study | own, realization) if "train_loss" in point else None
            assert_point(point, case, a, v.reshape(case.n, -1), tolerance_of(study), problem)


def problem_of(study, realization):
    """Returns a realization's `Problem` at θ = 0, which has its samples written out."""
    problems = []

    def spy(problem):
        problems.append(problem)
        yield problem.start

    others = (
        "temperature",
        "batch_size",
        "batch_fraction",
        "online",
        "w",
        "measure",
        "target_error",
    )
    plain = {name: value for name, value in study.items() if name not in others}
    plain |= {"learner": spy, "theta": 0, "times": 1, "keep": 1, "realizations": realization + 1}
    simulate(plain | {"basis": "modes"})
    return problems[-1]


def assert_point(point, case, a, v, tolerance, problem):
    model, is_layer = case.model, "corner" in point
    keep = int(np.isfinite(point["eigenvalues"]).sum()) if is_layer else case.keep
    if is_layer:
        assert "overlaps" not in point
        assert_allclose(point["corner"], a[-1, 0], rtol=1e-12)
        u = np.zeros((len(a), 0))
    else:
        u = v if len(a) == len(v) else model.output_teacher(case.n).reshape(len(a), -1)
    if model.setup.observed.is_signed:
        values, left = (each[..., ::-1] for each in np.linalg.eigh(a + a.T))
        right, sides = left, {"overlaps": left.T @ v}
    else:
        left, values, right = np.linalg.svd(a, full_matrices=False)
        right, sides = right.T, {"overlaps": left.T @ u, "right_overlaps": right @ v}
    norm = abs(values).max()
    assert_allclose(point["eigenvalues"][:keep], values[:keep], rtol=0, atol=tolerance * norm)
    if not model.setup.observed.is_signed and case.precision == "double":
        allowed = np.maximum(1e-6 * values, 1e-13 * norm)[:keep]
        assert (abs(point["eigenvalues"][:keep] - values[:keep]) <= allowed).all()
    # Overlaps are summed down to each gap, and their error is the values' over that gap.
    gaps = abs(np.diff(values, append=0 if len(a) != len(v) else -np.inf))[:keep]
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.nan_to_num(4 * tolerance * norm / gaps, nan=np.inf) + 10 * tolerance
    for name, projections in sides.items():
        if not projections.size:
            continue
        stored = point[name][:keep].reshape(keep, -1)
        assert (stored >= 0).all()
        assert (abs(np.cumsum(stored - projections[:keep] ** 2, 0)) <= errors[:, None]).all(), name
    expected = {"top_again": values[0] / (1 + model.setup.observed.is_signed)}
    theta, inputs = point["theta"], problem.inputs if problem else None
    if "corners" in point:
        first = point["corners"][3] if model.spectrum.drawn else model.setup.layout(case.n)[0][0]
        expected["corners"] = [a[0, 0], a[-1, 0], v[0, 0], first, theta]
    if problem:
        error = a - theta * (u * model.strengths) @ v.T
        expected["train_loss"] = np.sum((problem.targets - error @ inputs) ** 2) / (2 * case.n)
        tested = np.sum((error if model.spectrum.drawn else error @ inputs) ** 2)
        expected["test_loss"] = (tested + len(a) * model.noise**2) / (2 * case.n)
        if model.online:
            expected["train_loss"] = expected["test_loss"]
        if model.setup.population:  # whose covariance a `Problem` does not show
            del expected["test_loss"]
    for name in expected.keys() & point.keys():
        scale = tolerance * max(norm, 1) ** (1 + name.endswith("loss"))
        assert_allclose(point[name], expected[name], rtol=10 * tolerance, atol=scale, err_msg=name)
    if "estimated_overlap" in point and not model.spectrum.drawn and errors[0] < 1e-3:
        assert_blind(point, case, values[0], (left[:, 0], right[:, 0]), 100 * errors[0])


def assert_blind(point, case, top, vectors, tolerance):
    layout = case.model.setup.layout(case.n)
    inputs, time = np.repeat(*layout[:2])[None], point["time"][None]
    estimator = blind_estimator(case.setup, inputs, case.samples, time)
    expected = [0, np.nan, np.nan]
    if estimator.detects(np.array([top])).item():
        found = estimator.estimate(np.zeros(1, int), np.array([top]), vectors[estimator.side][None])
        expected = np.ravel(found) / [1, case.model.strengths[0], 1]
    for variable, value in zip(MEASURES["blind"], expected, strict=True):
        if variable.name in point:
            assert_allclose(point[variable.name], value, rtol=tolerance, atol=tolerance)


def the_option_changes_the_result(study, whole, name, chance):
    if any(holds(name, study) for holds in NO_EFFECT.values()):
        return
    others = [each for each in values_of(name) if each not in as_list(study[name])]
    if name in SWEEPABLE:  # its two values must differ from each other
        first, second = (whole.sel({name: value}) for value in study[name])
    else:
        changes = [study | {name: [each] if name in GRIDS else each} for each in others]
        changes = changes or [{k: v for k, v in study.items() if k != name}]
        changes = [each for each in changes if is_legal(each) and differs(each, study)]
        if not changes:
            return
        try:
            first, second = whole, simulate(chance.choice(changes))
        except ConvergenceError:  # which is another result too
            return
    assert [first[k].values.tobytes() for k in results_of(first)] != [
        second[k].values.tobytes() for k in results_of(second)
    ], f"{name} is ignored"


def differs(first, second):
    """Returns whether two studies differ once `auto` and `all` are spelled out."""
    both = (new_study(as_options(each)) for each in (first, second))
    one, other = (
        (each.options | {"method": 0, "keep": 0}, [(c.method, c.keep) for c in each.cases])
        for each in both
    )
    return one != other


def check(seed, name, folder, schedulers=()):
    """Draws a study that sets the option `name`, and holds it to all the properties."""
    with blas.one_thread():
        study, chance = draw(seed, name), random.Random(seed)
        try:
            _check(study, name, folder, chance, schedulers)
        except Exception as error:
            error.add_note(f"The study of seed {seed} for {name}: {study}")
            raise


def _check(study, name, folder, chance, schedulers):
    try:
        whole = simulate(study)
    except ConvergenceError:
        assert study.keys() & {"batch_size", "batch_fraction"}  # and every case has diverged
        return
    a_sweep_equals_its_separate_runs(study, whole)
    two_workers_equal_one(study, whole, schedulers)
    values_are_lapacks(study, whole, chance)
    a_grown_store_equals_a_fresh_one(study, whole, folder, chance, schedulers)
    the_option_changes_the_result(study, whole, name, chance)
