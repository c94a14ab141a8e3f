"""The options of `detect`, for the command line and for Python."""

from dataclasses import replace

from mcflow import notation
from mcflow.execution.resources import RESOURCE_OPTIONS
from mcflow.options import Option, switch, table, within
from mcflow.study.table import STUDY_OPTIONS

SHIFTS, LEVEL = 99, 0.05

DETECT_OPTIONS = table(
    Option("center", switch, "", ""),  # hidden, since the command defines --center/--no-center
    STUDY_OPTIONS["times"],
    replace(
        STUDY_OPTIONS["observable"],
        help="symmetric, or singular for targets that are not the features.  "
        "[default: symmetric unless the columns differ in number or names]",
    ),
    Option(
        "shifts",
        within(notation.whole, 1, 10**6),
        "COUNT",
        "Cyclic shifts, and as many sign flips.",
        SHIFTS,
    ),
    Option("level", within(notation.number, 1e-6, 0.5), "X", "The rate of false alarms.", LEVEL),
    replace(STUDY_OPTIONS["seed"], help="Picks the shifts and flips.  [default: fresh entropy]"),
    RESOURCE_OPTIONS["workers"],
    RESOURCE_OPTIONS["memory"],
)
