"""Kernels that allocate nothing."""

from typing import Any, cast

from doakit.support.kernels import Function, kernel


def lean_kernel(function: Function) -> Function:
    """A kernel that works in its caller's arrays, and so need not count references to them.

    The counts are atomic, and cost more than the arithmetic on a small matrix. So does a call, so it is inlined.
    """
    dispatcher: Any = kernel(function)
    dispatcher.targetoptions.update(_nrt=False, forceinline=True)
    return cast(Function, dispatcher)
