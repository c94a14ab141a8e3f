"""Reads the inputs' spectrum and the teacher from files, and logs a summary of the spectrum."""

import logging
import re
from pathlib import Path

import pandas as pd

from mcflow import blas
from mcflow.files.choice import Choice
from mcflow.files.table import FileTable, naming, read_columns, read_list, read_samples, read_square
from theory import InputError
from theory.errors import Floats
from theory.setup.spectra import measured
from theory.setup.spectra.measured import Measured


def read_spectrum(kind: str, path: Path, choice: Choice, center: bool, normalize: bool) -> Measured:
    if kind == "singular_values":
        table = read_list(path, choice)
    else:
        table = read_samples(path, choice) if kind == "data" else read_square(path, choice)
    # Use one thread, so that cluster jobs with different core counts get bit-identical results.
    with blas.one_thread(), naming(path):
        if kind == "data":
            spectrum = measured.from_data(table.frame(), center, normalize)
        elif kind == "covariance":
            matrix = table.frame()
            if table.sheet.names and (labels := table.row_names(table.names)):
                matrix.index = labels
            spectrum = measured.from_covariance(matrix, normalize)
        elif re.search(r"(?i)eig(en|val|s?\b)|variance", table.names[0]) and not choice.columns:
            raise InputError(
                f"under the name {table.names[0]!r} these look like eigenvalues; take their square "
                "roots, or give --columns all if they are singular values"
            )
        else:
            spectrum = measured.from_singular_values(table.series(), normalize)
    logging.getLogger(__name__).info("%s", _summary(spectrum, table))
    return spectrum


def read_teacher(path: Path, spectrum: Measured, directions: int) -> Floats:
    """Returns the teacher in feature order: a vector, or a matrix with a column per direction."""
    size, features = len(spectrum.values), spectrum.features
    if directions == 1:
        teacher = read_list(path, Choice(), size).series(features)
    else:
        table = read_columns(path, size)
        labels = table.row_names(features)
        teacher = pd.DataFrame(table.numbers, labels) if labels else table.numbers
    with naming(path):
        return spectrum.in_feature_order(teacher, teacher.ndim)


def _summary(spectrum: Measured, table: FileTable) -> str:
    n, samples, (smallest, largest) = len(spectrum.values), spectrum.samples, spectrum.extremes()
    size = f"n = {n}" + (f", {samples} samples, gamma = {samples / n:.6g}" if samples else "")
    return (
        f"{size}; singular values from {smallest:.4g} to {largest:.4g}; "
        f"{n - spectrum.rank} null modes; {table.describe()}"
    )
