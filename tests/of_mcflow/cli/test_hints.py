"""What is suggested works, and can be pasted."""

import shlex
from pathlib import Path

import pytest
from helpers import python

import mcflow
from mcflow.cli import hints
from mcflow.reports import shell

TINY = "--realizations 2 --seed 1 --workers 1 --n 6 --times 1,10"
SIZES = "--n 6,8,10"
ALL = "compare plot scaling stopping"


def suggested(text):
    """Each suggested command line, from its verb on."""
    lines = [shlex.split(line) for line in text.splitlines() if line.startswith("  ")]
    return [shlex.join(words[words.index("s") - 1 :]) for words in lines]


@pytest.mark.parametrize(
    ("options", "verbs"),
    [
        (f"{SIZES} --measure losses", ALL),
        (f"{SIZES} --measure losses --observable singular", "compare plot scaling stopping"),
        (f"{SIZES} --measure losses --strengths 1,2", "compare plot"),
        (f"{SIZES} --measure losses --w=-1", "compare plot scaling"),
        (f"{SIZES} --measure losses --times 10 --realizations 1", "compare plot"),
        (f"{SIZES} --measure blind --realizations 2,1,2", "compare plot stopping"),
        (f"{SIZES} --method implicit", "compare plot scaling"),
        ("--noise lin:0.1:1:25 --times 1", "compare"),
        ("--gaussian --theta 1e7", "compare plot"),
        (f"{SIZES} --measure losses --gaussian --times 1,1e10", ""),
        ("--part 1/2", ""),
    ],
)
def test_every_suggested_command_works_and_the_others_would_not(cli, pictures, options, verbs):
    lines = suggested(cli(f"run s {TINY} {options}").out)
    assert [line.split()[0] for line in lines] == verbs.split()
    for line in lines:
        # The sizes' pictures are alike, so one of them will do.
        outcome = cli(f"{line} --n 6" if line.startswith("plot") and SIZES in options else line)
        assert outcome.status == 0, outcome.err
        for further in suggested(outcome.err):
            assert cli(f"{further} --workers 1").status == 0
    if "--measure" in options:
        for verb in set(ALL.split()) - set(verbs.split()):
            assert cli(f"{verb} s").status == 2


def test_a_run_and_its_hints_need_no_xarray(tmp_path):
    code = f"""if True:
        import sys
        from mcflow.cli import main
        main("run s {TINY}".split())
        print("xarray" in sys.modules)
    """
    assert python(code, tmp_path).stdout.endswith("plot s\nFalse\n")


def test_an_unfinished_merge_with_a_function_is_resumed_from_python(cli):
    def late(snapshot):
        return snapshot.time

    job = {"n": 6, "times": 1, "realizations": 4, "seed": 1, "workers": 1, "measure": [late]}
    mcflow.simulate(**job, store="part", part="1/2")
    exec(cli("merge s part").out.splitlines()[-1].strip(), {"mcflow": mcflow, "late": late})
    assert mcflow.load("s").done.values.tolist() == [True] * 4


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("runs/a.zarr", "mcflow plot runs/a.zarr"),
        ("-a", "mcflow plot ./-a"),
        ("my run", 'mcflow plot "my run"'),
        ("a&b;(c),d^'e", 'mcflow plot "a&b;(c),d^\'e"'),
        ("$(calc)", "& 'mcflow' 'plot' '$(calc)'  # in PowerShell"),
        ("%TEMP%'s\u2019", "& 'mcflow' 'plot' '%TEMP%''s\u2019\u2019'  # in PowerShell"),
        ("a\u201d;b", "& 'mcflow' 'plot' 'a\u201d;b'  # in PowerShell"),
    ],
)
def test_names_stay_text_on_each_platform(monkeypatch, name, line):
    monkeypatch.setattr(hints.shutil, "which", lambda _: "mcflow")
    monkeypatch.setattr(shell, "on_windows", lambda: True)
    assert hints.command_line("plot", Path(name)) == line
    monkeypatch.setattr(shell, "on_windows", lambda: False)
    assert Path(shlex.split(hints.command_line("plot", Path(name)))[-1]) == Path(name)


def test_a_program_with_a_space_in_its_path_starts_in_either_shell_of_windows(monkeypatch):
    words = [r"C:\Program Files\python.exe", "-m", "mcflow"]
    monkeypatch.setattr(shell, "on_windows", lambda: True)
    monkeypatch.setenv("PROMPT", "$P$G")
    assert shell.pasteable(words) == r'"C:\Program Files\python.exe" -m mcflow'
    monkeypatch.delenv("PROMPT")
    assert shell.pasteable(words).startswith(r"& 'C:\Program Files\python.exe' '-m'")
