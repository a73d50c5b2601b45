"""`cudapool run`: checks the options, then starts a program with the library preloaded."""

import difflib
import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import CudapoolError
from ..reports.text import table
from . import installation, output, process, records, verdict
from .options import PREFIX, OptionTable

# As for env and timeout, so that it is not taken for the program's own status.
FAILURE_STATUS = 125

_USAGE = "usage: cudapool run [--library PATH] [--OPTION VALUE]... [--] PROGRAM [ARGUMENT]..."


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
        raise CudapoolError(f"no program to run; {_USAGE}")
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
            raise CudapoolError(f"{flag} needs a value; see cudapool run --help")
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
            raise CudapoolError(f"unknown option {flag}; {hint}")
        accepted = known.objection(by_flag[flag], value)
        if accepted is not None:
            raise CudapoolError(f"{flag} cannot be '{value}'; it accepts {accepted}")
        settings[by_flag[flag].variable] = value
    return settings


def _run_preloaded(command: list[str], environment: dict[str, str], library: Path) -> int:
    with records.private_folder() as folder:
        environment["LD_PRELOAD"] = preload_list(environment.get("LD_PRELOAD", ""), library, folder)
        outer_folder = environment.get(records.VARIABLE)
        environment[records.VARIABLE] = str(folder)
        if not _setting(environment, "JOB"):
            environment[PREFIX + "JOB"] = f"run-{os.getpid()}-{secrets.token_hex(3)}"
        if _setting(environment, "TENSORS") not in ("0", "no", "false", "off"):
            _add_python_startup(environment)

        result = process.run_child(command, environment)

        found = records.collect(folder)
        if not found and folder.exists() and "off" not in _setting(environment, "MODE"):
            output.complain(f"no CUDA call was seen in {command[0]}, so there is no report")
        for record in found:
            if record.is_unseen:
                records.deliver_last_state(record)
        is_shown = len(found) > 1 or any(record.is_running for record in found)
        if is_shown and _setting(environment, "REPORT") != "none":
            output.tell(["", *verdict.describe(found)])
        if outer_folder:
            records.hand_over(found, outer_folder)
    code = _setting(environment, "LEAK_EXIT_CODE")
    is_gated = result == 0 and code.isascii() and code.isdecimal() and int(code) < 256
    return int(code) if is_gated and any(map(verdict.fails_gate, found)) else result


def _add_python_startup(environment: dict[str, str]) -> None:
    """CuPy and JAX can be watched only from Python."""
    folder, rest = str(installation.PACKAGE / "startup"), environment.get("PYTHONPATH")
    if os.pathsep not in folder:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, (folder, rest)))


def _setting(environment: dict[str, str], name: str) -> str:
    """Trimmed as the library trims it."""
    return environment.get(PREFIX + name, "").strip().strip("\"'").strip().lower()


def preload_list(existing: str, library: Path, folder: Path) -> str:
    """Ours goes last, because a sanitizer runtime must be first, and replaces any other copy."""
    if records.UNSAFE_IN_PRELOAD.search(str(library)):
        link = folder / installation.LIBRARY_NAME
        link.symlink_to(library)
        library = link
    others = [
        entry
        for entry in re.split("[ :]", existing)
        if entry and not os.path.basename(entry).startswith(installation.LIBRARY_NAME)
    ]
    return ":".join([*others, str(library)])
