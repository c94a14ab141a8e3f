"""Unrolls loops over packs (SIMD vectors), where LLVM would not keep the values in registers.

A function decorated with `unrolled` runs once in Python, while its caller compiles. Its arguments
are proxies that emit LLVM code for each operation. So its loops and lists cost nothing at run time,
and its indices must be Python integers.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mcflow.kernels.vectors.packs import difference, intrinsic, summed


class _Value:
    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def __add__(self, other: "_Value") -> "_Value":
        return _Value(self.builder, summed(self.builder, self.value, other.value))

    def __sub__(self, other: "_Value") -> "_Value":
        return _Value(self.builder, difference(self.builder, self.value, other.value))

    def __mul__(self, other: "_Value") -> "_Value":
        return _Value(self.builder, self.builder.fmul(self.value, other.value))


class _Memory:
    """A proxy for an array of packs. It takes a flat index, whatever the array's shape."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context, self._builder = context, builder
        self._array = context.make_array(kind)(context, builder, value)

    def _address(self, index: int) -> Any:
        offset = cgutils.intp_t(index)
        if self._context.enable_boundscheck:
            cgutils.do_boundscheck(self._context, self._builder, offset, self._array.nitems)
        return self._builder.gep(self._array.data, [offset])

    def __getitem__(self, index: int) -> _Value:
        return _Value(self._builder, self._builder.load(self._address(index), align=4))

    def __setitem__(self, index: int, pack: _Value) -> None:
        self._builder.store(pack.value, self._address(index), align=4)

    def forget(self) -> None:
        """Emits a compiler barrier, so LLVM reloads values rather than saving them on the stack."""
        self._builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], True)


def unrolled(function: Callable[..., None]) -> Any:
    """Returns an unrolled version of `function`, whose arguments are packs or arrays of packs.

    The arrays must be contiguous.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kinds, values = signature.args[0], cgutils.unpack_tuple(builder, values[0])
        function(
            *(
                _Memory(context, builder, kind, value)
                if isinstance(kind, types.Array)
                else _Value(builder, value)
                for kind, value in zip(kinds, values, strict=True)
            )
        )

    @intrinsic
    def call(_: Any, *arguments: Any) -> Any:
        return types.void(types.StarArgTuple.from_types(arguments)), emit

    return call
