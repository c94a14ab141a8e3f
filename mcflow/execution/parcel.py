"""The parcel sent once to each worker process: the user's functions and the cases' models.

The driver is the process that hands out tasks. It pickles the user's modules by value (their code,
not just their names), so a worker never imports them from disk. Installed libraries and files
cannot be sent. To catch most mismatches in them, each worker must reproduce one task's result.
"""

import dis
import functools
import hashlib
import io
import pickle
import sys
import threading
import traceback
import uuid
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

import theory
from mcflow import blas
from mcflow.execution.tasks import Answer, Task
from mcflow.store.provenance import environment
from mcflow.study.witnesses import same_values
from theory import InputError
from theory.results.study import Study
from theory.results.variables import Values

Sample = tuple[Task, Values]  # a small task that calls the user's functions, and its result

_CACHED = type(functools.cache(len))
_ON_THREADS = "or run on threads, which is the default for a study with your functions"
_registering = threading.Lock()


class Refusal(InputError):
    """A worker cannot serve the run. The caller puts the worker's name before the message."""


@functools.cache
def build() -> dict[str, str]:
    """Returns the versions and the source hash that must match between worker and driver."""
    source = hashlib.sha256()
    for package in (Path(__file__).parents[1], Path(theory.__file__).parent):
        for file in sorted(package.rglob("*.py")):
            source.update(file.read_bytes())
    python = {"Python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    versions = {name: environment()[name] for name in ("mcflow", "numpy", "scipy", "numba")}
    return python | versions | {"kernels": source.hexdigest()[:12]}


class Parcel(NamedTuple):
    """The pickled `Shared` objects, with the versions (`build`) that a worker must match.

    The versions are checked before unpickling, since another Python's bytecode can cause a crash.
    """

    run: str
    build: dict[str, str]
    own_modules: frozenset[str]
    content: bytes

    def opened(self) -> "Shared":
        """Unpickles the objects. Raises `Refusal` unless they work here as in the driver."""
        for part, version in self.build.items():
            if (found := build().get(part)) != version:
                raise Refusal(
                    f"has {part} {found}, but this run has {version}; install the same on both, "
                    "and restart the worker"
                )
        try:
            objects, sample = _WithoutOwnModules(self.content, self.own_modules).load()
            if sample:
                _require_same_values(*sample)
        except Refusal:
            raise
        except BaseException as error:
            raise Refusal(
                f"cannot run your function: {type(error).__name__}: {error}. Give the worker the "
                f"libraries and files that the driver has, {_ON_THREADS}"
            ) from None
        return Shared(objects)


def _require_same_values(task: Task, expected: Values) -> None:
    with blas.one_thread():
        (found,) = task().outcomes
    for name, values in expected.items():
        if isinstance(found, str) or not same_values(
            values, found[name], task.plans[0].case.precision
        ):
            raise Refusal(
                f"gives other values of {name} than the driver. Take random numbers from the rng "
                f"that your function is given, give the worker the driver's libraries and files, "
                f"{_ON_THREADS}"
            )


class Shared:
    """The objects that driver and worker both hold, so that a task names them by index."""

    def __init__(self, objects: Sequence[Any]) -> None:
        self._objects, self._numbers = objects, {id(own): i for i, own in enumerate(objects)}

    @staticmethod
    def of(study: Study) -> "Shared":
        return Shared([*study.functions.values(), *(case.model for case in study.cases)])

    def parcel(self, sample: Sample | None) -> Parcel:
        """Returns the objects, packed. Raises InputError if a function cannot be sent."""
        own = {name: each for name, each in list(sys.modules.items()) if _is_own(name, each)}
        with _registering, ExitStack() as undo:
            for name in own.keys() - cloudpickle.list_registry_pickle_by_value() - {"__main__"}:
                cloudpickle.register_pickle_by_value(own[name])
                undo.callback(cloudpickle.unregister_pickle_by_value, own[name])
            try:
                _ByValue(file := io.BytesIO()).dump((self._objects, sample))
            except Exception as error:
                raise InputError(
                    f"your function cannot be sent to another process: {error}. Change that, "
                    f"{_ON_THREADS}"
                ) from error
        return Parcel(uuid.uuid4().hex, build(), frozenset({*own, "__main__"}), file.getvalue())

    def packed(self, task: Task) -> bytes:
        numbers = self._numbers

        class ByNumber(pickle.Pickler):
            def persistent_id(self, each: Any) -> int | None:
                return numbers.get(id(each))

        ByNumber(file := io.BytesIO()).dump(task)
        return file.getvalue()

    def answer(self, task: bytes) -> Answer:
        """Runs a packed task. Returns its result, or its exception with the traceback as a note."""
        objects = self._objects

        class ByNumber(pickle.Unpickler):
            def persistent_load(self, number: int) -> Any:
                return objects[number]

        try:
            with blas.one_thread():
                return ByNumber(io.BytesIO(task)).load()()
        except BaseException as error:
            note = f"In the worker:\n{traceback.format_exc()}"
            error.__cause__ = error.__context__ = None  # Dask would pickle these too
            sendable: BaseException = RuntimeError(f"{type(error).__name__}: {error}")
            with suppress(Exception):
                sendable = pickle.loads(pickle.dumps(error))
            sendable.add_note(note)
            return sendable


def _is_own(name: str, module: Any) -> bool:
    """Returns whether this is the user's own module or package, not an installed library."""
    if type(module) is not ModuleType or module.__name__ != name:
        return False
    place = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), "")
    return _is_users_place(name, place) and (place.endswith(".py") or Path(place).is_dir())


def _is_users_place(name: str, place: str) -> bool:
    is_known = name.partition(".")[0] in {*sys.stdlib_module_names, "mcflow", "theory"}
    return bool(place) and not (is_known or "site-packages" in place or "dist-packages" in place)


class _ByValue(cloudpickle.Pickler):
    """A pickler that also sends the user's `functools.cache` functions by value.

    It raises ValueError if a function's body imports one of the user's modules.
    """

    def reducer_override(self, each: Any) -> Any:
        if isinstance(each, _CACHED) and each.__module__ in {
            "__main__",
            *cloudpickle.list_registry_pickle_by_value(),
        }:
            return _cached, (each.__wrapped__, each.cache_parameters())
        if isinstance(each, CodeType):
            _require_no_late_import(each)
        return super().reducer_override(each)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _require_no_late_import(code: CodeType) -> None:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname != "IMPORT_NAME":
            continue
        top, place = step.argval.partition(".")[0], ""
        with suppress(ImportError, ValueError):
            if spec := find_spec(top):
                place = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
        if level.argval or _is_users_place(top, place):  # level > 0 means a relative import
            raise ValueError(
                f"{code.co_name} imports your module {'.' * level.argval}{step.argval} as it runs, "
                "where an import at the top of its file would be sent with it"
            )


class _WithoutOwnModules(pickle.Unpickler):
    def __init__(self, content: bytes, own_modules: Collection[str]) -> None:
        super().__init__(io.BytesIO(content))
        self._own_modules = own_modules

    def find_class(self, module: str, name: str) -> Any:
        if module in self._own_modules:
            raise Refusal(
                f"would take {module}.{name} from its own disk, since that can be sent only by "
                f"name. Make it a plain function, {_ON_THREADS}"
            )
        return super().find_class(module, name)
