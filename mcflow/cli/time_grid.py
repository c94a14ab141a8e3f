"""What `stopping` and `trajectories` print about the grid of times."""

import math
from collections.abc import Iterator, Mapping

from mcflow.reports.cells import time_cell


def bracket_text(low: float, high: float) -> str:
    """Returns a range of times as text like "1 to 100", or "-" if either end is NaN."""
    return "-" if math.isnan(low + high) else f"{time_cell(low)} to {time_cell(high)}"


def grid_end_remarks(counts: Mapping[str, int], total: int, subject: str) -> Iterator[str]:
    """Yields a warning for each end of the time grid where `subject` lies in some realization."""
    for end, beyond in (("first", "earlier"), ("last", "later")):
        if count := counts[f"at_{end}_time"]:
            yield (
                f"{subject} is at the grid's {end} time in {count} of {total}, "
                f"and may lie {beyond}."
            )
