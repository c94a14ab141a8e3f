"""What all plots share: colours, sizes, line keywords, and a time axis with room for 0 and ∞."""

from typing import Any

import numpy as np
from matplotlib import cbook, rcParams, rcsetup, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from theory.errors import Floats
from theory.setup.optimizer import Optimizer

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = "os^Dv<"
BULK_COLOUR = "#D9D9D9"
_THEORY = "theory"
_WIDE = 2.2  # an axis of this many decades or more is labelled at powers of ten only

# Pass this to `matplotlib.rc_context` for figures that are legible in a 3.4-inch journal column.
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 2.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 220,
    "pdf.fonttype": 42,
}


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(3.4, 2.6), layout="constrained")[1]


def colour(k: int) -> Any:
    """Returns the k-th colour of Matplotlib's current cycle."""
    colours = rcParams["axes.prop_cycle"].by_key().get("color", ["black"])
    return colours[k % len(colours)]


class Look:
    """The styles of `count` series in one plot. Each has simulated points and theory curves.

    Each series takes the axes' next colour. Of the user's `keywords`, those for markers go to the
    points, those for lines to the curves, and the rest to both.
    """

    def __init__(self, ax: Axes, count: int, keywords: dict[str, Any]) -> None:
        self._given = cbook.normalize_kwargs(keywords, Line2D)
        self._label = self._given.pop("label", "")
        self.colours = [self._given.get("color") or _next_colour(ax) for _ in range(count)]

    def _named(self, label: str) -> str:
        if self._label and label:
            return f"{self._label}, {label}" if len(self.colours) > 1 else self._label
        return label

    def line(self, k: int, label: str, **usual: Any) -> dict[str, Any]:
        """Returns the keywords for series k as a plain line."""
        return {"color": self.colours[k], "label": self._named(label), **usual, **self._given}

    def curve(self, k: int, label: str, kind: str, /, **fixed: Any) -> dict[str, Any]:
        """Returns the keywords for a theory curve of series k. `kind` is appended to its label."""
        own = {name: v for name, v in self.line(k, label).items() if not name.startswith("mark")}
        return own | {"label": f"{own['label']}, {kind}", "gid": _THEORY, **fixed}

    def points(self, k: int, label: str, **usual: Any) -> dict[str, Any]:
        """Returns the keywords with which `errorbar` draws the points of series k."""
        own = {"marker": MARKERS[k % len(MARKERS)], "markerfacecolor": "white"}
        own |= {"markeredgewidth": 0.7, "elinewidth": 0.7}  # type: ignore[dict-item]
        return self.line(k, label, **own | usual) | {"linestyle": "none"}


def _next_colour(ax: Axes) -> Any:
    (line,) = ax.plot([], [])
    line.remove()
    return line.get_color()


def legend_entries(*axes: Axes) -> dict[str, Any]:
    """Returns the legend's handles by label, without the theory's curves."""
    pairs = (pair for ax in axes for pair in zip(*ax.get_legend_handles_labels(), strict=True))
    return {
        label: handle
        for handle, label in pairs
        if not (isinstance(handle, Line2D) and handle.get_gid() == _THEORY)
    }


def _decades(axis: Any) -> float:
    return float(np.ptp(np.log10(axis.get_view_interval())))


class _LogTicks(ticker.LogLocator):
    def __call__(self) -> Any:
        assert self.axis
        if (decades := _decades(self.axis)) >= _WIDE:
            return super().__call__()
        few: ticker.Locator = ticker.MaxNLocator(4, steps=[1, 2, 5, 10])
        if decades > 0.9:
            few = ticker.LogLocator(subs=(1, 3) if decades > 1.3 else (1, 2, 5), numticks=9)
        return [t for t in few.tick_values(*sorted(self.axis.get_view_interval())) if t > 0]


class _LogLabels(ticker.LogFormatterSciNotation):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) if _decades(self.axis) >= _WIDE else f"{x:g}"


def tidy_ticks(*axes: Axis) -> None:
    """Gives log axes plain-number labels if they span fewer than `_WIDE` decades."""
    for axis in axes:
        if axis.get_scale() == "log":
            axis.set_major_locator(_LogTicks())
            axis.set_major_formatter(_LogLabels())
            axis.set_minor_formatter(ticker.NullFormatter())


def legend_above(ax: Axes, columns: int, **options: Any) -> None:
    options |= {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0.2}
    ax.legend(ncols=columns, columnspacing=1.2, handlelength=1.6, **options)


def time_label(t: float) -> str:
    return "∞" if np.isinf(t) else f"{t:.0f}" if 1000 <= t < 1e5 else f"{t:.3g}"


class TimeAxis:
    """A logarithmic axis of time, with t = 0 and t = ∞ set apart at its two ends."""

    def __init__(self, times: ArrayLike, optimizer: Optimizer) -> None:
        self._times, self._optimizer = np.asarray(times, float), optimizer
        inner = self._times[(self._times > 0) & np.isfinite(self._times)]
        self._low, self._high = float(min(inner, default=1)), float(max(inner, default=1))
        if self._high < 4 * self._low:
            self._low, self._high = self._low / 2, self._high * 2
        self._margin = (self._high / self._low) ** 0.12

    def curve(self) -> Floats:
        first = float(self._optimizer.valid(np.array(self._low), np.ceil))
        return self._optimizer.log_times(first, self._high, 400)

    def ends(self) -> Floats:
        return np.intersect1d(self._times, [0, np.inf])

    def place(self, times: ArrayLike) -> Floats:
        return np.clip(times, self._low / self._margin, self._high * self._margin)

    def cells(self) -> Floats:
        """Returns the edges of heat-map cells around the times, in rising order."""
        places = np.log(self.place(np.sort(self._times)))
        outer = np.ptp(places) / (2 * places.size) or 0.5
        return np.exp([places[0] - outer, *(places[1:] + places[:-1]) / 2, places[-1] + outer])

    def label(self, ax: Axes) -> None:
        ax.set(xscale="log", xlabel=f"{self._optimizer.time_noun} $t$")
        tidy_ticks(ax.xaxis)
        if self.ends().size:
            ticks = [t for t in ax.get_xticks() if self._low <= t <= self._high]
            ticks += self.ends().tolist()
            ax.set_xticks(self.place(ticks), [time_label(t) for t in ticks])
            ax.minorticks_off()
