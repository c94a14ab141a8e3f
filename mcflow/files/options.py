"""Options that name files become the numbers that a study stores, so that no file is needed
later."""

from pathlib import Path
from typing import Any

from mcflow.files.choice import Choice
from mcflow.study import EXCLUDES
from theory import InputError

SOURCES = ("data", "covariance", "singular_values")
SWITCHES = ("center", "normalize", "header", "no_header")
READING = (*SWITCHES, "columns", "drop")


def names_a_file(teacher: Any) -> bool:
    if not isinstance(teacher, str) or teacher in ("even", "random"):
        return isinstance(teacher, Path)
    return bool(teacher.strip("0123456789.,+-eE "))


def with_files_read(options: dict[str, Any]) -> dict[str, Any]:
    given = [name for name in SOURCES if name in options]
    rest = {name: value for name, value in options.items() if name not in SOURCES + READING}
    for name in SWITCHES:
        if not isinstance(options.get(name, False), bool):
            raise InputError(f"{name} is {options[name]!r}, but must be true or false")
    if len(given) > 1:
        raise InputError(f"{given[0]} and {given[1]} cannot both be given")
    center, normalize = options.get("center", False), options.get("normalize", False)
    if center and given != ["data"]:
        raise InputError("center needs data")
    teacher = options.get("teacher", "even")
    if not given:
        for name in READING:
            if options.get(name):
                raise InputError(f"{name} needs data, covariance or singular_values")
        if names_a_file(teacher) and Path(teacher).is_file():
            raise InputError("a teacher from a file needs data, covariance or singular_values")
        return rest
    for name in rest.keys() & set(EXCLUDES["measured"]):
        raise InputError(f"{name} and {given[0]} cannot both be given")
    if not names_a_file(teacher) and teacher not in ("even", "random"):
        raise InputError(f"with {given[0]}, teacher must be even, random or a file")

    from mcflow.files.spectra import read_spectrum, read_teacher

    path = Path(str(options[given[0]]))
    spectrum = read_spectrum(given[0], path, Choice.parse(options), center, normalize)
    if names_a_file(teacher):
        rest["teacher"] = read_teacher(Path(teacher), spectrum)
    return rest | spectrum.options()
