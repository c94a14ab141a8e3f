"""Spots numbers that may not be data: a header, a row of totals, or a column such as an ID."""

import re
from collections.abc import Sequence

import numpy as np

from theory.errors import Floats

# A column with one of these names is suspect, whatever its values.
_NAMES = re.compile(r"id|year|date|time|timestamp|label|class|target|outcome|response")
# A column whose name contains one of these words is suspect only if its values are integers.
# For example, "refractive index" is a real feature.
_WORDS = re.compile(
    r"\b(ids?|idx|index|key|code|zip|year|yr|jahr|date|timestamp|labels?|class|category|cluster"
    r"|targets?|fold|unnamed)\b|^(no|nr|row|rownames|sample|subject|group|month|day)( no| number)?$"
)
_ENOUGH_ROWS = 8  # with fewer rows, a pattern in a column may be chance
_MOST_CLASSES = 30


def may_be_header(written: Sequence[str], numbers: Floats) -> bool:
    first, rest = numbers[0], numbers[1:]
    if not rest.size:
        return False
    if list(written) == [str(i) for i in range(first.size)]:  # pandas' default header, 0, 1, …
        return True
    steps = np.diff(first)
    if not steps.size or not ((steps > 0).all() or (steps < 0).all()) or len(rest) < 4:
        return False
    low, high = rest.min(axis=0), rest.max(axis=0)
    apart = ((first > 2 * high - low) | (first < 2 * low - high)).all()
    only_whole_row = not (first % 1).any() and (rest % 1).any(axis=1).all()
    evenly_spaced = steps.size > 2 and np.allclose(steps, steps[0], atol=0)
    return bool(apart or only_whole_row or evenly_spaced or list(written) == ["1", "2", "3"])


def ends_in_totals(numbers: Floats) -> bool:
    if len(numbers) < 4 or numbers.shape[1] < 2 or np.count_nonzero(numbers[-1]) < 2:
        return False
    return np.allclose(numbers[-1], numbers[:-1].sum(axis=0), rtol=1e-4, atol=0)


def non_features(numbers: Floats, names: Sequence[str]) -> dict[int, str]:
    """Returns the columns that look like something other than features, each with the reason."""
    whole = np.array([not (column % 1).any() for column in numbers.T])
    found = {}
    for i, name in enumerate(names):
        words = " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
        response = name in ("y", "Y") and not {"z", "Z"} & set(names)
        if _NAMES.fullmatch(name.lower()) or response or (whole[i] and _WORDS.search(words)):
            found[i] = "by its name"
        elif whole[i] and len(names) > 1 and (kind := _kind(numbers, i, whole)):
            found[i] = f"its values look like {kind}"
    return found


def _kind(numbers: Floats, i: int, whole: np.ndarray) -> str | None:
    column, rows = numbers[:, i], len(numbers)
    low, high, steps = column.min(), column.max(), np.diff(column)
    if low == high:
        return None
    if 1850 <= low < high <= 2100 or 18500101 <= low < high <= 21001231:
        # Sensor counts can lie in this range too, but then the adjacent column has similar values.
        neighbour = numbers[:, i - 1]
        alike = whole.all() and low / 1.1 < np.median(neighbour) < high * 1.1
        return None if alike else "years or dates"
    if rows >= 4 and (steps == 1).all():
        return "a count of the rows"
    if rows < _ENOUGH_ROWS:
        return None
    counts = np.unique(column, return_counts=True)[1]
    at_edge, among_fractions = i in (0, whole.size - 1), whole.sum() <= min(2, whole.size / 2)
    unique = counts.size == rows and (high - low < rows or (i == 0 and among_fractions))
    if unique or (steps > 0).all():
        return "IDs"
    if at_edge and counts.size > 2 and (steps >= 0).all():
        return "sorted labels"
    if not at_edge or not -1 <= low < high <= _MOST_CLASSES:
        return None
    # Other columns may be integers too, such as pixels or counts. Class labels stand out by having
    # fewer distinct values, all about equally common.
    levels = np.median([np.unique(other).size for other in numbers[:2000].T])
    even = counts.min() >= _ENOUGH_ROWS and counts.max() <= 3 * counts.mean()
    return "labels" if among_fractions or (even and counts.size < 0.7 * levels) else None
