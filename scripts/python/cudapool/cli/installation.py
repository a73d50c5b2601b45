"""Finds the library and the version, in a wheel, a checkout or an installation prefix."""

import re
from pathlib import Path

from ..errors import CudapoolError

LIBRARY_NAME = "libcudapool.so"

PACKAGE = Path(__file__).resolve().parent.parent
_IS_WHEEL = (PACKAGE / "include").is_dir()
_ROOT = PACKAGE if _IS_WHEEL else PACKAGE.parents[2]
if not _IS_WHEEL and PACKAGE.parent.name == "python":
    _LIBRARY = _ROOT / "build" / LIBRARY_NAME
    _HEADER = _ROOT / "interpose" / "include" / "cudapool.h"
else:
    _LIBRARY = _ROOT / "lib" / LIBRARY_NAME
    _HEADER = _ROOT / "include" / "cudapool.h"


def default_library() -> Path:
    return _LIBRARY


def built_library() -> Path:
    if not _LIBRARY.is_file():
        raise CudapoolError(f"no library at {_LIBRARY}: run make")
    return _LIBRARY


def version() -> str:
    try:
        header = _HEADER.read_text("utf-8", "replace")
    except OSError as error:
        raise CudapoolError(f"cannot read the version from {_HEADER}: {error.strerror}") from None
    found = re.search(r'#define\s+CUDAPOOL_VERSION\s+"([^"]+)"', header)
    if not found:
        raise CudapoolError(f"{_HEADER} does not define CUDAPOOL_VERSION")
    return found[1]
