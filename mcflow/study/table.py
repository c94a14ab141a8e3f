"""The options of a study. The model's scalar options are built from `theory.setup.parameters`."""

import re
from typing import Any

from mcflow import notation
from mcflow.methods import AUTOMATIC, METHODS
from mcflow.options import Option, one_of, switch, table, within
from mcflow.study.measures import learner_name, parse_measures
from theory.errors import checked_array, checked_times
from theory.model import checked_theta
from theory.results.variables import MEASURES
from theory.setup.noise_law import noise_law_named
from theory.setup.observable import OBSERVABLES
from theory.setup.parameters import SCALARS, STARTS, Scalar
from theory.setup.spectra.constructors import SHAPES
from theory.setup.teacher import checked_strengths

MAX_N = 10**15
MAX_PARTS = 100_000


def _sweep(value: Any) -> float | tuple[float, ...]:
    return notation.grid(value) if notation.is_list(value) else notation.number(value)


def _sizes(value: Any) -> int | tuple[int, ...]:
    sizes = _sweep(value)
    checked_array("n", sizes, 1, MAX_N)
    return tuple(map(notation.whole, sizes)) if isinstance(sizes, tuple) else notation.whole(sizes)


def _counts(value: Any) -> int | tuple[int, ...]:
    counts = tuple(map(notation.whole, notation.items(value)))
    if min(counts, default=0) < 1:
        raise ValueError("it must be 1 or more")
    return counts if len(counts) > 1 else counts[0]


def _theta(value: Any) -> tuple[float, ...]:
    return tuple(checked_theta(notation.grid(value)).tolist())


def _w(value: Any) -> tuple[float, ...]:
    return tuple(checked_array("w", notation.grid(value), high=1e6).tolist())


def _times(value: Any) -> tuple[float, ...]:
    return tuple(checked_times(notation.grid(value)).tolist())


def _teacher(value: Any) -> str | tuple[Any, ...]:
    if isinstance(value, str) and value in ("even", "random"):
        return value
    try:
        if isinstance(value, str) and len(lists := re.split("[/;]", value)) > 1:
            value = lists
        items = notation.items(value)
        if any(map(notation.is_list, items)):
            return tuple(tuple(map(notation.number, notation.items(item))) for item in items)
        return tuple(map(notation.number, items))
    except ValueError:
        raise ValueError(
            "it must be even, random, block masses like 0.05,0.95, or a file that exists"
        ) from None


def _strengths(value: Any) -> tuple[float, ...]:
    return checked_strengths([notation.number(item) for item in notation.items(value)])


def _measured(value: Any) -> tuple[float, ...]:
    return tuple(checked_array("a singular value", value, 0, 1e30).tolist())


def _keep(value: Any) -> int | str:
    if str(value) == "all":
        return "all"
    if (count := notation.whole(value)) < 1:
        raise ValueError("it must be all, or 1 or more")
    return count


def _target_error(value: Any) -> float:
    if not 0 < (error := notation.number(value)) <= 1:
        raise ValueError("it must be above 0, and 1 at most")
    return error


def _part(value: Any) -> tuple[int, ...]:
    items = value.split("/") if isinstance(value, str) else notation.items(value)
    numbers = tuple(map(notation.whole, items))
    if len(numbers) != 2 or not 1 <= numbers[0] <= numbers[1] <= MAX_PARTS:
        raise ValueError(f"a part is like 3/16, counted from 1, of at most {MAX_PARTS}")
    return numbers


def _scalar(row: Scalar) -> Option:
    excludes = ("alpha",) if row.name == "power_law" else ()
    return Option(row.name, _sweep, "LIST", f"{row.meaning}.", row.default, excludes)


MODEL_OPTIONS = table(
    *map(_scalar, SCALARS.values()),
    Option(
        "blocks", notation.blocks, "PAIRS", "Any blocks, as value:fraction like 1:0.3,0.2:0.7.",
        excludes=SHAPES,
    ),
    Option(
        "gaussian", switch, "",
        "Fresh Gaussian samples in each realization: from the spectrum given, or else isotropic.",
    ),
    # `measured` is all N singular values of the user's data, and `samples` is its sample count.
    Option("measured", _measured, "", "", excludes=(*SHAPES, "blocks")),
    Option("samples", notation.whole, "", ""),
    Option(
        "teacher", _teacher, "KIND", "even, random, block masses like 0.05,0.95, or a file.", "even"
    ),
    Option(
        "strengths", _strengths, "LIST",
        "Of several directions, in units of theta. Their masses are like 0.9,0.1/0.1,0.9.", (1.0,),
    ),
    Option(
        "noise_law", lambda value: noise_law_named(value).name, "LAW",
        "gaussian, rademacher, uniform, laplace or like student:5.", "gaussian",
    ),
    Option("rotation", str, "", ""),  # the data's eigenvectors, which non-Gaussian noise needs
    Option(
        "observable", one_of(*OBSERVABLES), "NAME",
        "symmetric (A + A^T), or singular (of A), which is the default with --aspect.",
    ),
    Option("online", switch, "", "With --batch-size: fresh samples at each step.", False),
    Option("learner", learner_name, "", ""),
    Option("init", one_of(*STARTS), "NAME", "The start: goe, or iid, the default with --aspect."),
)  # fmt: skip

SAMPLING_OPTIONS = table(
    Option("n", _sizes, "LIST", "Matrix size N.", 500),
    Option("theta", _theta, "GRID", "Teacher strengths, which share their noise.", (6.0,)),
    Option(
        "w", _w, "GRID", "The scaling variable, in place of --theta. -inf is theta = 0.",
        excludes=("theta",),
    ),
    Option(
        "times", _times, "GRID", "Times; 0 and inf are valid.  [default: 50 that span the spectrum]"
    ),
    Option("realizations", _counts, "COUNT", "For each case, or a list with one per n.", 20),
    Option(
        "target_error", _target_error, "X",
        "Stop a case once its mean top overlap has this standard error.",
    ),
    Option(
        "seed", within(notation.whole, 0, 2**128 - 1), "INTEGER",
        "Always stored.  [default: fresh entropy]",
    ),
    Option(
        "part", _part, "I/N", "Compute only this share, like 3/16, for mcflow merge. Needs --seed.",
        excludes=("target_error",),
    ),
    Option(
        "method", one_of(*METHODS, AUTOMATIC), "NAME",
        f"{', '.join(METHODS)}, or the faster of the first two for each case.", AUTOMATIC,
    ),
    Option(
        "keep", _keep, "COUNT",
        "Leading eigenpairs to store.  [default: all; 1 if lanczos or implicit]",
    ),
    Option(
        "precision", one_of("double", "single"), "NAME",
        "double, or single for half the memory and errors of 1e-5.", "double",
    ),
    Option("measure", parse_measures, "LIST", f"More to store: {', '.join(MEASURES)}."),
    Option("basis", one_of("features", "modes"), "", ""),
    Option("lengths", dict, "", ""),
    Option("right_overlaps", switch, "", ""),
)  # fmt: skip

STUDY_OPTIONS = SAMPLING_OPTIONS | MODEL_OPTIONS
