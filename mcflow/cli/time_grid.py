"""What `stopping` and `trajectories` print about the grid of times."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mcflow.reports.cells import time_cell


def median_bracket(rows: Any, name: str) -> str:
    """Returns the stored times on either side of the median of the time `name`, as "1 to 100"."""
    from theory.analysis.stopping import median_time

    ends = [median_time(rows[f"{name}_{side}"].to_numpy()) for side in ("low", "high")]
    return "-" if np.isnan(ends).any() else " to ".join(str(time_cell(t)) for t in ends)


def grid_end_remarks(rows: Any, subject: str) -> Iterator[str]:
    """Yields a sentence for each end of the grid at which a realization's best time lies."""
    for end, beyond in (("first", "earlier"), ("last", "later")):
        if count := int(rows[f"at_{end}_time"].sum()):
            yield (
                f"{subject} is at the grid's {end} time in {count} of {len(rows)}, "
                f"and may lie {beyond}."
            )
