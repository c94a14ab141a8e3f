"""Kernels run where their cache cannot be written."""

import errno
import os
import tempfile
from pathlib import Path

import numba
import pytest
from helpers import python, unix_only
from numba.core.caching import IndexDataCacheFile

from mcflow.kernels import cache
from mcflow.kernels.jit import kernel


def double(x: int) -> int:
    return 2 * x


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, "No room")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "build_folder", lambda: tmp_path / "build")
    cache._say_once.cache_clear()
    yield tmp_path
    assert not list(Path(__file__).parent.rglob("*.nb[ic]"))  # where Numba would fall back to


@pytest.mark.parametrize(
    "step",
    [
        (Path, "mkdir"),
        (tempfile, "mkdtemp"),
        (os, "makedirs"),
        (IndexDataCacheFile, "_save_data"),
        (Path, "write_bytes"),
    ],
    ids=lambda step: step[1],
)
def test_a_quota_that_fills_at_any_step_leaves_no_entry(folder, monkeypatch, caplog, step):
    settings = numba.config.CACHE_DIR, numba.config.CACHE_LOCATOR_CLASSES
    with monkeypatch.context() as full:
        full.setattr(*step, no_room)
        assert kernel(double)(2) == kernel(double)(2) == 4
    assert caplog.text.count("cannot be saved (No room)") == 1
    assert not list(folder.glob("build/*"))
    assert settings == (numba.config.CACHE_DIR, numba.config.CACHE_LOCATOR_CLASSES)


def test_what_was_cached_is_loaded_when_the_quota_is_full(folder, monkeypatch):
    kernel(double)(1)
    for step in ((tempfile, "TemporaryFile"), (tempfile, "mkdtemp"), (os, "makedirs")):
        monkeypatch.setattr(*step, no_room)
    with numba.core.event.install_recorder("numba:compile") as compiled:
        assert kernel(double)(2) == 4
    assert not compiled.buffer


@unix_only
def test_a_user_with_no_home_folder(tmp_path):
    code = """if True:
        import os, pwd
        for name in "HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR":
            os.environ.pop(name, None)
        pwd.getpwuid = {}.__getitem__
        import mcflow.api, mcflow.cli
        from mcflow.kernels.jit import kernel
        print(kernel(lambda: 7)())
    """
    outcome = python(code, tmp_path)
    assert outcome.stdout == "7\n", outcome.stderr
    assert "there is no home folder" in outcome.stderr
    assert not list(tmp_path.iterdir())
