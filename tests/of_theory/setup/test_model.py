"""The model at finite size, its checks of input, and what importing it costs."""

import doctest
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

import mcflow
import theory
from mcflow.execution.resources import cgroup_memory_limits
from mcflow.study.building import new_study
from theory import InputError, Model, Spectrum


@pytest.mark.parametrize(
    ("model", "n", "sizes", "samples"),
    [
        (Model(), 5, [3, 2], 5),
        (Model(Spectrum.blocks([0.1, 1], [0.5, 0.5])), 5, [2, 3], 5),
        (Model(Spectrum.two_block(0.1), gamma=2), 15, [2, 13], 30),
        (Model(Spectrum.two_block(0.7)), 45, [32, 13], 45),
        (Model(gamma=0.3), 10, [2, 1, 7], 3),
        (Model(gamma=0.12), 20, [1, 1, 18], 2),
    ],
)
def test_block_sizes_go_by_largest_remainder_and_the_rank_is_m(model, n, sizes, samples):
    layout = model.setup.layout(n)
    assert (layout.sizes.tolist(), layout.samples) == (sizes, samples)


@pytest.mark.parametrize("exponent", [-1, 0, 1, 2.5])
def test_power_law_takes_midpoint_quantiles(exponent):
    s = Model(Spectrum.power_law(exponent, 0.1)).setup.layout(4).singular_values ** 2
    integral = np.log if exponent == 1 else lambda x: x ** (1 - exponent)
    levels = (integral(s) - integral(0.01)) / (integral(1) - integral(0.01))
    np.testing.assert_allclose(levels, [7 / 8, 5 / 8, 3 / 8, 1 / 8])


def test_default_times_span_all_cases():
    assert new_study({}).times[::49] == (0.1, 2000)
    assert new_study({"lambda_minus": [0.5, 0.01]}).times[::49] == (0.1, 2e5)


@pytest.mark.parametrize(
    "bad",
    [
        lambda: Model().edge(-1),
        lambda: Model().outlier(np.nan, 1),
        lambda: Model(gamma="1"),
        lambda: Model(Spectrum.two_block(alpha=1), teacher=[0.5, 0.5]),
        lambda: Model(gamma=0.5, teacher=[0.5, 0.5]),
        lambda: Spectrum.blocks([1, 2], [1]),
        lambda: mcflow.simulate(realisations=3),
        lambda: mcflow.simulate(sweep={"teacher": [1, 2]}),
        lambda: mcflow.simulate(n=1000, realizations=10**7),
    ],
)
def test_bad_input_from_python(bad):
    with pytest.raises(InputError):
        bad()


def test_theory_imports_nothing_heavy():
    code = "import sys, theory; theory.Model().overlap(6, 10); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "dask", "matplotlib", "mcflow", "xarray", "zarr"} & set(loaded)


def modules_with_examples():
    for package in (mcflow, theory):
        folder = Path(package.__file__).parent
        for path in sorted(folder.rglob("*.py")):
            if ">>> " in path.read_text(encoding="utf-8"):
                yield ".".join(path.relative_to(folder.parent).with_suffix("").parts)


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_docstring_examples(name):
    failed, attempted = doctest.testmod(import_module(name.removesuffix(".__init__")))
    assert attempted > 0 == failed


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:memory:/slurm/job/step", "memory/slurm/job/memory.limit_in_bytes"),
    ],
)
def test_a_memory_limit_on_a_parent_cgroup_is_found(tmp_path, line, file):
    for name, text in {"proc/self/cgroup": line, f"sys/fs/cgroup/{file}": "4096\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert cgroup_memory_limits(tmp_path) == [4096]


def test_a_model_shows_only_what_the_manual_names():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/**/*.md")) + Model.__doc__
    names = (name for name in dir(Model()) if not name.startswith("_"))
    assert [name for name in names if not re.search(rf"[`.]{name}\b|\b{name}:", manual)] == []
