"""Runs test programs with or without the library, on the simulated or the real driver.

The Makefile sets TEST_BUILD (the build folder), TEST_EMULATOR (a command such as qemu-aarch64)
and TEST_SANITIZER_RUNTIME (a sanitizer runtime that must be loaded first).
"""

import json
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = (ROOT / os.environ.get("TEST_BUILD", "build")).resolve()
LIBRARY = BUILD / "libcudapool.so"
SIMULATOR = BUILD / "sim"
HEADER = ROOT / "interpose/include/cudapool.h"
VERSION = re.search(r'CUDAPOOL_VERSION "(.+)"', HEADER.read_text())[1]
EMULATOR = shlex.split(os.environ.get("TEST_EMULATOR", ""))
SANITIZER_RUNTIME = os.environ.get("TEST_SANITIZER_RUNTIME", "")


def launch_arguments(command, env=None, preload=(LIBRARY,), simulated=True):
    """The args and env that subprocess needs. `env` adds to a clean environment."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("CUDAPOOL_", "CUDASIM_"))}
    variables.update({name: str(value) for name, value in (env or {}).items()})
    loader = {}
    if preload:
        loader["LD_PRELOAD"] = ":".join(str(p) for p in (SANITIZER_RUNTIME, *preload) if p)
    if simulated:
        loader["LD_LIBRARY_PATH"] = str(SIMULATOR)
    command = [str(part) for part in command]
    if not EMULATOR:
        return {"args": command, "env": {**variables, **loader}}
    # The loader's variables are for the emulated program, not for the emulator.
    settings = [part for name, value in loader.items() for part in ("-E", f"{name}={value}")]
    return {"args": EMULATOR + settings + command, "env": variables}


def run(command, env=None, preload=(LIBRARY,), simulated=True, timeout=300, **options):
    """Runs a command to its end and returns the CompletedProcess, with output as text."""
    return subprocess.run(
        **launch_arguments(command, env, preload, simulated),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
        **options,
    )


def run_reported(command, env=None, **options):
    """Like run, and the result's `report` is the JSON report, or None if there was none."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        result = run(command, {"CUDAPOOL_JSON": path, **(env or {})}, **options)
        result.report = json.loads(path.read_text("utf-8")) if path.exists() else None
    return result


def line_of(source, marker):
    """The number of the one line of a source file that holds `marker`."""
    lines = (ROOT / source).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if marker in line)
    return number
