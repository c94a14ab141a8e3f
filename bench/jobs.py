"""Jobs drawn at random, each against its best plain script, on one core: python bench/jobs.py"""

import secrets
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import peers
from catalogue import FUNCTIONS, TABLE, Job, random_job
from threadpoolctl import threadpool_limits
from timing import FLAGS, header, held_to_avx2, lasting, median, once, row, seconds, simulate, size

import mcflow

TURN = size(0.25, tiny=0.001)  # the seconds of steady work in a side's turn

# What to time, and for each the factor by which its seconds count towards one realization's.
Plan = dict[Callable[[], object], float]


class Result(NamedTuple):
    script: str
    seconds: np.ndarray  # ours for a realization, in each turn
    speeds: np.ndarray


def _sample(script: peers.Script, count: int) -> list[tuple[int, float]]:
    """Returns pairs of a stage and a θ, which are spread evenly over both."""
    count = min(count, script.stages * script.thetas.size)
    shares = (np.arange(count) + 0.5) / count
    stages = (shares * script.stages).astype(int)
    mixed = np.random.default_rng(0).permutation(shares)
    return list(zip(stages, script.thetas[(mixed * script.thetas.size).astype(int)], strict=True))


def _solve(script: peers.Script, solver: peers.Solver, sample: list[tuple[int, float]]) -> None:
    for stage, theta in sample:
        script.form(stage)
        script.solve(solver, theta)


def _their_plan(script: peers.Script) -> tuple[str, Plan]:
    """Returns the solver that wins a short trial, and how to time the script with it."""
    solvers, n = script.solvers(), script.n
    drawing, matrices = once(script.draw), script.stages * script.thetas.size
    script.form(0)
    trial = _sample(script, 2 if n > 700 else 6)[: 1 if len(solvers) == 1 else None]
    trials = {name: partial(_solve, script, solver, trial) for name, solver in solvers.items()}
    repeats = int(np.clip(600 // n, 1, 8))
    costs = {name: min(once(run) for _ in range(repeats)) for name, run in trials.items()}
    name = min(costs, key=costs.__getitem__)
    solver, each = solvers[name], costs[name] / len(trial)
    # An iterative solver's cost depends on the time and on θ, so it gets several matrices.
    sample = _sample(script, max(round(TURN / each), 1 if "`eigh`" in name else 4))
    if len(sample) > matrices / 2:
        count = max(round(TURN / (drawing + matrices * each)), 1)
        return name, {partial(script.run, solver, count): 1 / count}
    # Each matrix of the sample is formed anew, but the script forms only once for all θ.
    return name, {
        script.draw: 1,
        partial(_solve, script, solver, sample): matrices / len(sample),
        partial(script.form, 0): script.stages - matrices,
    }


def _check(job: Job, new_script: Callable[[], peers.Script]) -> None:
    """Raises AssertionError unless each script's mean top values agree with ours."""
    first, *others = new_script().solvers().values()
    count, keywords = 300, replace(job, cases=1, measure="").keywords()
    theirs = new_script().run(first, count)
    for other in others:
        np.testing.assert_allclose(new_script().run(other, 2), theirs[:2], rtol=1e-6)
    found = mcflow.simulate(job.model(), **keywords, realizations=count, seed=1, workers=1)
    tops = found.eigenvalues.isel(index=0).transpose("realization", ..., "time", "theta")
    ours = tops.to_numpy().reshape(theirs.shape)
    error = np.sqrt((ours.var(axis=0) + theirs.var(axis=0)) / count)
    np.testing.assert_array_less(np.abs(ours.mean(0) - theirs.mean(0)), 5 * error, job.words)


def measured(job: Job) -> Result:
    if FLAGS.tiny:
        counts = {
            name: min(getattr(job, name), 2) for name in ("times", "thetas", "noises", "cases")
        }
        job = replace(job, n=size(job.n, 40), **counts)
    with threadpool_limits(1):
        model, keywords = job.model(), job.keywords()
        new_script = partial(
            peers.Script, model, job.n, job.kept, job.grids(), job.measure in FUNCTIONS
        )
        if FLAGS.tiny:
            _check(job, new_script)
        script, plan = _their_plan(new_script())
        if job.cases > 1:
            count = 5
        else:
            count = 1 if job.n > 2000 and job.times > 1 else lasting(TURN, model=model, **keywords)
    ours, *theirs = seconds(partial(simulate, model, **keywords, realizations=count), *plan)
    ours = ours / (count * job.cases)
    return Result(script, ours, np.dot([*plan.values()], theirs) / ours)


def compare(jobs: list[tuple[str, Job]]) -> np.ndarray:
    """Prints a row for each named job. Returns the speeds over (width, job)."""
    header("job", "ms a realization", "script", "speed", *["held to AVX2"] * FLAGS.avx2)
    speeds = []
    for name, job in jobs:
        own = measured(job)
        widths = [own.speeds, *([held_to_avx2(measured, job).speeds] if FLAGS.avx2 else [])]
        row(name, median(1e3 * own.seconds, 3), own.script, *map(median, widths))
        speeds.append(np.median(widths, axis=1))
    return np.transpose(speeds)


def draw(seed: int, count: int) -> None:
    print(f"The seed is {seed}.")
    rng = np.random.default_rng(seed)
    jobs = [random_job(rng) for _ in range(count)]
    widths = compare([(job.words, job) for job in jobs])
    for speeds, flag in zip(widths, ("", " --avx2"), strict=False):
        print(
            f"\n{'Held to AVX2, the' if flag else 'The'} median speed is {median(speeds)} and the "
            f"least {median(speeds.min())}. The worst are:"
        )
        for k in np.argsort(speeds)[:10]:
            print(f"{median(speeds[k]):>6}  python bench/jobs.py{flag} --job {jobs[k].words}")


if __name__ == "__main__":
    if FLAGS.table:
        compare([*TABLE.items()])
    elif FLAGS.job:
        compare([(" ".join(FLAGS.job), Job.from_words(FLAGS.job))])
    else:
        draw(secrets.randbelow(10**6) if FLAGS.seed is None else FLAGS.seed, FLAGS.count)
