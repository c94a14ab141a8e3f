import pytest
from matplotlib.figure import Figure


@pytest.fixture
def pictures(monkeypatch):
    """Each figure that is saved from here on, by its file's name."""
    saved = {}

    def save(figure, path, **_):
        saved[path.name] = figure
        path.touch()

    monkeypatch.setattr(Figure, "savefig", save)
    return saved
