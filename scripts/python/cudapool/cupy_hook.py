"""Tells the library of each array in CuPy's pools.

startup/sitecustomize.py runs this file by its path, so it imports nothing from the package.
"""

import contextlib
import ctypes
import importlib
import sys
import threading
from typing import Any


def watch_cupy() -> None:
    """Covers this thread and those that start later. Call it before the first array is made; under
    `cudapool run` there is no need. Without the library it does nothing."""
    library = ctypes.PyDLL(None)  # these calls are too short to release the GIL for
    if hasattr(library, "cudapool_note_array") and _watch_this_thread(library):
        _watch_later_threads(library)


def _watch_this_thread(library: ctypes.CDLL) -> bool:
    note = library.cudapool_note_array
    note.argtypes, note.restype = (ctypes.c_int, ctypes.c_void_p, ctypes.c_int64), None

    class Hook(importlib.import_module("cupy.cuda").MemoryHook):  # type: ignore[misc]
        name = "cudapool"

        # After a failure, mem_ptr is 0.
        def malloc_postprocess(self, device_id: int, mem_size: int, mem_ptr: int, **_: int) -> None:
            note(device_id, mem_ptr, mem_size)

        def free_preprocess(self, device_id: int, mem_size: int, mem_ptr: int, **_: int) -> None:
            note(device_id, mem_ptr, -mem_size)

    with contextlib.suppress(KeyError):  # the thread has it already
        Hook().__enter__()
        library.cudapool_expect_arrays()
        return True
    return False


def _watch_later_threads(library: ctypes.CDLL) -> None:
    """CuPy's hooks belong to a thread. A new one runs its profile function first."""
    previous = getattr(threading, "_profile_hook", None)

    def begin_thread(*event: Any) -> None:
        sys.setprofile(previous)
        _watch_this_thread(library)
        if previous:
            previous(*event)

    threading.setprofile(begin_thread)
