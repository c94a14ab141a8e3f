"""Options that name files become the numbers that a study stores, so that no file is needed
later."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mcflow.study import EXCLUDES
from mcflow.tables import read_table, read_vector
from theory import InputError, Spectrum
from theory.measured import Measured

SOURCES = ("data", "covariance", "singular_values")
SWITCHES = ("center", "normalize")


def names_a_file(teacher: Any) -> bool:
    if not isinstance(teacher, str) or teacher in ("even", "random"):
        return isinstance(teacher, Path)
    return bool(teacher.strip("0123456789.,+-eE "))


def with_files_read(options: dict[str, Any]) -> dict[str, Any]:
    given = [name for name in SOURCES if name in options]
    rest = {name: value for name, value in options.items() if name not in SOURCES + SWITCHES}
    for name in SWITCHES:
        if not isinstance(options.get(name, False), bool):
            raise InputError(f"{name} is {options[name]!r}, but must be true or false")
    if len(given) > 1:
        raise InputError(f"{given[0]} and {given[1]} cannot both be given")
    center, normalize = (options.get(name, False) for name in SWITCHES)
    if center and given != ["data"]:
        raise InputError("center needs data")
    teacher = options.get("teacher", "even")
    if not given:
        if normalize:
            raise InputError("normalize needs data, covariance or singular_values")
        if names_a_file(teacher) and Path(teacher).is_file():
            raise InputError("a teacher from a file needs data, covariance or singular_values")
        return rest
    for name in rest.keys() & set(EXCLUDES["measured"]):
        raise InputError(f"{name} and {given[0]} cannot both be given")
    spectrum = _spectrum(given[0], Path(str(options[given[0]])), center, normalize)
    if names_a_file(teacher):
        rest["teacher"] = spectrum.teacher_masses(read_vector(Path(teacher)))
    elif teacher not in ("even", "random"):
        raise InputError(f"with {given[0]}, teacher must be even, random or a file")
    _describe(spectrum)
    return rest | spectrum.options()


def _spectrum(kind: str, path: Path, center: bool, normalize: bool) -> Measured:
    numbers = read_vector(path) if kind == "singular_values" else read_table(path)
    # One thread, so that the parts of a job array get the same bits on any number of cores.
    with threadpool_limits(1):
        try:
            if kind == "data":
                return Spectrum.from_data(numbers, center=center, normalize=normalize)
            build = (
                Spectrum.from_covariance if kind == "covariance" else Spectrum.from_singular_values
            )
            return build(numbers, normalize=normalize)
        except (InputError, np.linalg.LinAlgError) as error:
            raise InputError(f"{path}: {error}") from None


def _describe(spectrum: Measured) -> None:
    n, (smallest, largest) = len(spectrum.values), spectrum.extremes()
    samples = spectrum.samples
    print(
        f"n = {n}" + (f", {samples} samples, gamma = {samples / n:.6g}" if samples else ""),
        f"singular values from {smallest:.4g} to {largest:.4g}",
        f"{n - spectrum.rank} null modes",
        sep="; ",
        file=sys.stderr,
    )
