"""Checking that the disk has room for the results."""

import shutil
from pathlib import Path

from mcflow.notation import format_bytes
from mcflow.study.shares import FIRST_TEST
from theory import InputError
from theory.results.study import Study


def require_disk(need: int, path: Path, subject: str, advice: str = "") -> None:
    path = path.resolve()
    free = shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free
    if need > free:
        raise InputError(
            f"{subject} {format_bytes(need)} of disk, but {format_bytes(free)} is free{advice}"
        )


def require_room_to_grow(study: Study, stored: Study | None, path: Path) -> None:
    need = _size(study) - (_size(stored) if stored else 0)
    require_disk(need, path, "the results need", "; lower keep or realizations")


def _size(study: Study) -> int:
    limit = FIRST_TEST if study.target_error else float("inf")
    total = sum(min(case.realizations, limit) * case.realization_bytes for case in study.cases)
    return int(total / (study.part[1] if study.part else 1))
