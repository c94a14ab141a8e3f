"""The runner of the long statistical checks lists them, and fails on a rate past its bound."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def check(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    runner = importlib.import_module("check")

    def call(*arguments, alarms=0.0):
        monkeypatch.setattr(runner.detection, "false_alarms", lambda *_, **__: (alarms, 0.0))
        monkeypatch.setattr("sys.argv", ["check.py", *arguments])
        runner.main()

    return call


def test_no_name_lists_the_checks(check, capsys):
    check()
    assert {"flags", "detect-alarms", "coverage"} <= set(capsys.readouterr().out.split())


def test_only_a_rate_beyond_chance_fails(check):
    check("detect-alarms", alarms=0.09)
    check("detect-alarms", "--quick", alarms=1.0)
    with pytest.raises(SystemExit, match=r"white at 6 × 300: 12.0% of 200, against 5.0%"):
        check("detect-alarms", alarms=0.12)
