"""Reads a file into a `Sheet`, with the library for its format. Nothing is unpickled."""

import gzip
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes
from scipy import io, sparse

from mcflow.files.cells import Sheet
from mcflow.files.choice import printable
from mcflow.files.excel import filled_sheets
from mcflow.files.text import read_text
from theory import InputError

_EXCEL = (".xlsx", ".xlsm")
_OPTIONAL = dict.fromkeys(_EXCEL, "openpyxl") | {".parquet": "pyarrow"}
_UNREAD = (".xls", ".ods", ".pkl", ".pickle", ".pt", ".h5", ".hdf5", ".json", ".zip", ".bz2", ".xz")
# The text encodings to try. A file in another 8-bit encoding is read as Latin-1, which can garble
# names but not numbers. cp1252 is left out, because a short UTF-8 file can be mistaken for it.
_ENCODINGS = ["utf_8", "utf_16", "latin_1"]


def read_sheet(path: Path, header: bool | None) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise InputError(f"{suffix} is not read; save it as .csv, .xlsx, .parquet or .npy")
    if (library := _OPTIONAL.get(suffix)) and not find_spec(library):
        raise InputError(f"{suffix} needs a library: pip install {library}")
    try:
        content = _load(path, suffix)
    except InputError:
        raise
    except Exception as error:  # each library has exceptions of its own for a damaged file
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        hint = "; a store resumes without it" if isinstance(error, FileNotFoundError) else ""
        raise InputError(f"it cannot be read: {cause}{hint}") from None
    if isinstance(content, list):
        return read_text(content, header, "\t" if suffix in _EXCEL else None)
    if isinstance(content, pd.DataFrame):
        return _with_stored_index(content)
    if content.dtype.kind not in "biuf" or content.ndim not in (1, 2) or not content.size:
        raise InputError(
            f"it holds {content.dtype} in the shape {content.shape}, but must be a table of numbers"
        )
    native = content.astype(content.dtype.newbyteorder("="), copy=False)
    return Sheet(pd.DataFrame(native[1:] if header else native, copy=False))


def _with_stored_index(frame: pd.DataFrame) -> Sheet:
    """Returns a Parquet table as a `Sheet`. The index goes last, so that no column is shifted."""
    index = frame.index.to_frame(index=False)
    labels = (*frame.columns, *("" if name is None else name for name in frame.index.names))
    cells = pd.concat([frame.reset_index(drop=True), index], axis=1, ignore_index=True)
    return Sheet(cells, [printable(str(name)) for name in labels], stored_index=index.shape[1])


def _load(path: Path, suffix: str) -> Any:
    """Returns the file's content as an array, a data frame or lines of text."""
    with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
        if suffix == ".npy":
            return np.lib.format.open_memmap(path, mode="r")
        if suffix == ".npz":
            arrays = np.load(file, allow_pickle=False)
            return sparse.load_npz(path).toarray() if "format" in arrays else _only("array", arrays)
        if suffix == ".mat":
            variables = io.loadmat(file).items()
            matrix = _only("variable", {name: v for name, v in variables if name[:2] != "__"})
            return matrix.toarray() if sparse.issparse(matrix) else matrix
        if suffix == ".parquet":
            return pd.read_parquet(file)
        if suffix in _EXCEL:
            text = _only("sheet", filled_sheets(path))
        else:
            text = str(from_bytes(file.read(), cp_isolation=_ENCODINGS, threshold=np.inf).best())
    # Replace NUL characters, since pandas would cut a cell short at one.
    return text.replace("\0", "�").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _only(kind: str, parts: Mapping[str, Any]) -> Any:
    if len(parts) != 1:
        listed = ", ".join(list(parts)[:8]) or "none"
        raise InputError(f"it must hold one {kind}, but has {listed}; save the table alone")
    return next(iter(parts.values()))
