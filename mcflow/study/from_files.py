"""Reading the data files that options name, so that a study stores numbers and needs no file."""

import os
from pathlib import Path
from typing import Any

from mcflow import blas
from mcflow.files.choice import Choice, column_keys
from mcflow.options import Option, parse_options, switch, table
from mcflow.study.table import STUDY_OPTIONS
from theory import InputError, Model, Spectrum
from theory.setup.spectra.missing import Missing

SOURCES = ("data", "covariance", "singular_values")


def file_path(value: Any) -> Path:
    return Path(os.path.expanduser(str(value)))  # noqa: PTH111  `Path` raises on an unknown ~user


def _source(name: str, text: str) -> Option:
    others = (other for other in SOURCES if other != name)
    return Option(
        name, file_path, "FILE", text, excludes=(*STUDY_OPTIONS["measured"].excludes, *others)
    )


FILE_OPTIONS = table(
    _source("data", "Samples in rows: text, Excel, Parquet or an array. It sets n and gamma."),
    _source("covariance", "XX^T. It sets n."),
    _source("singular_values", "All n singular values of X, zeros included."),
    Option(
        "columns",
        column_keys,
        "LIST",
        "The file's columns to use, by name or by number from 1, or all.",
    ),
    Option("drop", column_keys, "LIST", "The file's columns to leave out."),
    Option(
        "header", switch, "", "The file's first row names the columns, though it holds numbers."
    ),
    Option("no_header", switch, "", "The file's first row is data.", excludes=("header",)),
    Option(
        "missing",
        Missing.parse,
        "CODES",
        "Leave out the rows that have an empty cell or one of these codes, like -99.99. "
        "empty names no code, and none takes every number as it is.",
    ),
    Option("center", switch, "", "Subtract each feature's mean from --data."),
    Option("normalize", switch, "", "Scale a file's top singular value to 1."),
)


def names_a_file(teacher: Any) -> bool:
    if not isinstance(teacher, str) or teacher in ("even", "random"):
        return isinstance(teacher, Path)
    return bool(teacher.strip("0123456789.,+-eE /;"))


def with_files_read(options: dict[str, Any]) -> dict[str, Any]:
    rest = {name: value for name, value in options.items() if name not in FILE_OPTIONS}
    own = parse_options(FILE_OPTIONS, {name: options.get(name) for name in FILE_OPTIONS})
    source, teacher = next((name for name in SOURCES if name in own), None), rest.get("teacher")
    center, normalize = own.get("center", False), own.get("normalize", False)
    for name in ("center", "missing"):
        if own.get(name) and source != "data":
            raise InputError(f"{name} needs data")
    if source is None:
        for name in filter(own.get, own):
            raise InputError(f"{name} needs data, covariance or singular_values")
        if names_a_file(teacher) and file_path(teacher).is_file():
            raise InputError("a teacher from a file needs data, covariance or singular_values")
        return rest
    for name in options.keys() & set(FILE_OPTIONS[source].excludes):
        raise InputError(f"{name} and {source} cannot both be given")
    if not names_a_file(teacher) and teacher not in (None, "even", "random"):
        raise InputError(f"with {source}, teacher must be even, random or a file")

    from mcflow.files.spectra import read_spectrum, read_teacher

    spectrum = read_spectrum(source, own[source], Choice.parse(own), center, normalize)
    shaping = parse_options(STUDY_OPTIONS, {k: rest.get(k) for k in ("strengths", "noise_law")})
    read, sampled = ["measured", "samples", "rotation"], bool(rest.get("gaussian"))
    if names_a_file(teacher):
        path, count = file_path(teacher), len(shaping.get("strengths", [1]))
        shaping["teacher"] = read_teacher(path, spectrum, count)
        read.append("teacher")
    with blas.one_thread():
        found = Model(Spectrum.gaussian(spectrum) if sampled else spectrum, **shaping).options()
    if sampled and spectrum.samples:  # inputs are drawn afresh, so the data's γ is only a default
        rest.setdefault("gamma", found["gamma"])
    return rest | {name: found[name] for name in read if name in found}
