"""Checking that several stores were made with the same user-written functions.

These are the learner and the measures, which compute extra results. The check reads only stored
values, and never calls the functions.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

from mcflow.study.witnesses import edited_functions, function_variables, same_values
from theory import InputError, StoreError
from theory.results.case import LEARNER
from theory.results.reader import Reader
from theory.results.tiles import whole
from theory.results.variables import MEASURES


def require_same_functions(there: Reader, parts: Sequence[Reader]) -> None:
    """Raises InputError if a user's function differs between the stores or cannot be compared.

    The store `there` is compared with each of the `parts`. Each part must have all the swept
    values, θ and times of `there`. The parts must already be known to agree with each other.
    """
    study, first = there.study, there.location.name
    measures = [name for name in study.measure if name not in MEASURES]
    for name in measures + [LEARNER] * bool(study.model["learner"]):
        function, is_compared = name if name == LEARNER else f"the function {name}", False
        for part in parts:
            agrees = _stored_values_agree(name, there, part)
            if agrees is False or name in edited_functions(study, part.study):
                raise InputError(
                    f"{first} (there) and {part.location.name} (here) differ: {function} gives "
                    "other values, so was edited"
                )
            shared = study.witnesses.get(name, {}).keys() & part.study.witnesses.get(name, {})
            is_compared |= bool(agrees or shared)
        if not is_compared and _holds_any(name, there):
            raise InputError(
                f"{first} and {parts[0].location.name} have no point at which {function} can be "
                "compared; resume each from Python with the function and the same lists"
            )


def _holds_any(name: str, reader: Reader) -> bool:
    variable = function_variables(name, reader.study.cases[0])[0]
    boxes = [variable.name in box.variables for box in reader.study.boxes]
    with suppress(StoreError):
        return any(reader.stored(n).done[:, :, boxes].any() for n in reader.cubes)
    return True


def _stored_values_agree(name: str, there: Reader, here: Reader) -> bool | None:
    """Returns whether two stores agree on the results of the function `name`.

    Only the first block of results that both hold is compared. Returns None if they share none.
    """
    for n, cube in sorted(there.cubes.items()):
        variables, count = function_variables(name, cube.cases[0]), here.cubes[n].shape[1]
        own = cube.shape_of(variable := variables[0])[4:]
        with suppress(StoreError):  # skip damaged data: the merge repairs or reports it later
            for slots, rows, *_ in cube.blocks(8 * math.prod(own)):
                rows = slice(rows.start, min(rows.stop, count))
                where = cube.cases[slots], rows, there.study.grid, there.study.times
                stored = there.stored(n), here.stored(n)
                ours, theirs = (each.done_at(variable, each.index(*where)) for each in stored)
                if (both := ours & theirs).any():
                    pairs = (
                        [each.read(v, *where)[both] for each in (there, here)] for v in variables
                    )
                    precision = there.study.precision
                    return all(same_values(a, b[whole(a.shape)], precision) for a, b in pairs)
    return None
