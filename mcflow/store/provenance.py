"""What a store records of its origin: the study, versions and random stream."""

import json
import platform
import secrets
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from mcflow.draws import stream
from mcflow.kernels.jit import target_cpu
from mcflow.learners import kind_of
from mcflow.methods import declarations
from theory import InputError
from theory.results.study import FORMAT_VERSION, Description, Study

_LIBRARIES = ("mcflow", "numpy", "scipy", "numba", "llvmlite", "zarr", "dask")


@cache
def environment() -> dict[str, str]:
    """Returns this installation's versions and CPU, and mcflow's commit where that is known."""
    found = {name: version(name) for name in _LIBRARIES} | {"python": platform.python_version()}
    found["cpu"] = f"{platform.machine()} {target_cpu()}"
    return found | ({"commit": commit} if (commit := _commit()) else {})


def _commit() -> str:
    """Returns mcflow's git commit, with "-dirty" if it was edited, or "" if unknown."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists() or not (root / "CITATION.cff").exists():
        origin = json.loads(distribution("mcflow").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id", "")
    with suppress(OSError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    return ""


def _learners_probes(study: Study) -> dict[str, str]:
    if declarations(study.method).independent_times:  # such a method uses no learner's draws
        return {}
    return dict(item for kind in {*map(kind_of, study.cases)} for item in kind.probes().items())


def _stream_signature(study: Study) -> dict[str, Any]:
    probes = declarations(study.method).probes(study.cases) | _learners_probes(study)
    return {"version": stream.VERSION} | stream.probes() | probes


def require_same_stream(description: Description, store: str) -> None:
    """Raises InputError if the store's checksums of random draws differ from ours.

    A checksum that the store lacks counts as a difference only if it is for a learner's draws.
    """
    study, stored = Study.from_json(description["study"]), description["stream"]
    own, names = _stream_signature(study), stored | _learners_probes(study)
    if differing := [name for name in names if own.get(name) != stored.get(name)]:
        raise InputError(
            f"{store} has another random stream than this installation ({', '.join(differing)}); "
            "use the releases of mcflow, NumPy and Numba that made it"
        )


def new_description(study: Study) -> Description:
    return {
        "format": "mcflow",
        "format_version": FORMAT_VERSION,
        "study": study.to_json(),
        "history": study.history.to_json(),
        "methods": dict(study.methods),
        "stream": _stream_signature(study),
        "independent_times": declarations(study.method).independent_times,
        "enough": {},
        "environments": [],
        "notices": [],
        "id": secrets.token_hex(8),  # distinguishes this store from a later one at the same path
        "witnesses": dict(study.witnesses),
        "undo": [],
        "failed": dict(study.failed),
        "chunks": {},
    }
