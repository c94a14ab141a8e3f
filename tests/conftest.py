import shlex
from itertools import product
from typing import NamedTuple

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from mcflow.cli import main
from mcflow.execution.tasks import Task

matplotlib.use("agg")
pytest.register_assert_rewrite("helpers")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            main(shlex.split(line))
        except SystemExit as stop:
            return Outcome(stop.code, *capsys.readouterr())
        return Outcome(0, *capsys.readouterr())

    return run


@pytest.fixture
def computed(monkeypatch):
    """Each (n, realization, θ or w, time) that is solved from here on."""
    run, seen = Task.__call__, []

    def spy(task):
        for case in (plan.case for plan in task.plans):
            seen.extend(product([case.n], task.realizations, case.grid, case.times[task.times]))
        return run(task)

    monkeypatch.setattr(Task, "__call__", spy)
    return seen
