"""`cudapool run`: checks the options, then starts a program with the library preloaded."""

import contextlib
import difflib
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from . import installation, output, process
from .errors import CommandError
from .options import OptionTable
from .text import table

# As for env and timeout, so that it is not taken for the program's own status.
FAILURE_STATUS = 125

_USAGE = "usage: cudapool run [--library PATH] [--OPTION VALUE]... [--] PROGRAM [ARGUMENT]..."
_SEEN_VARIABLE = "CUDAPOOL_SEEN_FILE"
# The loader splits LD_PRELOAD at spaces and colons and expands $LIB, and has no way to quote.
_UNSAFE_IN_PRELOAD = re.compile(r"[\s:$]")


class _Request(NamedTuple):
    flags: dict[str, str]
    command: list[str]
    wants_help: bool


def run(arguments: Sequence[str]) -> int:
    request = _split(arguments)
    library = Path(request.flags.pop("--library", installation.default_library())).absolute()
    if request.wants_help:
        output.show([_USAGE, ""])
        output.show(_describe_flags(OptionTable(library)))
        return 0
    if not request.command:
        raise CommandError(f"no program to run; {_USAGE}")
    environment = process.original_environment()
    environment.update(_settings(request.flags, OptionTable(library)))
    return process.end_like_child(_run_preloaded(request.command, environment, library))


def _split(arguments: Sequence[str]) -> _Request:
    """By hand, because the flags are not known until --library has been read."""
    rest = list(arguments)
    flags = {}
    wants_help = False
    while rest and rest[0].startswith("-"):
        flag, equals, value = rest.pop(0).partition("=")
        if flag == "--":
            break
        if flag in ("-h", "--help"):
            wants_help = True
        elif equals:
            flags[flag] = value
        elif rest and not rest[0].startswith("--"):
            flags[flag] = rest.pop(0)
        else:
            raise CommandError(f"{flag} needs a value; see cudapool run --help")
    return _Request(flags, rest, wants_help)


def _describe_flags(known: OptionTable) -> list[str]:
    rows = [("flag", "default", "meaning")]
    rows += [(option.flag, option.default or "none", option.meaning) for option in known.options]
    return [
        *table("<<<", rows),
        "",
        "Each flag sets a variable: --max-idle sets CUDAPOOL_MAX_IDLE.",
        f"--library defaults to {installation.default_library()}.",
    ]


def _settings(flags: dict[str, str], known: OptionTable) -> dict[str, str]:
    by_flag = {option.flag: option for option in known.options}
    settings = {}
    for flag, value in flags.items():
        if flag not in by_flag:
            close = difflib.get_close_matches(flag, [*by_flag, "--library"], n=1)
            hint = f"did you mean {close[0]}?" if close else "see cudapool run --help"
            raise CommandError(f"unknown option {flag}; {hint}")
        accepted = known.objection(by_flag[flag], value)
        if accepted is not None:
            raise CommandError(f"{flag} cannot be '{value}'; it accepts {accepted}")
        settings[by_flag[flag].variable] = value
    return settings


def _run_preloaded(command: list[str], environment: dict[str, str], library: Path) -> int:
    with private_folder() as folder_name:
        folder = Path(folder_name)
        environment["LD_PRELOAD"] = preload_list(environment.get("LD_PRELOAD", ""), library, folder)
        seen, outer_seen = folder / "seen", environment.get(_SEEN_VARIABLE)
        seen.touch(0o600)
        environment[_SEEN_VARIABLE] = str(seen)

        result = process.run_child(command, environment)

        with contextlib.suppress(OSError):  # the program may have cleaned the temporary folder
            pids = seen.read_bytes()
            if not pids and not _is_off(environment):
                output.complain(f"no CUDA call was seen in {command[0]}, so there is no report")
            if outer_seen and os.path.isfile(outer_seen):  # one `run` inside another
                with open(outer_seen, "ab") as stream:
                    stream.write(pids)
    return result


def private_folder() -> "tempfile.TemporaryDirectory[str]":
    parent = tempfile.gettempdir()
    return tempfile.TemporaryDirectory(
        prefix="cudapool-", dir="/tmp" if _UNSAFE_IN_PRELOAD.search(parent) else parent
    )


def preload_list(existing: str, library: Path, folder: Path) -> str:
    """Ours goes last, because a sanitizer runtime must be first, and replaces any other copy."""
    if _UNSAFE_IN_PRELOAD.search(str(library)):
        link = folder / installation.LIBRARY_NAME
        link.symlink_to(library)
        library = link
    others = [
        entry
        for entry in re.split("[ :]", existing)
        if entry and not os.path.basename(entry).startswith(installation.LIBRARY_NAME)
    ]
    return ":".join([*others, str(library)])


def _is_off(environment: dict[str, str]) -> bool:
    return "off" in environment.get("CUDAPOOL_MODE", "").lower()
