"""A decorator that lets methods take xarray's DataArrays. It does not import xarray."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from theory.errors import InputError

Method = TypeVar("Method", bound=Callable[..., Any])


def by_name(method: Method) -> Method:
    """Returns the method, made to broadcast DataArrays by name and to return DataArrays.

    If any argument is a list or an unlabelled array, labels are ignored and the result has none.
    """

    @wraps(method)
    def labelled(self: Any, *arguments: Any, **keywords: Any) -> Any:
        xr, given = sys.modules.get("xarray"), dict(enumerate(arguments)) | keywords
        # xarray has no `DataArray` yet while another thread is still importing it.
        kind = getattr(xr, "DataArray", ())
        named = {key: value for key, value in given.items() if isinstance(value, kind)}
        others = (value for key, value in given.items() if key not in named)
        if xr is None or not named or any(isinstance(v, list) or np.ndim(v) for v in others):
            return method(self, *arguments, **keywords)
        try:
            arrays = xr.broadcast(*xr.align(*named.values(), join="exact"))
        except ValueError as error:
            raise InputError(f"the arguments' labels differ: {error}") from None
        given |= {key: array.to_numpy() for key, array in zip(named, arrays, strict=True)}
        values = [given[place] for place in range(len(arguments))]
        found = method(self, *values, **{name: given[name] for name in keywords})
        coords = {name: own for array in arrays for name, own in array.coords.items()}

        def wrapped(values: Any, name: str) -> Any:
            dims = (*arrays[0].dims, "block")[: np.ndim(values)]
            return xr.DataArray(values, coords, dims, name)

        if isinstance(found, tuple):
            return type(found)(*map(wrapped, found, cast(Any, found)._fields))
        return wrapped(found, method.__name__)

    return cast(Method, labelled)
