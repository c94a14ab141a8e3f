"""Pydantic models whose faults come out as one line."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from theory import InputError


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """None stands for an option that was left out."""
        given = {name: value for name, value in options.items() if value is not None}
        refuse_unknown(given, cls.model_fields)
        try:
            return cls(**given)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault.get("ctx", {}).get("error", fault["msg"].replace("Input", "it"))
            if isinstance(cause, InputError):
                raise cause from None
            name = str(fault["loc"][0])
            raise InputError(f"{name} is {brief(given[name])}: {cause}") from None


def refuse_unknown(names: Iterable[str], known: Iterable[str], where: str = "") -> None:
    known = list(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the options are {', '.join(known)}"
            raise InputError(f"{where}{name!r} is not an option; {hint}")


def brief(value: Any) -> str:
    """A value as it would be typed, on one short line."""
    if isinstance(value, list | tuple):
        text = ",".join(brief(item) for item in value[:6]) or "empty"
        return text if len(value) <= 6 else f"{text},... ({len(value)} values)"
    text = f"{value:.12g}" if isinstance(value, float) else " ".join(str(value).split())
    return (text if len(text) <= 60 else text[:60] + "...") or "empty"
