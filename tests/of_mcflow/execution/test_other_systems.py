"""Network file systems and Windows, by mocks of the ways in which they differ."""

import errno
import os
from collections import Counter
from pathlib import Path

import pytest
from helpers import assert_same_bits, python, unix_only

import mcflow
from mcflow.store.lock import locked
from theory import InputError, StoreError
from theory.results import location

JOB = {"n": 8, "times": [1, 10], "seed": 1}


def refuse_flock(monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", flock)


@unix_only
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_with_no_flock_a_store_has_one_writer(tmp_path, monkeypatch, number):
    refuse_flock(monkeypatch, number)
    store = tmp_path / "s"
    mcflow.simulate(**JOB, realizations=2, store=store)
    with locked(store), pytest.raises(InputError, match="another run is writing"):
        mcflow.simulate(store=store, realizations=3)
    assert mcflow.simulate(store=store, realizations=4).done.sum() == 4
    assert list(tmp_path.iterdir()) == [store]


@unix_only
def test_nodes_with_and_without_flock_keep_each_other_out(tmp_path, monkeypatch):
    store, refusal = tmp_path / "s", "another run is writing"
    with locked(store):
        refuse_flock(monkeypatch, 524)
        with pytest.raises(InputError, match=refusal), locked(store):
            pass
        monkeypatch.undo()
    refuse_flock(monkeypatch, 524)
    with locked(store):
        monkeypatch.undo()
        with pytest.raises(InputError, match=refusal), locked(store):
            pass


@unix_only
def test_with_no_flock_a_killed_runs_lock_is_cleared_and_another_hosts_named(tmp_path, monkeypatch):
    refuse_flock(monkeypatch, errno.ENOLCK)
    store, lock = tmp_path / "s", tmp_path / "s.lock"
    python(
        "import filelock, os; (held := filelock.SoftFileLock('s.lock')).acquire(); os._exit(9)",
        tmp_path,
    )
    assert lock.exists()
    assert mcflow.simulate(**JOB, store=store).done.all()
    lock.write_text("12345\nanother-node\n")
    with pytest.raises(InputError, match=f"{lock} is stale"), locked(store):
        pass


def keep_busy(monkeypatch, method, pattern, tries):
    """Each file that matches refuses to be replaced or opened so many times, and then gives way."""
    original, calls = getattr(Path, method), Counter()

    def busy(*arguments, **options):
        file = Path(arguments[method == "replace"])
        calls[file] += 1
        if file.match(pattern) and calls[file] % (tries + 1):
            raise PermissionError(errno.EACCES, "Access is denied")
        return original(*arguments, **options)

    monkeypatch.setattr(Path, method, busy)
    return calls


@pytest.mark.parametrize(
    ("method", "pattern"),
    [("replace", "c.*"), ("replace", "zarr.json"), ("read_bytes", "c.*")],
)
def test_a_file_that_windows_finds_busy_is_waited_for(tmp_path, monkeypatch, method, pattern):
    mcflow.simulate(**JOB, realizations=2, store=tmp_path / "s")
    monkeypatch.setattr(location, "PATIENCE_SECONDS", 60)
    calls, more = keep_busy(monkeypatch, method, pattern, tries=2), {"n": [8, 9], "realizations": 4}
    grown = mcflow.simulate(store=tmp_path / "s", **more)
    assert_same_bits(grown, mcflow.simulate(**JOB | more))
    assert any(file.match(pattern) for file in calls)


def test_a_file_that_stays_busy_ends_the_run_and_loses_nothing(tmp_path, monkeypatch):
    mcflow.simulate(**JOB, realizations=2, store=tmp_path / "s")
    monkeypatch.setattr(location, "PATIENCE_SECONDS", 0.05)
    keep_busy(monkeypatch, "replace", "eigenvalues/c.*", tries=10**9)
    with pytest.raises(StoreError, match="cannot be written: Access is denied"):
        mcflow.simulate(store=tmp_path / "s", realizations=4)
    assert mcflow.load(tmp_path / "s").done.sum() == 2


def test_greek_goes_through_a_pipe_whose_encoding_lacks_it(tmp_path):
    code = "from mcflow.cli import main; main(['run', 'θ', '--n=8']); main(['status', 'λ'])"
    outcome = python(code, tmp_path, PYTHONIOENCODING="cp1252")
    assert "θ" in outcome.stdout
    assert "λ" in outcome.stderr
