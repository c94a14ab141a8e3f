"""Reading the data back from Matplotlib's axes."""

import numpy as np
from numpy.testing import assert_allclose


def curves(ax, style="-"):
    """The (x, y) of each line in this style, without the vertical marks."""
    lines = [line for line in ax.lines if line.get_linestyle() == style]
    return [line.get_xydata().T for line in lines if line.get_transform() is ax.transData]


def labelled(ax, label):
    return dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))[label]


def points(container):
    """The x, y and half-length of error bars."""
    line, _, (bars,) = container
    halves = [np.ptp(bar[:, 1]) / 2 if bar.size else np.nan for bar in bars.get_segments()]
    return *line.get_xydata().T, np.array(halves)


def marks(ax):
    return [line.get_xdata()[0] for line in ax.lines if line.get_linestyle() == ":"]


def plain(text):
    return text.replace("\N{NO-BREAK SPACE}", " ").replace("$", "").replace("\\", "")


def assert_means(container, values, less=0):
    """`values` is over (realization, time)."""
    _, mean, error = points(container)
    values = np.asarray(values)
    assert_allclose(mean, values.mean(axis=0) - less, atol=1e-12)
    assert_allclose(error, values.std(axis=0, ddof=1) / len(values) ** 0.5, atol=1e-12)


def assert_legends_clear(figure):
    """Each lies within the figure, and over no axes."""
    figure.draw_without_rendering()
    owners = [figure, *figure.subfigs]
    legends = [each for owner in owners for each in owner.legends]
    legends += [ax.get_legend() for ax in figure.axes if ax.get_legend()]
    assert legends
    for box in (legend.get_window_extent() for legend in legends):
        assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners())
        assert not any(box.overlaps(ax.bbox) for ax in figure.axes)
