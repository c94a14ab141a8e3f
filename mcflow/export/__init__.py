"""Results as one tidy table in a file."""

from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mcflow.export.rows import pieces
from mcflow.export.writers import WRITERS
from theory import InputError
from theory.results.unfinished import done_at_points


def export(dataset: Any, path: Path, overwrite: bool = False) -> int:
    """Writes the dataset to `path` atomically, and returns the number of rows."""
    ending = next((ending for ending in WRITERS if path.name.lower().endswith(ending)), None)
    if ending is None:
        raise InputError(f"the file is {path}, but must end in one of {', '.join(WRITERS)}")
    if ending == ".parquet" and not find_spec("pyarrow"):
        raise InputError("writing Parquet needs pyarrow: pip install pyarrow")
    if not path.parent.is_dir():
        raise InputError(f"the file is {path}, but there is no folder {path.parent}")
    _require_free(path, overwrite)
    if "done" not in dataset:
        raise InputError(
            "this dataset has no variable done; export takes a selection that keeps it"
        )
    if not done_at_points(dataset).any():
        raise InputError("no realization is finished yet")
    with TemporaryDirectory(prefix=".mcflow-export-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        count = WRITERS[ending](draft, pieces(dataset), dataset.attrs)
        _require_free(path, overwrite)  # the file may have appeared during a long export
        draft.replace(path)
    return count


def _require_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if (path.exists() or path.is_symlink()) and not overwrite:
        raise InputError(f"{path} exists; choose another name, or replace it with --overwrite")
