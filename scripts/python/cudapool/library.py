"""The preloaded library."""

import ctypes
import enum
import errno
import os
import tempfile
from functools import cache
from typing import Optional

from .errors import CudapoolError

HOW_TO_START = (
    "libcudapool is not loaded in this process. Start it with: cudapool run -- python ..., "
    "or with LD_PRELOAD=$(cudapool --library-path)"
)


class Form(enum.IntEnum):
    """As in report/deliver.h."""

    JSON = 1
    SUMMARY = 2
    CHANGES = 3


@cache
def _process() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def is_loaded() -> bool:
    """Whether this process has the library."""
    return hasattr(_process(), "cudapool_version")


def loaded() -> ctypes.CDLL:
    if not is_loaded():
        raise CudapoolError(HOW_TO_START)
    if not hasattr(_process(), "cudapool_send_report"):
        raise CudapoolError("the preloaded libcudapool is older than this package")
    return _process()


def fetch(form: Form) -> Optional[bytes]:
    """None if the process has not used CUDA."""
    with tempfile.TemporaryFile() as file:
        error = loaded().cudapool_send_report(file.fileno(), form)
        if error == errno.ENODEV:
            return None
        if error:
            raise CudapoolError(f"cannot take a report: {os.strerror(error)}")
        file.seek(0)
        return file.read()
