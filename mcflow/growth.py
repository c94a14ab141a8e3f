"""How a stored study may change: more realizations, more values in a sweep, another target
error."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mcflow.study import Study
from mcflow.validation import brief
from theory import InputError
from theory.sweeps import SWEEPABLE, as_list, realization_count


def resumed(stored: Study, options: Mapping[str, Any]) -> Study:
    """What `options` leave out comes from `stored`. Anything but growth is refused by name."""
    asked = Study.parse(options)
    if stored.samples and isinstance(asked.gamma, float) and "gamma" in asked.model_fields_set:
        asked = asked.model_copy(
            update={"gamma": stored.cases[0].model.spectrum.checked_gamma(asked.gamma)}
        )
    changes, differences = {}, []
    for name in (name for name in Study.model_fields if name in asked.model_fields_set):
        old, new = getattr(stored, name), getattr(asked, name)
        if same(name, old, new) or name == "realizations":
            continue
        if name == "target_error":
            changes[name] = new
        elif name in SWEEPABLE and set(as_list(old)) <= set(as_list(new)):
            # The stored values keep their places, so the same command again changes nothing.
            changes[name] = list(dict.fromkeys([*as_list(old), *new]))
        else:
            differences.append(difference(name, old, new))
    # A model says that it is the flow by a step size of None, which elsewhere means left out.
    if stored.step_size and options.get("step_size", 0) is None:
        differences.append(difference("step_size", stored.step_size, None))
    if differences:
        raise InputError(
            f"the store holds another study: {'; '.join(differences)}. Leave those options out to "
            "resume, or name a new store. A sweep grows if its stored values are listed too"
        )
    counts = _counts(stored, asked, as_list(changes.get("n", stored.n)))
    return Study.new(stored.to_json() | changes | {"realizations": counts})


def _counts(stored: Study, asked: Study, sizes: list[int]) -> int | list[int]:
    if "realizations" not in asked.model_fields_set:
        if isinstance(stored.realizations, tuple) and len(sizes) > len(stored.realizations):
            raise InputError(
                "the store has one count of realizations per n; give them for the new n"
            )
        return stored.to_json()["realizations"]
    order = as_list(asked.n) if "n" in asked.model_fields_set else sizes
    if len(as_list(asked.realizations)) not in (1, len(order)):
        raise InputError(f"realizations is {brief(asked.realizations)}, but n is {brief(order)}")
    wanted = {"n": order, "realizations": asked.realizations}
    if any(
        realization_count(wanted, n) < realization_count(stored.options, n)
        for n in as_list(stored.n)
    ):
        raise InputError(
            f"the store holds another study: realizations is {brief(stored.realizations)} there "
            "and can only grow"
        )
    counts = [realization_count(wanted, n) for n in sizes]
    return counts if isinstance(asked.realizations, tuple) else counts[0]


def same(name: str, stored: Any, asked: Any) -> bool:
    """What an eigendecomposition gave can differ by rounding from one machine to the next."""
    old, new = as_list(stored), as_list(asked)
    computed = (
        name in ("measured", "teacher") and isinstance(stored, tuple) and isinstance(asked, tuple)
    )
    if computed and len(old) == len(new):
        return np.allclose(old, new, rtol=1e-9, atol=1e-12 * max(old))
    return old == new


def difference(name: str, stored: Any, asked: Any) -> str:
    if stored is None or asked is None:
        there, here = ("not set" if value is None else brief(value) for value in (stored, asked))
        return f"{name} is {there} there and {here} here"
    if brief(stored) != brief(asked):
        return f"{name} is {brief(stored)} there and {brief(asked)} here"
    there, here = next(p for p in zip(as_list(stored), as_list(asked), strict=True) if p[0] != p[1])
    return f"{name} has {there} there and {here} here"
