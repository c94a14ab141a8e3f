"""How the Lanczos method sizes its work."""

from theory.results.case import Case

MOST_KEPT = 200
TIMES_AT_ONCE = 32


def room_for(case: Case) -> int:
    """Steps that nearly every run stays within. A basis grows if it must."""
    n, keep = case.n, case.keep
    steps = (40 + 13 * n ** (1 / 3)) * (0.7 + 0.3 * keep**0.67) + 2 * keep
    return min(int(1.3 * steps), n) + 2
