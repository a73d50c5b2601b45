"""Runs one program on the real driver and collects all that it left behind."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests import harness

SITE_LISTS = ("errors", "leaks", "kept", "peak")


@dataclass
class Run:
    command: str
    status: object  # the exit status, or a sentence if it was stopped
    stdout: str
    stderr: str
    text: str  # the text report
    json: str  # the JSON report

    @property
    def report(self):
        return json.loads(self.json)

    def describe(self):
        parts = {"stdout": self.stdout, "stderr": self.stderr, "text report": self.text}
        with contextlib.suppress(ValueError):
            parts["JSON report"] = outline(self.report)
        sections = [f"[{name}]\n{clip(text)}" for name, text in parts.items() if text.strip()]
        return "\n".join([f"$ {self.command}", f"status: {self.status}", *sections])


def execute(command, env, preload, timeout):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = {"CUDAPOOL_REPORT": folder / "%p.txt", "CUDAPOOL_JSON": folder / "%p.json"}
        arguments = harness.launch_arguments(command, {**paths, **env}, preload, simulated=False)
        # Files, because a child that outlives the program would keep a pipe open.
        with open(folder / "stdout", "wb") as stdout, open(folder / "stderr", "wb") as stderr:
            process = subprocess.Popen(
                **arguments,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            status = f"stopped after {timeout} s"
        settings = [f"LD_PRELOAD={path}" for path in preload] + [f"{k}={env[k]}" for k in env]
        report = main_report(folder, process.pid)
        files = (folder / "stdout", folder / "stderr", report.with_suffix(".txt"), report)
        return Run(shlex.join(settings + arguments["args"]), status, *map(read, files))


def main_report(folder, pid):
    """The process's own report or, if it is a tool that started the program, the largest."""
    own = folder / f"{pid}.json"
    if '"allocations"' in read(own):
        return own
    return max(folder.glob("*.json"), key=lambda path: path.stat().st_size, default=own)


def read(path):
    return path.read_text("utf-8", "replace") if path.exists() else ""


def clip(text, most=50):
    lines = [line[:240] for line in text.rstrip().splitlines()]
    if len(lines) > most:
        lines[most // 2 : -most // 2] = [f"... {len(lines) - most} lines left out ..."]
    return "\n".join("    " + line for line in lines)


def outline(report):
    """The parts of a JSON report that the tests read, one entry to a line."""
    lines = [scalars(report), f"warnings: {report.get('warnings')}"]
    for key in ("memory", "pools", "arenas"):
        lines += [f"{key}: {scalars(entry)}" for entry in report.get(key, [])]
    for key in SITE_LISTS:
        for site in report.get(key, [])[:8]:
            lines += [f"{key}: {scalars(site)}", "    " + outline_stack(site.get("stack", []))]
    return "\n".join(lines)


def scalars(entry):
    return " ".join(f"{k}={v}" for k, v in entry.items() if v and not isinstance(v, (list, dict)))


def outline_stack(stack):
    """From just inside the user's frame outwards. Folded frames are in brackets."""
    first = next((i for i, frame in enumerate(stack) if not frame.get("folded")), 0)
    names = []
    for frame in stack[max(first - 2, 0) : first + 6]:
        place = f"{Path(frame.get('file') or frame.get('module') or '?').name}:{frame.get('line')}"
        names.append(f"({place})" if frame.get("folded") else place)
    return f"{len(stack)} frames: " + " < ".join(names)
