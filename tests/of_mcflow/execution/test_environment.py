"""What surrounds a run: its time and memory limits, and the files beside its script."""

import sys

import pytest
from helpers import python

import mcflow
from mcflow import notation
from theory import InputError


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (0.3, 0.3),
        ("90s", 90),
        ("1.5h", 5400),
        ("30:00", 1800),
        ("720:5", 43205),
        ("11:30:00", 41400),
        ("1-12", 129600),
        ("1-12:30", 131400),
        ("1-00:00:05", 86405),
    ],
)
def test_durations(written, seconds):
    assert notation.duration(written) == seconds


@pytest.mark.parametrize("written", ["720", "0:00", "1-", "1:2:3:4", "-5s", 0, float("nan"), True])
def test_what_is_no_duration(written):
    with pytest.raises(InputError, match="max_time is"):
        mcflow.simulate(n=4, max_time=written)


def test_max_time_needs_a_unit_in_flags_and_in_toml(cli, tmp_path):
    (tmp_path / "bare.toml").write_text("max_time = 720")
    (tmp_path / "clock.toml").write_text("max_time = 11:30:00")
    for options in ("--max-time 720", "--config bare.toml"):
        outcome = cli(f"run s {options}")
        assert outcome.status == 2
        assert "needs a unit, like 720m" in outcome.err
    assert not (tmp_path / "s").exists()
    assert cli("run s --config clock.toml --dry-run").status == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce them")
def test_what_fits_under_a_ulimit_runs_and_the_rest_is_refused():
    code = """if True:
        import resource, psutil, mcflow.api, theory
        for kind, name in (resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data"):
            before = resource.getrlimit(kind)
            limit = getattr(psutil.Process().memory_info(), name) + 10**9
            resource.setrlimit(kind, (limit, before[1]))
            try:
                mcflow.simulate(n=12_000, times=1, method="lanczos")
            except theory.InputError as error:
                print(error)
            if name == "vms":
                print(mcflow.simulate(n=200, times=1).done.sum().item())
            resource.setrlimit(kind, before)
    """
    outcome = python(code)
    address_space, done, data = outcome.stdout.splitlines()
    assert "MiB is available" in address_space
    assert "MiB is available" in data
    assert done == "20"


@pytest.mark.parametrize(
    ("file", "named"), [("theory.py", "theory.py"), ("theory/__init__.py", "theory")]
)
def test_a_theory_of_the_users_own_is_named(tmp_path, file, named):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("print('ran')")
    outcome = python("import mcflow", tmp_path)
    assert f"{tmp_path / named} hides" in outcome.stderr.splitlines()[-1]
    assert not outcome.stdout


def test_a_folder_of_notes_named_theory_is_harmless_and_the_import_is_light(tmp_path):
    (tmp_path / "theory").mkdir()
    (tmp_path / "theory/notes.py").touch()
    code = "import sys, mcflow; print('numpy' in sys.modules); from theory import Model"
    outcome = python(code, tmp_path)
    assert (outcome.returncode, outcome.stdout) == (0, "False\n")
