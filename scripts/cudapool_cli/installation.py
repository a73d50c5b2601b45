"""Finds the library and the version, in a checkout or under an installation prefix."""

import re
from pathlib import Path

from .errors import CommandError

LIBRARY_NAME = "libcudapool.so"

_PACKAGE_FOLDER = Path(__file__).resolve().parent.parent
if _PACKAGE_FOLDER.name == "scripts":
    _LIBRARY = _PACKAGE_FOLDER.parent / "build" / LIBRARY_NAME
    _HEADER = _PACKAGE_FOLDER.parent / "interpose" / "include" / "cudapool.h"
else:
    _LIBRARY = _PACKAGE_FOLDER.parent.parent / "lib" / LIBRARY_NAME
    _HEADER = _PACKAGE_FOLDER.parent.parent / "include" / "cudapool.h"


def default_library() -> Path:
    return _LIBRARY


def version() -> str:
    try:
        header = _HEADER.read_text("utf-8", "replace")
    except OSError as error:
        raise CommandError(f"cannot read the version from {_HEADER}: {error.strerror}") from None
    found = re.search(r'#define\s+CUDAPOOL_VERSION\s+"([^"]+)"', header)
    if not found:
        raise CommandError(f"{_HEADER} does not define CUDAPOOL_VERSION")
    return found[1]
