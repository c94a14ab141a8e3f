"""What `mcflow scaling` gives by default: the answer on one screen, or one table for a paper."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from mcflow.cli.scaling_rows import FAR, Estimate, by_place, estimates_in, telling
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Name, Number
from mcflow.reports.report import Record
from mcflow.selection import Selection
from theory.results.study import SWEEPABLE
from theory.setup.parameters import OWN_SCALARS

_WIDTH, _SCREEN, _FEWEST_ROWS, _MOST_LEFT_OUT = 100, 23, 7, 2
_PAGE = 32  # the most lines in a paper's table, leaving room for its caption

_CROSSOVER = (
    "In a crossover no asymptotic law applies: an exponent is a local slope, and the limit may "
    "miss by more than its error."
)
_NO_TRANSITION = (
    "A threshold takes a grid like --w lin:-2:2:5, and an end takes times on both sides."
)
_EXPONENTS = (
    "A quantity with the exponent $a$ falls as $N^{-a}$. The shift is the mean's distance from its "
    "limit, and the fluctuation is the standard deviation."
)
_ERRORS = "Brackets give the error in the last digits, statistical and systematic together."
# Maps the ending of an estimate's name to the title of its section in a paper's table.
_SECTIONS = {"t_c": "Ends of windows", "theta_c": "Thresholds", "exponent": "Exponents"}
_SECTIONS |= {"limit": "Limits"}


class Summary:
    """Builds short reports of the fits from `theory.scaling`, leaving out those that are NaN."""

    def __init__(self, table: list[Record], selection: Selection, attrs: Mapping[str, Any]) -> None:
        self._fits = [each for each in estimates_in(table, selection) if each.is_resolved]
        self._selection, self._attrs, self._setup = selection, attrs, selection.model.setup
        self._grid = selection.study.grid_name
        values = {name: {row[name] for row in table} for name in SWEEPABLE if name in table[0]}
        self._swept = [name for name, own in values.items() if len(own) > 1]
        self._shared = {name: table[0][name] for name in values if name not in self._swept}
        self._model = selection.model_at({name: table[0][name] for name in values})

    def opening(self) -> str:
        """Returns the opening text: counts of fits, agreement with theory, and the parameters."""
        names = [each.name for each in self._fits]
        ends, thresholds = names.count("t_c"), names.count("theta_c")
        exponents = sum(name.endswith("exponent") for name in names)
        found = [
            _counted(ends, "end of a window", "ends of windows"),
            _counted(thresholds, "threshold", "thresholds"),
            _counted(exponents, "exponent", "exponents"),
        ]
        limits = _counted(names.count("limit"), "limit", "limits")
        sentences = [f"The sizes resolve {', '.join(found)} and {limits}.", *self._verdict()]
        return "\n".join([*_wrapped(sentences), "", *_wrapped(self._parameters())])

    def _verdict(self) -> Iterator[str]:
        distances = [each.distance for each in self._fits if not math.isnan(each.distance)]
        if not distances:
            return
        near, far = sum(d <= 2 for d in distances), sum(d > FAR for d in distances)
        beyond = f"Beyond {FAR}, marked with !: {far}." if far else f"None is beyond {FAR}."
        share = f"{near} of the {len(distances)} that have one"
        yield f"Within 2 errors of the theory: {share}. {beyond}"

    def on_one_screen(self) -> Report:
        opening = self.opening()
        around = len(opening.splitlines()) + 3  # the header, the footer and a gap

        def has_room(shown: list[Estimate]) -> bool:
            remarks = _wrapped(self._remarks(shown))
            return len(shown) <= max(_SCREEN - around - len(remarks), _FEWEST_ROWS)

        shown = telling(self._fits, has_room)
        keys = [*self._swept, self._grid, "time"]
        rows = [[each.label, *self._cells(each, keys, marked=True)] for each in shown]
        table = Table(self._header(keys, "found"), rows, footer=[self._share(shown)])
        return Report((), [opening, table, *_wrapped(self._remarks(shown))])

    def for_a_paper(self) -> Report:
        def has_room(shown: list[Estimate]) -> bool:
            return len(shown) + sum(1 for _ in self._sections(shown)) <= _PAGE

        shown, keys = telling(self._fits, has_room), [self._grid, "time"]
        tables = []
        for title, own in self._sections(shown):
            rows = [[self._name(each), *self._cells(each, keys, marked=False)] for each in own]
            tables.append(Table(self._header(keys, "fit"), rows, title))
        remarks = [self._share(shown), *self._attrs["left_out"]]
        return Report((), [*tables, *remarks], caption=self._caption(shown))

    def _sections(self, shown: list[Estimate]) -> Iterator[tuple[str, list[Estimate]]]:
        for place, fits in by_place(shown, self._swept):
            where = f" at {self._selection.labels.describe(place)}" if place else ""
            for ending, title in _SECTIONS.items():
                if own := [each for each in fits if each.name.endswith(ending)]:
                    yield title + where, own

    def _name(self, fit: Estimate) -> Cell:
        """Returns the fit's row label in a paper's table. It does not repeat the section title."""
        if fit.name == "limit":
            return Name(f"top {self._setup.observed.noun}")
        return Name(fit.label) if fit.is_transition else fit.label.removesuffix(" exponent")

    def _header(self, keys: Sequence[str], found: str) -> list[str]:
        axes = [self._selection.labels.time_noun if key == "time" else key for key in keys]
        theory = "reference" if self._setup.caveat else "theory"
        return ["estimate", *axes, found, theory, "chi2/dof", "sizes"]

    def _cells(self, fit: Estimate, keys: Sequence[str], *, marked: bool) -> list[Cell]:
        stored = self._selection.labels.stored
        # Round each coordinate to its label, which has enough digits to identify the stored value.
        place: list[Cell] = [
            Number(float(stored[key].label(fit.place[key])), 15) if key in fit.place else ""
            for key in keys
        ]
        quality = Number(fit.part("chi2"), 2), Number(fit.part("sizes"))
        return [*place, fit.found(marked=marked), fit.predicted(6), *quality]

    def _parameters(self) -> list[str]:
        options = self._model.options()
        changed = {
            name: options[name]
            for name, row in OWN_SCALARS.items()
            if options[name] != row.default and name not in self._swept
        }
        return [self._selection.labels.describe(self._shared | changed), f"n = {self._draws()}"]

    def _draws(self) -> str:
        sizes = ", ".join(map(str, self._attrs["sizes"]))
        counts = " to ".join(map(str, dict.fromkeys(self._attrs["realizations"])))
        return f"{sizes}, with {counts} realizations each"

    def _share(self, shown: list[Estimate]) -> str:
        count = f"This is {len(shown)} of {len(self._fits)} fits."
        return f"{count} --all prints every one, with the parts of its error."

    def _remarks(self, shown: list[Estimate]) -> Iterator[str]:
        if any(each.is_crossover for each in shown):
            yield _CROSSOVER
        if not any(each.is_transition for each in self._fits):
            yield _NO_TRANSITION
        left_out = self._attrs["left_out"]
        yield from left_out[:_MOST_LEFT_OUT]
        if (more := len(left_out) - _MOST_LEFT_OUT) > 0:
            yield f"--all has {_counted(more, 'more remark', 'more remarks')} on what is left out."
        if self._setup.caveat:
            yield self._setup.caveat

    def _caption(self, shown: list[Estimate]) -> str:
        from theory.plots.captions import model_text

        observed = self._setup.observed
        matrix = r"$A + A^\top$" if observed.is_signed else "$A$"
        model = model_text(self._model, varied=self._swept, also=["noise"])
        sentences = [
            f"Finite-size scaling of the top {observed.noun} of {matrix}, from $N$ = "
            f"{self._draws()}.",
            f"Model: {model}.",
        ]
        if any(each.name == "t_c" for each in shown):
            sentences.append("The outlier leaves the bulk at $t_1$ and returns at $t_2$.")
        if any(each.name.endswith("exponent") for each in shown):
            sentences.append(_EXPONENTS)
        if any(each.is_crossover for each in shown):
            sentences.append(_CROSSOVER)
        return " ".join(filter(None, [*sentences, _ERRORS, self._setup.caveat]))


def _counted(count: int, one: str, several: str) -> str:
    return f"{count or 'no'} {several if count > 1 else one}"


def _wrapped(sentences: Iterable[str]) -> list[str]:
    lines = (textwrap.wrap(each, _WIDTH, subsequent_indent="  ") for each in sentences)
    return [line for own in lines for line in own]
