"""Writes to the terminal and to files. Every line for a terminal is made printable here."""

import contextlib
import os
import stat
import sys
import tempfile
from collections.abc import Iterable
from typing import Union

from ..errors import CudapoolError
from ..reports.text import printable

STANDARD_OUTPUT = "-"


def complain(message: str) -> None:
    tell([f"cudapool: {message}"])


def progress(text: str, is_last: bool) -> None:
    """On a terminal each replaces the one before."""
    line = _for_terminal([f"cudapool: {text}"])
    with contextlib.suppress(OSError):
        _write_all(
            2, line[:-1] + b"\x1b[K" + (b"\n" if is_last else b"\r") if os.isatty(2) else line
        )


def show(lines: Iterable[str]) -> None:
    _write_standard_output(_for_terminal(lines))


def draw(lines: Iterable[str]) -> None:
    """Replaces what a terminal shows, without a flicker."""
    _write_standard_output(b"\x1b[H" + _for_terminal(lines).replace(b"\n", b"\x1b[K\n") + b"\x1b[J")


def tell(lines: Iterable[str]) -> None:
    with contextlib.suppress(OSError):
        _write_all(2, _for_terminal(lines))


def save(path: str, content: Union[str, bytes], sources: Iterable[str]) -> None:
    """Replaces a file whole or not at all, unless it is one of the `sources` that it came from."""
    data = content.encode() if isinstance(content, str) else content
    if path in (STANDARD_OUTPUT, "/dev/stdout"):
        _write_standard_output(data)
        return
    try:
        if not os.path.exists(path):
            _replace(path, data, 0o666 & ~_umask())
        elif not os.path.isfile(path):  # a pipe or a device must not be renamed over
            with open(path, "wb") as stream:
                stream.write(data)
        elif any(os.path.samefile(path, source) for source in sources):
            raise CudapoolError(f"{path}: the output would replace the report")
        else:
            _replace(path, data, stat.S_IMODE(os.stat(path).st_mode))
    except OSError as error:
        raise CudapoolError(f"cannot write {path}: {error.strerror}") from None


def _replace(path: str, data: bytes, mode: int) -> None:
    target = os.path.realpath(path)
    descriptor, draft = tempfile.mkstemp(prefix=".cudapool-", dir=os.path.dirname(target))
    try:
        _write_all(descriptor, data)
        with contextlib.suppress(PermissionError):  # some file systems have no modes
            os.fchmod(descriptor, mode)
        os.fsync(descriptor)
        os.replace(draft, target)
    except BaseException:
        os.unlink(draft)
        raise
    finally:
        os.close(descriptor)


def _umask() -> int:
    mask = os.umask(0)
    os.umask(mask)
    return mask


def _for_terminal(lines: Iterable[str]) -> bytes:
    text = "".join(printable(line) + "\n" for line in lines)
    return text.encode(sys.getfilesystemencoding(), "backslashreplace")


def _write_standard_output(data: bytes) -> None:
    try:
        _write_all(1, data)
    except BrokenPipeError:
        pass  # `| head` has what it wants, and the exit status should still be the verdict
    except OSError as error:
        raise CudapoolError(f"cannot write to standard output: {error.strerror}") from None


def _write_all(descriptor: int, data: bytes) -> None:
    """Unbuffered, so that no failure is left for the interpreter to report as it exits."""
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
