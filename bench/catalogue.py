"""The jobs of jobs.py: how one is written, how they are drawn, and the fixed table."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from theory import Model, Spectrum
from theory.errors import Floats


def top_vector(snapshot) -> float:
    return np.abs(snapshot.eigenvectors[:, 0]).max()


def all_vectors(snapshot) -> float:
    return np.square(snapshot.eigenvectors[0]).max()


FUNCTIONS = {function.__name__: function for function in (top_vector, all_vectors)}


@dataclass(frozen=True)
class Job:
    """A study, in a few words. The defaults are the paper's model at 12 times."""

    n: int = 300
    times: int = 12  # how many, log-spaced from `first` to `last`
    first: float = 0.3
    last: float = 3000.0
    thetas: int = 1  # how many, from 1.5 to 12; a single θ is 6
    keep: int = 0  # 0 is all
    rank: int = 1
    observable: str = "symmetric"
    init: str = "goe"
    aspect: float = 1.0
    spectrum: str = "two_block"  # or power_law, data or gaussian
    sampled: int = 0  # 1 if the inputs are sampled from that spectrum
    gamma: float = 1.0
    teacher: str = "even"
    law: str = "gaussian"
    temperature: float = 0.0
    measure: str = ""
    noises: int = 1  # how many values of a sweep, from 1 to 2
    cases: int = 1  # how many values of a sweep of λ₋ around 0.1, with 5 realizations each

    @classmethod
    def from_words(cls, words: list[str]) -> Self:
        pairs = dict(word.split("=") for word in words)
        return cls(**{name: type(getattr(cls, name))(text) for name, text in pairs.items()})

    @property
    def words(self) -> str:
        own = [(each.name, getattr(self, each.name), each.default) for each in fields(self)]
        return " ".join(f"{name}={v}" for name, v, default in own if v != default or name == "n")

    def model(self) -> Model:
        options = {
            "teacher": self.teacher,
            "observable": self.observable,
            "strengths": [1, 0.7, 0.5, *np.geomspace(0.45, 0.2, 13)][: self.rank],
            "noise_law": self.law,
            "init": self.init,
            "temperature": self.temperature,
            "aspect": self.aspect,
        }
        if self.spectrum == "data":
            table = np.random.default_rng(0).standard_normal((round(self.gamma * self.n), self.n))
            table *= np.geomspace(0.1, 1, self.n)
            spectrum = Spectrum.from_data(table, normalize=True)
        else:
            spectrum = getattr(Spectrum, self.spectrum)(*[1.5] * (self.spectrum == "power_law"))
            options["gamma"] = self.gamma
        return Model(Spectrum.gaussian(spectrum) if self.sampled else spectrum, **options)

    @property
    def kept(self) -> int:
        return min(self.keep or self.n, self.n, round(self.aspect * self.n))

    def grids(self) -> tuple[Floats, Floats, Floats]:
        """Returns the values of the noise, the time and θ."""
        thetas = np.linspace(1.5, 12, self.thetas) if self.thetas > 1 else np.array([6.0])
        times = np.geomspace(self.first, self.last, self.times)
        return np.linspace(1, 2, self.noises), times, thetas

    def keywords(self) -> dict[str, Any]:
        """Returns the keywords of `mcflow.simulate`, less the model and the realizations."""
        noises, times, thetas = self.grids()
        sweep = {"noise": noises, "lambda_minus": np.linspace(0.05, 0.15, self.cases)}
        return {
            "n": self.n,
            "times": times,
            "theta": thetas,
            "keep": self.kept,
            "sweep": {name: values for name, values in sweep.items() if values.size > 1},
            "measure": [FUNCTIONS.get(self.measure, self.measure)] if self.measure else None,
        }

    def rough_seconds(self) -> float:
        """Returns about the longest step of either side that cannot be sampled.

        The rates are fixed, so that a seed gives the same jobs on every machine and version.
        """
        n, stages, wide = (
            self.n * max(self.aspect, 1) ** 0.5,
            self.times * self.noises,
            max(self.gamma, 1),
        )
        vectors = self.measure in FUNCTIONS or self.measure == "blind"
        for_theta = 1e-10 * n**3 if self.measure == "all_vectors" else 2e-9 * n**2 * self.rank
        solve = 2e-11 * n**3 + 5e-9 * n**2 + self.thetas * for_theta * (1 + vectors)
        if self.keep:
            solve = min(solve, self.thetas * 5e-9 * n**2 * (self.keep * self.rank) ** 0.5)
        ours = stages * solve * (2 if self.observable == "singular" else 1)
        theirs = 1.5e-10 * n**3 if self.keep in (0, 20) else 1e-7 * n**2
        theirs += 1.5e-10 * n**3 * wide * (self.law != "gaussian")
        theirs += 5e-11 * n**3 * wide * (self.spectrum in ("data", "gaussian"))
        theirs += 2e-10 * n**3 * self.sampled
        return max(ours, theirs)


def random_job(rng: np.random.Generator) -> Job:
    """Returns a job whose size is log-uniform, among those that cost at most half a second."""

    def pick(weights: dict[Any, float]) -> Any:
        shares = np.array([*weights.values()])
        return [*weights][rng.choice(shares.size, p=shares / shares.sum())]

    def log_uniform(low: int, high: int) -> int:
        return round(low * (high / low) ** rng.random())

    job = Job(
        n=2000,
        times=pick({1: 1, log_uniform(2, 32): 3}),
        thetas=pick({1: 3, log_uniform(2, 12): 2}),
        keep=pick({1: 3, log_uniform(2, 6): 2, 20: 1, 0: 2}),
        rank=pick({1: 13, 2: 3, 3: 3, log_uniform(4, 8): 1}),
        observable=pick({"symmetric": 3, "singular": 2}),
        spectrum=pick({"two_block": 2, "power_law": 1, "data": 1, "gaussian": 1}),
        gamma=pick({0.5: 2, 1.0: 3, 2.0: 2, 4.0: 1}),
        teacher=pick({"even": 4, "random": 1}),
        law=pick({"gaussian": 16, "student:5": 1, "rademacher": 1, "uniform": 1, "laplace": 1}),
        temperature=pick({0.0: 5, 0.1: 1}),
        noises=pick({1: 9, log_uniform(2, 10): 1}),
    )
    if pick({True: 1, False: 1 if job.observable == "singular" else 4}):
        aspects = {0.25: 1, 0.5: 1, 1.0: 1, 2.0: 1, 4.0: 1}
        job = replace(
            job, init="iid", aspect=pick(aspects) if job.observable == "singular" else 1.0
        )
    if job.spectrum != "gaussian" and (job.spectrum != "data" or job.law == "gaussian"):
        job = replace(job, sampled=pick({0: 5, 1: 1}))
    blind = job.rank == 1
    measures = {"": 6, "losses": 1, "blind": 2 * blind, "top_vector": 1, "all_vectors": 1}
    job = replace(job, measure=pick(measures))
    if job.measure == "all_vectors":
        job = replace(job, keep=0)
    if job.times == 1:
        job = replace(job, first=pick({1.0: 1, 10.0: 2, 300.0: 1}))
    while job.rough_seconds() > 0.5:
        job = replace(job, n=int(0.95 * job.n))
    return replace(job, n=log_uniform(max(20, 5 * job.rank), job.n))


_ONCE = {"times": 1, "first": 10.0}
_LONG = {"times": 32, "first": 0.1, "last": 2000.0}
_LAYER = {"observable": "singular", "init": "iid"}
TABLE = {
    "N = 500, 32 times, all eigenpairs": Job(500, **_LONG),
    "N = 500, 8 θ at one time, all eigenpairs": Job(500, thetas=8, **_ONCE),
    "N = 4000, one time, keep 1": Job(4000, keep=1, **_ONCE),
    "N = 4000, 32 times, keep 1": Job(4000, keep=1, **_LONG),
    "N = 500, 32 times, keep 5": Job(500, keep=5, **_LONG),
    "N = 300, keep 3": Job(keep=3),
    "N = 1000, keep 2": Job(1000, keep=2),
    "N = 1000, keep 20": Job(1000, keep=20),
    "N = 300, keep 1, ten values of `--noise`": Job(keep=1, noises=10),
    "N = 1500, four times, keep 1, a power law": Job(1500, 4, keep=1, spectrum="power_law"),
    "singular values, N = 300, keep 1": Job(keep=1, observable="singular"),
    "an iid start, N = 300, keep 1": Job(keep=1, init="iid"),
    "K = N/4, N = 1000, keep 1": Job(1000, keep=1, aspect=0.25, **_LAYER),
    "K = 4N, N = 200, all singular values": Job(200, aspect=4.0, **_LAYER),
    "K = N/4, N = 1000, keep 1, a power law": Job(
        1000, keep=1, aspect=0.25, spectrum="power_law", **_LAYER
    ),
    "K = 4N, N = 500, 32 times, keep 1": Job(500, keep=1, aspect=4.0, **_LONG, **_LAYER),
    "K = N = 500, 32 times, all singular values, a power law": Job(
        500, spectrum="power_law", **_LONG, **_LAYER
    ),
    "a sampled population, N = 300, γ = 2, one time, keep 1": Job(
        keep=1, sampled=1, gamma=2.0, **_ONCE
    ),
    "a temperature, N = 300, keep 1": Job(keep=1, temperature=0.1),
    "a temperature, N = 500, all eigenpairs": Job(500, temperature=0.1),
    "N = 300, keep 1, `blind`": Job(keep=1, measure="blind"),
    "N = 300, keep 1, a function of the top eigenvector": Job(keep=1, measure="top_vector"),
    "N = 50, keep 1, `blind`": Job(50, keep=1, measure="blind"),
    "N = 50, keep 1, a function of the top eigenvector": Job(50, keep=1, measure="top_vector"),
    "N = 300, a function of all eigenvectors": Job(measure="all_vectors"),
    "three directions, N = 300, keep 3": Job(keep=3, rank=3),
    "three directions, N = 40, all eigenpairs": Job(40, rank=3),
    "three directions, N = 300, 12 θ at one time, all eigenpairs": Job(rank=3, thetas=12, **_ONCE),
    "Gaussian inputs, N = 300, γ = 2, one time, keep 1": Job(
        keep=1, spectrum="gaussian", gamma=2.0, **_ONCE
    ),
    "`student:5`, N = 500, γ = 4, one time, keep 1": Job(
        500, keep=1, law="student:5", gamma=4.0, **_ONCE
    ),
    "200 cases of 5 realizations, N = 60, keep 1": Job(60, keep=1, cases=200),
}
