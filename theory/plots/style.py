"""What all plots share: colours, sizes, and a time axis with room for 0 and ∞."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from theory.errors import Floats
from theory.setup.optimizer import Optimizer

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = "os^Dv<"
BULK_COLOUR = "#D9D9D9"

# These settings for `matplotlib.rc_context` are readable at a journal's column width of 3.4 inches.
STYLE: dict[Any, Any] = {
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


def legend_above(ax: Axes, columns: int, **options: Any) -> None:
    """Puts the legend above the axes, where it hides nothing."""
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

    def label(self, ax: Axes) -> None:
        ax.set(xscale="log", xlabel=f"{self._optimizer.time_noun} $t$")
        if self.ends().size:
            ticks = [t for t in ax.get_xticks() if self._low <= t <= self._high]
            ticks += self.ends().tolist()
            ax.set_xticks(self.place(ticks), [time_label(t) for t in ticks])
            ax.minorticks_off()
