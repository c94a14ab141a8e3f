"""What goes beyond the paper's job, on one core: python bench/extensions.py"""

from functools import partial

import numpy as np
import peers
from timing import header, median, row, seconds, simulate, size

from theory import Model, Spectrum

N = size(1000)
JOB = {"n": N, "times": np.geomspace(0.1, 2000, 32), "realizations": 1}
SAMPLED = JOB | {"times": JOB["times"][2::4]}  # the peers solve every fourth time
STRENGTHS = [1, 0.7, 0.5]


def speed(ours, peer) -> str:
    drawing, theirs, own = seconds(partial(peers.only_draw, N, 1), peer, ours)
    return median((drawing + 4 * (theirs - drawing)) / own)


def against_scripts() -> None:
    header("job", "speed", "against")
    singular = partial(simulate, Model(observable="singular"), **JOB)
    peer = partial(peers.gram_eigh, **SAMPLED, theta=6)
    row("singular values, N = 1000, 32 times", speed(singular, peer), "`eigh` of AAᵀ")
    for name, keep, solver, against in (
        ("three directions, N = 1000, 32 times, all eigenpairs", N, peers.whole, "`eigh`"),
        ("the same, the top 3", 3, peers.arpack, "`eigsh`"),
    ):
        ours = partial(simulate, Model(strengths=STRENGTHS), **JOB, keep=keep)
        peer = partial(peers.several, solver, keep, 6 * np.array(STRENGTHS), **SAMPLED)
        row(name, speed(ours, peer), against)


def costs(plain, *others) -> list[str]:
    without, *with_each = seconds(plain, *others)
    return [median(cost / without, 3) for cost in with_each]


def against_the_plain_run() -> None:
    header("addition", "cost against the run without it")
    table = np.random.default_rng(0).standard_normal((2 * N, N)) * np.geomspace(0.1, 1, N)
    models = None, Model(Spectrum.from_data(table, normalize=True)), Model(noise_law="student:5")
    data, student = costs(*(partial(simulate, model, **JOB) for model in models))
    row("a data spectrum, N = 1000, 32 times, less its one decomposition", data)
    row("`--noise-law student:5`, N = 1000, 32 times", student)
    names, found = ("losses", "blind"), []
    for keep, count in (("all", 6), (1, 15)):
        run = partial(simulate, n=size(500), realizations=count, keep=keep)
        found.append(costs(run, *(partial(run, measure=name) for name in names)))
    for name, whole, top in zip(names, *found, strict=True):
        row(f"`--measure {name}`, N = 500, 50 times", f"{whole}; with `--keep 1`, {top}")


if __name__ == "__main__":
    against_scripts()
    against_the_plain_run()
