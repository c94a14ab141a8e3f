"""What goes beyond the paper's job, on one core: python bench/extensions.py"""

from functools import partial

import numpy as np
import peers
from timing import header, print_machine, row, seconds, simulate, spread

from theory import Model, Spectrum

JOB = {"n": 1000, "times": np.geomspace(0.1, 2000, 32), "realizations": 1}
SAMPLED = JOB | {"times": JOB["times"][2::4]}  # the peers solve every fourth time
STRENGTHS = [1, 0.7, 0.5]


def ratios(*runs) -> np.ndarray:
    """The first one's seconds over each other's, once their kernels are loaded."""
    seconds(*runs, repeats=1)
    first, *others = seconds(*runs, repeats=3)
    return first / np.array(others)


def against_scripts() -> None:
    def speed(ours, peer) -> str:
        return spread(4 * ratios(peer, ours)[0])

    singular = partial(simulate, Model(observable="singular"), **JOB)
    peer = partial(peers.gram_eigh, **SAMPLED, theta=6)
    row("singular values, N = 1000: speed against `eigh` of AAᵀ", speed(singular, peer))
    for keep, name, solver in (("all", "`eigh`", peers.whole), (3, "`eigsh`", peers.arpack)):
        ours = partial(simulate, Model(strengths=STRENGTHS), **JOB, keep=keep)
        peer = partial(
            peers.several,
            solver,
            1000 if keep == "all" else keep,
            6 * np.array(STRENGTHS),
            **SAMPLED,
        )
        row(f"three directions, N = 1000, keep {keep}: speed against {name}", speed(ours, peer))


def against_the_plain_run() -> None:
    table = np.random.default_rng(0).standard_normal((2000, 1000)) * np.geomspace(0.1, 1, 1000)
    models = {
        "a data spectrum": Model(Spectrum.from_data(table, normalize=True)),
        "`--noise-law student:5`": Model(noise_law="student:5"),
    }
    found = ratios(*(partial(simulate, model, **JOB) for model in (None, *models.values())))
    for name, ratio in zip(models, found, strict=True):
        row(f"{name}, N = 1000: cost against the paper's model", spread(1 / ratio))
    for keep, count in (("all", 8), (1, 20)):
        run = partial(simulate, realizations=count, keep=keep)
        found = ratios(run, *(partial(run, measure=name) for name in ("losses", "blind")))
        for name, ratio in zip(("losses", "blind"), found, strict=True):
            row(
                f"`--measure {name}`, N = 500, 50 times, keep {keep}: cost against none",
                spread(1 / ratio),
            )


if __name__ == "__main__":
    print_machine()
    header("job", "measured")
    against_scripts()
    against_the_plain_run()
