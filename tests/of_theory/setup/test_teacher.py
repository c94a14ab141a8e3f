import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import InputError, Model, Spectrum
from theory.setup.teacher import Randomness

N = 12
RNG = np.random.default_rng(0)
DATA = Spectrum.from_data(RNG.normal(size=(9, N)))
VECTORS = np.linalg.qr(RNG.normal(size=(N, 2))).Q
TWO = {"strengths": [1, 0.5]}

# Each model, with what its teacher asks the simulation for.
MODELS = {
    "even": (Model(), set()),
    "masses": (Model(teacher=[0.2, 0.8]), set()),
    "vector": (Model(DATA, teacher=VECTORS[:, 0]), set()),
    "vectors": (Model(DATA, teacher=VECTORS, **TWO), set()),
    "random": (Model(teacher="random"), {"normals"}),
    "gaussian": (Model(Spectrum.gaussian()), {"normals"}),
    "two even": (Model(Spectrum.power_law(1), gamma=0.5, **TWO), {"frames"}),
    "two in data": (Model(DATA, **TWO), {"frames"}),
    "two masses": (Model(teacher=[[1, 0], [0.3, 0.7]], **TWO), {"frames"}),
}


@pytest.mark.parametrize(("model", "needs"), MODELS.values(), ids=MODELS)
def test_directions_are_orthonormal_and_draw_only_what_they_need(model, needs):
    asked, rng = set(), np.random.default_rng(1)

    def normals():
        asked.add("normals")
        return rng.normal(size=(3, N))

    def frames(rows, columns):
        asked.add("frames")
        return np.linalg.qr(rng.normal(size=(3, rows, columns))).Q

    placement = model.setup.placement(N)
    v = model.setup.taught.directions(placement, Randomness(3, normals, frames))
    assert asked == needs
    assert v.shape == (3 if needs else 1, model.rank, N)
    assert_allclose(v @ v.mT - np.eye(model.rank), 0, atol=1e-12)
    if not model.setup.taught.scatters:
        masses = np.add.reduceat(v**2, placement.sizes.cumsum() - placement.sizes, axis=2)
        assert_allclose(masses - placement.masses, 0, atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_a_copied_or_stored_model_has_the_same_teacher(name):
    model, _ = MODELS[name]
    stored = Model.from_options(model.options())
    for copy in (replace(model), pickle.loads(pickle.dumps(model)), stored):
        assert type(copy.setup.taught) is type(model.setup.taught)
        assert_allclose(copy.setup.placement(N).masses, model.setup.placement(N).masses, atol=1e-15)


def test_a_selection_that_forgets_its_direction_is_refused():
    ds = mcflow.simulate(Model(**TWO), n=N, times=10, realizations=2, seed=1, workers=1)
    assert theory.compare(ds.sel(direction=1)).direction.values.tolist() == [1]
    with pytest.raises(InputError, match="which direction"):
        theory.compare(ds.sel(direction=1, drop=True))
