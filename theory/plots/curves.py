"""Draws theory and simulation against time, with a curve for each θ or each teacher direction."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from theory.analysis.directions import follow
from theory.analysis.predicted import predictions
from theory.errors import Floats
from theory.model import Model, realized_prediction
from theory.plots.captions import SYMBOLS, grid_label, mark_reference
from theory.plots.cases import MOST_BLOCKS, shown_rows, spaced, time_axis
from theory.plots.style import MARKERS, Look, colour
from theory.results.selection import CaseResults
from theory.results.shelf import Stored
from theory.results.tally import statistics, top_statistics
from theory.results.variables import EIGENVALUES

# The arguments are (model, θ, times). The model's teacher has one direction.
Predict = Callable[[Model, Any, Floats], Floats]
OfTime = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Curves(ABC):
    """Draws a case's curves, and supplies their colours and the legend's text."""

    case: CaseResults

    plural = ""  # the suffix of "top eigenvalue" in labels: "s" if several are drawn
    legend_columns = 7

    @abstractmethod
    def draw(
        self,
        name: str,
        predict: Predict,
        ax: Axes,
        line: dict[str, Any],
        zero: OfTime = np.zeros_like,
    ) -> list[Any]:
        """Draws `name` ("top" or "overlap") in theory and simulation, minus `zero(t)`.

        Returns each curve's colour. `predict` gives the theory, and `line` the user's line style.
        """

    @abstractmethod
    def at_constant_theta(self) -> list[tuple[Model, float]]:
        """Returns the model and θ of each drawn curve along which θ is constant."""

    @abstractmethod
    def predicted_outliers(self, theta: float, t: float) -> Iterator[tuple[list[float], Any]]:
        """Yields, for each teacher direction, its predicted outlier eigenvalues and its colour."""

    @abstractmethod
    def tick_colour(self) -> Any:
        """Returns the colour that marks the simulated top values under a spectrum."""

    @abstractmethod
    def key(self) -> str:
        """Returns the text that explains the points and the curves."""


def _limit(model: Model) -> str:
    return "reference" if model.setup.caveat else "theory at $N$ = ∞"


def curves_of(case: CaseResults) -> Curves:
    if not case.has_prediction:
        return Unpredicted(case)
    return ByTheta(case) if case.rank == 1 else ByDirection(case)


class Unpredicted(Curves):
    """Draws only the simulated means, joined by lines, for a case with no theory of its outliers.

    If the teacher has several directions, the lines are the leading eigenvalues, or the top
    eigenvector's overlap with each direction.
    """

    def draw(
        self,
        name: str,
        predict: Predict,
        ax: Axes,
        line: dict[str, Any],
        zero: OfTime = np.zeros_like,
    ) -> list[Any]:
        case, axis, order = self.case, time_axis(self.case), np.argsort(self.case.times)
        series = list(self._series(name))
        look = Look(ax, len(series), line)
        for k, (label, values) in enumerate(series):
            mean, error = (part[0, order, 0] for part in statistics(values, 1))
            times, style = case.times[order], look.points(k, label)
            style["linestyle"] = look.line(k, label).get("linestyle", "-")
            ax.errorbar(axis.place(times), mean - zero(times), np.nan_to_num(error), **style)
        axis.label(ax)
        return look.colours

    def _series(self, name: str) -> Iterator[tuple[str, Stored]]:
        """Yields each line's label and values. The caller draws only `values[:, :, :, 0]`."""
        case, rows = self.case, shown_rows(self.case)
        values = case.data[EIGENVALUES.name] if name == "top" else case.overlaps
        if case.rank == 1:
            yield from ((grid_label(case, value), values[:, [row]]) for row, value in rows)
            return
        values = values[:, [rows[-1][0]]]
        if name == "top":
            count = min(case.rank, case.leading)
            yield from ((f"index {k}", values[..., k:]) for k in range(count))
        else:
            yield from ((f"direction {a}", values[..., k]) for k, a in enumerate(case.directions))

    def at_constant_theta(self) -> list[tuple[Model, float]]:
        return []

    def predicted_outliers(self, theta: float, t: float) -> Iterator[tuple[list[float], Any]]:
        return iter(())

    def tick_colour(self) -> Any:
        return colour(1)

    def key(self) -> str:
        return "Points: mean ± standard error"


def _outliers(case: CaseResults, a: int, theta: float, t: float) -> list[float]:
    if case.realized.setup.modes.fractions.size > MOST_BLOCKS:
        return [float(case.limit.direction(a).outlier(theta, t))]
    return [x for x, _ in case.realized.direction(a).outliers(theta, t)]


class ByTheta(Curves):
    """For a teacher with one direction, draws a curve for each of a few θ."""

    def draw(
        self,
        name: str,
        predict: Predict,
        ax: Axes,
        line: dict[str, Any],
        zero: OfTime = np.zeros_like,
    ) -> list[Any]:
        case = self.case
        mark_reference(case.model, ax)
        times = case.times
        axis, table, model = time_axis(case), top_statistics(case), case.realized
        curve = axis.curve()
        under_curve, under_points = zero(curve), zero(times)
        look = Look(ax, len(rows := shown_rows(case)), line)
        for k, (row, value) in enumerate(rows):
            theta: Any = value
            own, label = look.colours[k], grid_label(case, value)
            if case.grid.name == "w":
                theta = np.nan_to_num(model.theta_at_w(value, curve, case.n))
            ax.plot(
                curve,
                predict(case.limit, theta, curve) - under_curve,
                **look.curve(k, label, _limit(model)),
            )
            found = realized_prediction(case.model, theta, curve, case.n)
            expected, margin = getattr(found, name), getattr(found, f"{name}_uncertainty")
            expected = np.where(np.isnan(margin), np.nan, expected - under_curve)
            if np.isfinite(expected).any():
                ax.plot(
                    curve,
                    expected,
                    **look.curve(k, label, "theory at this $N$", linestyle="--", linewidth=0.7),
                )
            band = expected - margin, expected + margin
            ax.fill_between(curve, *band, color=own, alpha=0.25, linewidth=0)
            ends = np.isin(times, axis.ends())
            at_ends = predict(case.limit, case.theta[row, ends], times[ends]) - under_points[ends]
            ax.plot(axis.place(times[ends]), at_ends, "_", color=own, ms=10)
            ax.errorbar(
                axis.place(times), table[name][row] - under_points,
                np.nan_to_num(table[f"{name}_error"][row]),
                **look.points(k, label),
            )  # fmt: skip
        axis.label(ax)
        return look.colours

    def at_constant_theta(self) -> list[tuple[Model, float]]:
        grid, model = self.case.grid, self.case.limit
        thetas = spaced(grid, len(MARKERS)) if grid.name == "theta" else np.empty(0)
        return [(model, theta) for theta in thetas]

    def predicted_outliers(self, theta: float, t: float) -> Iterator[tuple[list[float], Any]]:
        yield _outliers(self.case, 0, theta, t), "black"

    def tick_colour(self) -> Any:
        return colour(1)

    def key(self) -> str:
        model = self.case.model
        key = "Points: simulation ± standard error. Theory: solid at $N$ = ∞"
        if not model.setup.caveat:
            return key + ", dashed at this $N$, in a band of its uncertainty"
        return key


class ByDirection(Curves):
    """Draws a curve for each teacher direction, at the largest θ.

    Each curve stays with its own direction when two outliers cross.
    """

    plural = "s"
    legend_columns = 5

    def draw(
        self,
        name: str,
        predict: Predict,
        ax: Axes,
        line: dict[str, Any],
        zero: OfTime = np.zeros_like,
    ) -> list[Any]:
        case = self.case
        mark_reference(case.model, ax)
        row, axis, times = int(case.grid.to_numpy().argmax()), time_axis(case), case.times
        case = case.at_row(row)
        theta, followed = float(case.grid[0]), follow(case, *predictions([case]))
        curve, ends, under = axis.curve(), np.isin(times, axis.ends()), zero(times)
        means = followed.statistics[name][:, 0] - under
        errors = np.nan_to_num(followed.statistics[f"{name}_error"][:, 0])
        places, under_curve = followed.place[:, 0], zero(curve)

        look = Look(ax, len(case.directions), line)
        if "color" not in line and case.model.rank > len(MARKERS):
            look.colours = [*map(self._colour, case.directions)]

        def points(k: int, shown: Any, label: str, **usual: Any) -> None:
            values = np.where(shown, means[k], np.nan)
            ax.errorbar(axis.place(times), values, errors[k], **look.points(k, label, **usual))

        # Directions with no outlier share one point: the first eigenvalue below the outliers.
        shared = (places == "edge") & (name == "top")
        for k, a in enumerate(case.directions):
            model, own, mixed = case.limit.direction(a), look.colours[k], places[k] == "mixed"
            label = f"direction {a}, $s$ = {case.model.strengths[a]:.3g}"
            ax.plot(
                curve,
                predict(model, theta, curve) - under_curve,
                **look.curve(k, label, _limit(model)),
            )
            at_ends = predict(model, theta, times[ends]) - under[ends]
            ax.plot(axis.place(times[ends]), at_ends, "_", color=own, ms=10)
            label += " (not all kept)" if (places[k] == "not kept").any() else ""
            points(k, ~mixed & ~shared[k], label)
            points(k, mixed, "", markerfacecolor=own)
        for k in np.flatnonzero(shared.any(axis=1)).tolist():
            label = "" if shared[:k].any() else "first under the outliers"
            points(k, shared[k], label, color="dimgrey", marker="x")
        ax.set_title(f"{SYMBOLS['theta']} = {theta:g}", loc="left")
        axis.label(ax)
        return look.colours

    def at_constant_theta(self) -> list[tuple[Model, float]]:
        case, theta = self.case, float(self.case.grid.max())
        return [(case.limit.direction(a), theta) for a in case.directions]

    def predicted_outliers(self, theta: float, t: float) -> Iterator[tuple[list[float], Any]]:
        for a in self.case.directions:
            yield _outliers(self.case, a, theta, t), self._colour(a)

    def _colour(self, a: int) -> Any:
        few = self.case.model.rank <= len(MARKERS)
        return colour(a) if few else colormaps["tab20"](2 * a % 20 + a // 10)

    def tick_colour(self) -> Any:
        return "dimgrey"

    def key(self) -> str:
        return self.case.setup.observed.reworded(
            "Points: simulation ± standard error, filled where eigenvectors mix and overlaps are "
            "summed. Curves: theory at $N$ = ∞"
        )
