"""The estimates of `mcflow scaling` as rows, and which rows to show when space is short.

A window is a span of time with an outlier, and t_c is either of its ends. A crossover is a pair
(θ, time) so near the threshold θ_c that no scaling law in N applies.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from mcflow.reports.cells import Cell, Number, with_error
from mcflow.reports.records import grouped
from mcflow.reports.report import Record
from mcflow.selection import Selection
from theory.results.study import SWEEPABLE

FAR = 3  # a fit is marked if it is more standard errors than this from the theory


@dataclass(frozen=True, eq=False)
class Estimate:
    name: str  # the key of the estimate's value in `record`
    label: str
    place: Record  # the parameter values, such as θ and time, that the estimate is for
    record: Record
    is_judged: bool  # whether the theory applies to this model

    def part(self, suffix: str) -> float:
        return self.record[f"{self.name}_{suffix}"]

    @property
    def is_resolved(self) -> bool:
        return not math.isnan(self.record[self.name])

    @property
    def is_transition(self) -> bool:
        return self.name in ("t_c", "theta_c")

    @property
    def is_crossover(self) -> bool:
        return not self.is_transition and math.isnan(self.part("theory"))

    @property
    def distance(self) -> float:
        """The fit's distance from the theory in standard errors, or NaN if it is not judged."""
        miss = abs(self.record[self.name] - self.part("theory"))
        return miss / self.part("error") if self.is_judged else math.nan

    def found(self, *, marked: bool = True) -> Cell:
        mark = "! " if marked and self.distance > FAR else ""
        return with_error(self.record[self.name], self.part("error"), mark)

    def predicted(self, digits: int) -> Cell:
        if self.is_crossover:
            return "crossover"
        if self.name.endswith("exponent"):
            return str(Fraction(self.part("theory")).limit_denominator(12))
        return Number(self.part("theory"), digits)


def estimates_in(table: list[Record], selection: Selection) -> list[Estimate]:
    """Returns each estimate once: window ends, thresholds, and each row's exponents and limit."""
    from theory.analysis.scaling import AT_A_POINT

    grid, setup = selection.study.grid_name, selection.model.setup
    words = {"overlap_exponent": f"{setup.observed.overlap_noun} exponent"}
    names = [name for name in AT_A_POINT if name in table[0]]
    rows: list[tuple[str, str, Record, Record]] = []
    with_end = [row for row in table if not math.isnan(row["t_c"])]
    for place, own in grouped(with_end, [*SWEEPABLE, grid]):
        ends = sorted({row["t_c"]: row for row in own}.items())
        rows += [("t_c", f"t{row['t_c_end']:.0f}", place, row) for _, row in ends]
    for place, own in grouped(table, [*SWEEPABLE, "time"]):
        rows.append(("theta_c", "theta_c", place, own[0]))
    for place, (row,) in grouped(table, [*SWEEPABLE, grid, "time"]):
        rows += [(name, words.get(name, name.replace("_", " ")), place, row) for name in names]
    return [Estimate(*row, is_judged=not setup.caveat) for row in rows]


def by_place(
    estimates: Iterable[Estimate], names: Sequence[str]
) -> list[tuple[Record, list[Estimate]]]:
    """Groups the estimates by the coordinates in `names`, as (coordinates, estimates) pairs."""
    records = ({**each.place, "estimate": each} for each in estimates)
    return [(place, [row["estimate"] for row in own]) for place, own in grouped(records, names)]


Block = list[Estimate]  # estimates with the same `place`, shown together or not at all


def telling(estimates: list[Estimate], has_room: Callable[[list[Estimate]], bool]) -> Block:
    """Returns as many of the estimates as `has_room` accepts, in their order.

    If there are too many, the estimates are grouped into blocks by `place`. Each block has a kind:
    window end, threshold, far from the theory, or the scaling law that it follows. One block of
    each kind is chosen first, then more window ends and thresholds, and then the rest, evenly
    spaced within each kind. Crossovers are left out if any block has a scaling law.
    """
    if has_room(estimates):
        return estimates
    kinds: dict[str, list[Block]] = {"t_c": [], "theta_c": [], "far": []}
    for _, block in by_place(estimates, [*SWEEPABLE, "theta", "w", "time"]):
        kinds.setdefault(_kind(block), []).append(block)
    if any(kinds[kind] for kind in kinds.keys() - {"t_c", "theta_c", "crossover"}):
        kinds.pop("crossover", None)
    counts = dict.fromkeys(kinds, 0)

    def chosen(counts: dict[str, int]) -> Block:
        blocks = (block for kind in kinds for block in _spread(kinds[kind], counts[kind]))
        return [each for block in blocks for each in block]

    def add_one(kind: str) -> bool:
        more = counts | {kind: counts[kind] + 1}
        if added := more[kind] <= len(kinds[kind]) and has_room(chosen(more)):
            counts.update(more)
        return added

    for kind in kinds:
        add_one(kind)
    for turns in (["t_c", "theta_c"], [*kinds]):
        while turns:
            turns = [kind for kind in turns if add_one(kind)]
    shown = set(chosen(counts))
    return [each for each in estimates if each in shown]


def _kind(block: Block) -> str:
    first = block[0]
    if first.is_transition:
        return first.name
    if any(each.distance > FAR for each in block):
        return "far"
    # The overlap's exponent identifies the scaling law.
    laws = (v for name, v in first.record.items() if name.endswith("overlap_exponent_theory"))
    return "crossover" if first.record["crossover"] else f"overlap falls as {next(laws)}"


def _spread(blocks: list[Block], count: int) -> list[Block]:
    """Returns `count` evenly spaced blocks."""
    return [blocks[(2 * k + 1) * len(blocks) // (2 * count)] for k in range(count)]
