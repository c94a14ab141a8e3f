"""`spectra` against LAPACK and `simulate`, in every form that it takes, and its refusals."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mcflow
import theory
from mcflow.solvers import choice
from mcflow.solvers.dense import Dense
from mcflow.solvers.lanczos import Lanczos
from theory import InputError, Model, Spectrum, plots
from theory.errors import MeasureError


def normals(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def hard_matrices(n):
    """Returns pairs of a matrix and a teacher, by name."""
    a, v, q = normals(n, n), normals(n, seed=1), np.linalg.qr(normals(n, n, seed=2)).Q
    ramp, first, last = np.arange(n, 0.0, -1), np.eye(n)[0], np.eye(n)[-1]
    spiked = np.append(3 * n, ramp[1:])
    return {
        "random": (a, v),
        "diagonal": (np.diag(ramp), v),
        "diagonal, teacher on top": (np.diag(ramp), first),
        "diagonal, teacher at the bottom": (np.diag(ramp), last),
        "identity": (np.eye(n), v),
        "zero": (0 * a, v),
        "negative definite": (-a @ a.T - np.eye(n), v),
        "pairs": (q * (ramp // 2) @ q.T, v),
        "two values": (q * (1 + (ramp > n - 3)) @ q.T, v),
        "rank one": (np.outer(v, v), v),
        "rank one, negative": (-np.outer(v, v), first),
        "rank one, skew": (np.outer(a[0], v), v),
        "antisymmetric": (a - a.T, v),
        "nilpotent": (np.eye(n, k=1), first),
        "graded": (q * 10 ** (-12 * ramp / n) @ q.T, v),
        "tiny": (1e-200 * a, 1e-200 * v),
        "huge": (1e200 * a, 1e200 * v),
        "teacher on top": (q * spiked @ q.T, q[:, 0]),
        "teacher is another eigenvector": (q * spiked @ q.T, q[:, n // 2]),
        "teacher orthogonal to the top": (q * spiked @ q.T, q[:, min(n - 1, 1) :].sum(axis=1)),
    }


def vectors(snapshot):
    return snapshot.eigenvectors.ravel()


def assert_like_lapack(a, teacher, observable, keep, tolerance):
    ds = mcflow.spectra(a, teacher=teacher, observable=observable, keep=keep, measure=vectors)
    found, overlaps = ds.eigenvalues.values[0, 0, 0], ds.overlaps.values[0, 0, 0]
    x, unit = ds.vectors.values.reshape(len(a), keep), np.abs(a).max() or 1
    a, found = a / unit, found / unit
    v = teacher / np.abs(teacher).max()
    v = v / np.linalg.norm(v, axis=0)
    if observable == "symmetric":
        values, exact = (own[..., ::-1] for own in np.linalg.eigh(a + a.T))
        norm = np.linalg.norm(a, 2) or 1
        residuals = ((a + a.T) @ x - x * found) / norm
    else:
        exact, values, _ = np.linalg.svd(a, full_matrices=False)
        norm = values[0] or 1
        residuals = (a @ (a.T @ x) - x * found**2) / norm**2
    # Singular values come from their squares, and are promised to 1e-6 of themselves.
    relative = 1e-6 * (observable == "singular")
    np.testing.assert_allclose(found, values[:keep], rtol=relative, atol=tolerance * norm)
    np.testing.assert_allclose(x.T @ x, np.eye(keep), atol=1e-6)
    assert np.abs(residuals).max() < 1e-6
    # Within a cluster of values only the overlaps' sum is defined, and a part of it is a bound.
    ends = np.flatnonzero(np.append(-np.diff(values) > 1e-4 * norm, True))
    sums, wanted = np.cumsum(overlaps, axis=0), np.cumsum((exact.T @ v) ** 2, axis=0)
    np.testing.assert_allclose(sums[ends[ends < keep]], wanted[ends[ends < keep]], atol=1e-6)
    assert overlaps.min() >= 0
    assert (sums[-1] <= wanted[ends[ends >= keep - 1][0]] + 1e-6).all()


SIZES = [(1, 1), (2, 2), (3, 1), (3, 3), (17, 17), (40, 1), (40, 40), (70, 3), (121, 1), (121, 3)]


@pytest.mark.parametrize("observable", ["symmetric", "singular"])
@pytest.mark.parametrize(("n", "keep"), SIZES)
def test_hard_matrices(n, keep, observable, monkeypatch):
    monkeypatch.setattr(Dense if n > 120 else Lanczos, "workspace", None)
    if n > 120:  # several values go to Lanczos only at sizes where LAPACK would slow the test
        monkeypatch.setattr(choice, "is_dense", lambda *_: False)
    failures = []
    for name, (a, v) in hard_matrices(n).items():
        try:
            assert_like_lapack(a, v, observable, keep, 1e-8 if n > 120 else 1e-12)
        except Exception as error:
            failures.append(f"{name}: {error!r}"[:500])
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("observable", ["symmetric", "singular"])
def test_a_few_values_of_a_large_matrix(observable, monkeypatch):
    monkeypatch.setattr(Dense, "workspace", None)
    assert_like_lapack(normals(600, 600), normals(600, 2, seed=1), observable, 2, 1e-8)


@pytest.mark.parametrize("shape", [(1, 5), (5, 1), (20, 33), (33, 20), (130, 170), (170, 130)])
@pytest.mark.parametrize("directions", [(), (3,), (16,)])
def test_rectangles(shape, directions):
    a, teacher = normals(*shape), normals(shape[0], *directions, seed=1)
    for keep in (1, min(shape)):
        assert_like_lapack(a, teacher, "singular", keep, 1e-8)


@pytest.mark.parametrize("n", [9, 130])
def test_a_tall_matrix_whose_columns_miss_the_teacher(n):
    a = np.vstack([normals(n, n), np.zeros((2, n))])
    assert_like_lapack(1e200 * a, np.eye(n + 2)[-1], "singular", 1, 1e-8)


class OnlyAnArray:
    def __init__(self, array):
        self._array = array

    def __array__(self, dtype=None, copy=None):
        return self._array


def test_every_form_gives_the_same_bits(tmp_path):
    stack, v, times = np.rint(9 * normals(2, 3, 7, 7)), normals(7), [5, 1, np.inf]
    wanted = mcflow.spectra(stack, times=times, teacher=v)
    assert wanted.overlaps.dims == ("realization", "theta", "time", "index")
    np.save(tmp_path / "a.npy", stack.astype("f4"))
    for form in (
        *(stack.astype(kind) for kind in ("f2", "f4", ">f8", "i1", object)),
        np.asfortranarray(stack),
        np.load(tmp_path / "a.npy", mmap_mode="r"),
        stack.tolist(),
        OnlyAnArray(stack),
        xr.DataArray(stack),
        [[pd.DataFrame(a).convert_dtypes() for a in run] for run in stack],
    ):
        xr.testing.assert_identical(mcflow.spectra(form, times=times, teacher=pd.Series(v)), wanted)
    dicts = [dict(zip(times, run, strict=True)) for run in stack]
    dicts[1] = dict(reversed(dicts[1].items()))
    xr.testing.assert_identical(mcflow.spectra(dicts, teacher=v), wanted)
    np.savez(tmp_path / "a.npz", **{str(t): a for t, a in dicts[0].items()})
    with np.load(tmp_path / "a.npz") as file:
        xr.testing.assert_identical(mcflow.spectra(file, teacher=v), wanted.isel(realization=[0]))
    assert "overlaps" not in mcflow.spectra(stack[0, 0])


class Tensor:
    """Behaves as PyTorch's, which NumPy cannot read with a gradient, as bfloat16 or on a GPU."""

    def __init__(self, array, dtype="torch.float32", requires_grad=False, device="cpu"):
        self._array, self.shape = array, array.shape
        self.dtype, self.requires_grad, self.device = dtype, requires_grad, device

    def __getitem__(self, index):
        return Tensor(self._array[index], self.dtype, self.requires_grad, self.device)

    def detach(self):
        return Tensor(self._array, self.dtype, False, self.device)

    def float(self):
        return Tensor(self._array.astype("f4"), "torch.float32", self.requires_grad, self.device)

    def __array__(self, dtype=None):
        if self.device != "cpu":
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu()")
        if self.requires_grad:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")
        if self.dtype == "torch.bfloat16":
            raise TypeError("Got unsupported ScalarType BFloat16")
        return self._array


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("dtype", ["torch.bfloat16", "torch.float64"])
def test_tensors_give_the_bits_of_their_arrays(dtype, requires_grad):
    stack, v = normals(3, 5, 4), normals(4)
    if dtype == "torch.bfloat16":
        stack, v = np.rint(9 * stack), np.rint(9 * v)
    wanted, teacher = mcflow.spectra(stack, teacher=v), Tensor(v, dtype, requires_grad)
    whole = Tensor(stack, dtype, requires_grad)
    for form in (whole, {t: whole[t] for t in range(3)}):
        xr.testing.assert_identical(mcflow.spectra(form, teacher=teacher), wanted)


def test_checkpoints_come_out_in_rising_time(tmp_path):
    times = [1, 10, np.inf, 3, 0]
    stack = np.array([min(t, 99) * np.eye(2) for t in times])
    by_name = dict(zip(map(str, times), stack, strict=True))
    np.savez(tmp_path / "a.npz", **by_name)
    with np.load(tmp_path / "a.npz") as file:
        found = [mcflow.spectra(form) for form in (by_name, [by_name], file)]
    found += [mcflow.spectra(w, times=times) for w in (stack, stack[None], [*stack], iter(stack))]
    for ds in found:
        assert ds.time.values.tolist() == [0, 1, 3, 10, np.inf]
        np.testing.assert_allclose(ds.eigenvalues[0, 0, :, 0], [0, 2, 6, 20, 198], atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, xr.DataArray, OnlyAnArray])
def test_a_convolution_kernel_is_refused_and_the_advice_works(form):
    kernel = normals(4, 2, 3, 3)
    with pytest.raises(InputError, match=r"give times.*kernel.reshape\(len\(kernel\), -1\)"):
        mcflow.spectra(form(kernel))
    matrix = kernel.reshape(len(kernel), -1)
    found = mcflow.spectra(matrix).eigenvalues.squeeze()
    np.testing.assert_allclose(found, np.linalg.svd(matrix, compute_uv=False))


@pytest.mark.parametrize("directions", [(), (2,)])
def test_each_realization_has_its_teacher(directions):
    stack, teachers = normals(3, 2, 6, 6), normals(3, 6, *directions)
    each = [mcflow.spectra(a, teacher=v).overlaps[0] for a, v in zip(stack, teachers, strict=True)]
    found = mcflow.spectra(stack, times=[0, 1], teacher=teachers)
    np.testing.assert_array_equal(found.overlaps, each)


@pytest.mark.parametrize(("n", "keep"), [(30, 30), (125, 1)])
def test_bits_depend_neither_on_workers_nor_batches_nor_measures(n, keep, monkeypatch):
    stack, job = normals(2, 19, n, n), {"teacher": normals(2, n), "keep": keep}
    job["times"] = range(19)
    before, wanted = stack.copy(), mcflow.spectra(stack, **job, workers=1)
    monkeypatch.setattr("mcflow.batching.BATCH_BYTES", 4 * n * n)
    cut = mcflow.spectra(stack, **job, workers=2, measure=vectors)
    xr.testing.assert_identical(cut.drop_dims("vectors_index"), wanted)
    np.testing.assert_array_equal(stack, before)


def test_memory_does_not_grow_with_the_stack():
    stack = np.broadcast_to(normals(130, 130).astype("f2"), (1000, 130, 130))
    mcflow.spectra(stack[0], keep=1)
    tracemalloc.start()
    mcflow.spectra(stack, keep=1, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * stack.size / 3


TIMES = [0.3, 3, 10, 100, 1000]


def replayed(model, n, **job):
    """Returns a simulation, and its weights and teachers."""
    ds = mcflow.simulate(model, n=n, theta=6, times=TIMES, realizations=3, seed=1, **job)
    pairs = [[mcflow.replay(ds, realization=r, theta=6, time=t) for t in TIMES] for r in range(3)]
    return ds, np.array([[a for a, _ in run] for run in pairs]), [run[0][1] for run in pairs]


@pytest.fixture(scope="module")
def run():
    return replayed(Model(), 60, measure="blind")


def test_a_simulations_weights_give_its_results(run):
    ds, weights, teachers = run
    job = {"model": Model(), "theta": 6, "basis": "modes", "measure": "blind"}
    given = mcflow.spectra(weights, times=TIMES, teacher=teachers, **job)
    xr.testing.assert_allclose(given, ds.drop_vars("seed_1"), atol=1e-9)
    for analysis in (theory.compare, theory.stopping, theory.trajectories):
        xr.testing.assert_allclose(analysis(given), analysis(ds), atol=1e-9)
    assert plots.plot_overlap(given).lines
    assert theory.compare(given.assign_coords(theta=[3])).flagged.any()
    halves = [mcflow.spectra(w, times=TIMES, teacher=teachers[0], **job) for w in weights]
    joined = theory.compare(xr.concat(halves, "realization"))
    xr.testing.assert_allclose(joined, theory.compare(given))
    with pytest.raises(InputError, match="given to spectra"):
        mcflow.replay(given, realization=0, theta=6, time=10)


@pytest.mark.parametrize("model", [Model(strengths=[1, 2]), Model(observable="singular")])
def test_other_models_compare_alike(model):
    ds, weights, teachers = replayed(model, 30)
    given = mcflow.spectra(weights, times=TIMES, teacher=teachers, model=model, theta=6)
    xr.testing.assert_allclose(theory.compare(given), theory.compare(ds), atol=1e-6)


def test_weights_with_no_model_cannot_be_replayed():
    with pytest.raises(InputError, match="given to spectra"):
        mcflow.replay(mcflow.spectra(np.eye(3)), realization=0, theta=6, time=0)


def test_blind_gives_nothing_for_weights_that_do_not_fit(run):
    weights = run[1].copy()
    weights[1, 2] *= 2
    with pytest.warns(UserWarning, match="1 of the matrices.*realization 1 at time 10"):
        ds = mcflow.spectra(weights, times=TIMES, model=Model(), basis="modes", measure="blind")
    for name in ("estimated_overlap", "estimated_theta"):
        wanted = run[0][name].values.copy()
        wanted[1, 0, 2] = np.nan
        np.testing.assert_allclose(ds[name], wanted, atol=1e-9)


def test_blind_in_the_features_basis():
    model = Model(Spectrum.from_data(normals(90, 40) * np.linspace(1, 0.2, 40)))
    ds, weights, teachers = replayed(model, 40, measure="blind")
    turned = [model.to_features(a, teachers[0])[0] for a in weights[0]]
    given = mcflow.spectra(turned, times=TIMES, model=model, basis="features", measure="blind")
    assert given.estimated_overlap.max() > 0.5
    np.testing.assert_allclose(given.estimated_overlap, ds.estimated_overlap[:1], atol=1e-9)


def test_a_snapshot_shows_what_was_given():
    def shown(snapshot):
        return [*snapshot.weights.ravel(), *snapshot.teacher, snapshot.time, snapshot.rng.random()]

    a = normals(3, 2)
    first, second = mcflow.spectra({7: a, 8: a}, teacher=[0, 5, 0], measure=shown).shown[0, 0]
    assert first[:-1].values.tolist() == [*a.ravel(), 0, 1, 0, 7]
    assert first[-1] != second[-1]


@pytest.mark.parametrize("attribute", ["teacher", "singular_values"])
def test_a_snapshot_invents_nothing(attribute):
    def peek(snapshot):
        return getattr(snapshot, attribute)

    with pytest.raises(MeasureError, match=r"no teacher|are unknown"):
        mcflow.spectra(np.eye(3), measure=peek)


EYE, MODELLED = np.eye(4), {"model": Model(), "times": 1}
STATE = {"0.bias": Tensor(EYE[0]), "0.weight": Tensor(EYE)}


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        ({1: EYE, 2: EYE * np.nan}, {}, "realization 0 at time 2 holds NaN or inf"),
        ([[np.inf], [1]], {}, "NaN or inf"),
        (EYE * 1j, {}, "real numbers"),
        ([EYE, EYE * 1j], {}, "real numbers"),
        ([["a"]], {}, "real numbers"),
        (np.ma.masked_equal(EYE, 0), {}, "masked"),
        ([EYE, np.eye(3)], {}, r"shape \(3, 3\), but the first has \(4, 4\)"),
        ([[1, 2], [3]], {}, "cannot be read"),
        ([[EYE, EYE], [EYE]], {}, "differ in their times"),
        ([{1: EYE}, {2: EYE}], {}, "differ in their times"),
        ([[EYE], EYE], {}, "each realization must be"),
        ([], {}, "empty"),
        (np.zeros((0, 4, 4)), {}, "empty"),
        (np.zeros((0, 0)), {}, "must be a matrix"),
        ([1, 2], {}, "must be a matrix"),
        ("weights.npy", {}, "must be a matrix"),
        ({"layer": EYE}, {}, "not a number"),
        (STATE, {}, r"state dict, pick a layer: {step: state\['0.weight'\]"),
        ({1: STATE, 2: STATE}, {}, "pick a layer"),
        ([STATE, STATE], {}, "pick a layer"),
        (Tensor(EYE, device="cuda"), {}, r"Use Tensor.cpu\(\)"),
        ({1: EYE}, {"times": 1}, "given twice"),
        ([EYE, EYE], {"times": [1, 2, 3]}, "2 matrices over time, but 3 times"),
        ([EYE, EYE], {"times": [1, 1]}, "twice"),
        (EYE, {"teacher": [1, 2, 3]}, "have 4 rows"),
        (EYE, {"teacher": np.zeros(4)}, "all zeros"),
        (EYE, {"teacher": np.full(4, np.nan)}, "NaN or inf"),
        (EYE, {"teacher": np.ones((4, 17))}, "17 directions"),
        ([[EYE]] * 4, {"teacher": EYE}, "may be columns"),
        (EYE, {"keep": 5}, "only 4 values"),
        (EYE[:2], {"keep": 3}, "only 2 values"),
        (EYE[:2], {"observable": "symmetric"}, "needs square"),
        (EYE, {"theta": [1, 2]}, "one number"),
        (EYE, {"workers": 0}, "workers"),
        (EYE, {"basis": "modes"}, "needs a model"),
        (EYE, {"measure": "losses"}, "samples that were drawn"),
        (EYE, {"measure": "blind"}, "needs a model"),
        (EYE, {"model": Model()}, "needs the weights' times"),
        (EYE[:2], MODELLED, "are square"),
        (EYE, MODELLED | {"teacher": EYE}, "4 directions"),
        (EYE, MODELLED | {"measure": "blind"}, "a basis"),
        (EYE, MODELLED | {"basis": "features"}, "no features"),
        (EYE, {"model": Model(step_size=0.1), "times": 1.5}, "count steps"),
        (
            EYE,
            {"model": Model(Spectrum.gaussian()), "times": 1, "basis": "modes", "measure": "blind"},
            "are unknown",
        ),
    ],
)
def test_refusals(weights, options, message):
    with pytest.raises(InputError, match=message) as refusal:
        mcflow.spectra(weights, **options)
    assert "\n" not in str(refusal.value)
