"""Whether loops are traced in their form for a GPU. Both forms give the same values.

A small kernel costs a GPU some microseconds whatever its size, so there a form with fewer kernels wins, even
if it does more arithmetic. `training/backend/device.py` chooses.
"""

import contextlib
import contextvars
from collections.abc import Iterator

_for_gpu = contextvars.ContextVar("for_gpu", default=False)


@contextlib.contextmanager
def for_gpu(is_on: bool = True) -> Iterator[None]:
    token = _for_gpu.set(is_on)
    try:
        yield
    finally:
        _for_gpu.reset(token)


def is_for_gpu() -> bool:
    return _for_gpu.get()
