"""`mcflow figures` draws what it stored, says what that is, and replaces nothing else."""

import numpy as np
import pytest
from click.testing import CliRunner
from drawn import assert_legends_clear, assert_means, curves, labelled, marks, plain
from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import mcflow
from mcflow.cli.figures import figures
from theory import InputError, Model, Spectrum
from theory.plots import STYLE, paper

SMALL = "--n 24 --realizations 3 --workers 1"
MODEL = "two blocks, gamma = 1, alpha = 0.5, lambda_- = 0.1"


def command(line):
    return CliRunner().invoke(figures, line, catch_exceptions=False)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The stores by name, and the figures that the command would save."""
    folder, pictures = tmp_path_factory.mktemp("figures"), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", lambda figure, *_, **__: pictures.append(figure))
        assert command(f"{folder} {SMALL}").exit_code == 0
    stores = {path.name.split(",")[0]: mcflow.load(path) for path in folder.glob("stores/*.zarr")}
    return stores, dict(zip(paper.FIGURES, pictures[::2], strict=True))


@pytest.fixture
def one_figure(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(paper, "TIMES", [1, 10])
    monkeypatch.setattr(paper, "STUDIES", {"paper": paper.STUDIES["paper"]})
    monkeypatch.setattr(paper, "FIGURES", {"draws": draws})


def draws(runs):
    figure = Figure(figsize=(1, 1))
    figure.suptitle(f"{float(runs['paper'].overlaps[..., 0].mean()):.6f}")
    return figure


def test_each_figure_states_its_size_draws_and_model(made):
    size, limit = "N = 24, 3 realizations", "Theory at N = ∞"
    assert {name: plain(figure.get_suptitle()) for name, figure in made[1].items()} == {
        "1-spectra": f"{size}; {MODEL}, theta = 6",
        "2-regimes": f"{size}; {MODEL}",
        "3-thresholds": f"{limit}; two blocks, gamma = 1, alpha = 0.5",
        "4-phases": f"{limit}; two blocks, gamma = 1, alpha = 0.5",
        "4-phases-simulated": "3 realizations; two blocks, gamma = 1, alpha = 0.5",
        "5-overlap": f"{size}\n{MODEL}",
        "6-null-modes": f"{size}; two blocks, gamma = 0.5, alpha = 0.5, lambda_- = 0.1",
        "7-power-law": f"{size}; power law, gamma = 1, lambda_- = 0.1, exponent beta = 1.5",
        "8-time-diagram": f"{limit}; {MODEL}",
        "9-reentry": f"{size}; {MODEL}, theta = 6",
    }


def test_the_spectra_are_at_the_times_in_their_titles(made):
    stores, pictures = made
    for ax, t in zip(pictures["1-spectra"].axes, (0.1, 10, 100, 1000), strict=True):
        assert ax.get_title() == f"$t$ = {t}"
        stored = stores["paper"].eigenvalues.sel(theta=6, time=t, index=0)
        assert_allclose(labelled(ax, "top eigenvalue").get_xdata(), stored)


def test_the_regimes_have_no_end_two_and_one(made):
    ds, axes = made[0]["paper"], made[1]["2-regimes"].axes
    regimes = {"weak": 1.5, "transient": 6, "strong": 9}
    for (name, theta), upper, lower in zip(regimes.items(), axes[:3], axes[3:], strict=True):
        assert plain(upper.get_title()) == f"{name}: theta = {theta}"
        tops = ds.eigenvalues.sel(theta=theta, index=0)
        assert_means(upper.containers[0], tops)
        assert_means(lower.containers[0], tops, less=Model().edge(ds.time))
        assert_allclose(marks(lower), [t for t in np.ravel(Model().windows(theta)) if t < np.inf])
    assert [len(marks(ax)) for ax in axes[3:]] == [0, 2, 1]


def test_reentry_names_both_times(made):
    figure = made[1]["9-reentry"]
    assert [plain(text.get_text()) for text in figure.axes[0].texts] == [
        "leaves at t_1 = 0.326",
        "falls back at t_2 = 160",
    ]
    assert_allclose([marks(ax) for ax in figure.axes], Model().windows(6) * 2)
    with rc_context(STYLE):
        assert_legends_clear(figure)


@pytest.mark.parametrize("name", ["5-overlap", "6-null-modes", "7-power-law", "9-reentry"])
def test_overlaps_are_the_stores(made, name):
    ds, ax = made[0].get(name[2:], made[0]["paper"]), made[1][name].axes[-1]
    thetas = [6] if name == "9-reentry" else ds.theta.values
    for theta, bars in zip(thetas, ax.containers, strict=True):
        assert_means(bars, ds.overlaps.sel(theta=theta, index=0))


def test_the_diagrams_are_the_theorys(made):
    lines = made[1]["3-thresholds"].axes[0].lines
    for value, line in zip((0.03, 0.1, 0.3, 0.6, 1), lines, strict=True):
        assert plain(line.get_label()) == f"lambda_- = {value}"
        t, theta = line.get_data()
        assert_allclose(theta, Model(Spectrum.two_block(0.5, value)).theta_c(t))
    ax = made[1]["4-phases"].axes[0]
    ((values, onset),), ((_, final),) = curves(ax), curves(ax, "--")
    assert np.interp(0.1, values, final) == pytest.approx(Model().theta_c(np.inf))
    assert np.interp(ax.texts[0].xy[0], values, 1 - onset / final) == pytest.approx(0.05, rel=1e-3)
    ((t, theta),) = curves(made[1]["8-time-diagram"].axes[0])
    assert_allclose(theta, Model().theta_c(t))


def test_a_second_run_computes_nothing_and_other_options_work(one_figure, tmp_path, computed):
    picture, notes = tmp_path / "figures/draws.png", tmp_path / "figures/notes.txt"
    command(SMALL)
    first, count = picture.read_bytes(), len(computed)
    assert first.startswith(b"\x89PNG")
    assert picture.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    notes.write_text("mine")
    for other in ("--seed 2", "--realizations 2", "--n 20"):
        command(f"~/figures {SMALL} {other}")
        assert picture.read_bytes() != first
    assert len(computed) > count > 0
    computed.clear()
    command(SMALL)
    assert (computed, picture.read_bytes(), notes.read_text()) == ([], first, "mine")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (".", "draws.pdf is not a figure of mcflow's"),
        ("draws.pdf/below", "draws.pdf is a file"),
        ("--n 100,200", "n is 100,200"),
        ("--n 1", "n is 1"),
        ("--realizations 0", "realizations is 0"),
        ("--seed -1", "seed is -1"),
        ("--workers 0", "workers is 0"),
    ],
)
def test_bad_input_writes_nothing(one_figure, tmp_path, line, named):
    (mine := tmp_path / "draws.pdf").write_text("mine")
    with pytest.raises(InputError, match=named):
        command(line)
    assert (list(tmp_path.iterdir()), mine.read_text()) == ([mine], "mine")
