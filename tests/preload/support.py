"""What the preload tests share. The programs that they run are in programs/."""

import contextlib
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests import harness

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
OUT_OF_MEMORY = 2
BUILT = harness.BUILD / "tests" / "preload"
SANITIZERS = os.environ.get("TEST_SANITIZE", "")
SANITIZED = bool(SANITIZERS or harness.SANITIZER_RUNTIME)
PATIENCE = 120  # seconds after which a program counts as hung

# The library takes only the signals that nobody handles, and the sanitizers would handle these.
_NO_HANDLERS = "handle_segv=0:handle_sigbus=0:handle_sigfpe=0:handle_sigill=0"
SANITIZER_OPTIONS = {
    name: f"{os.environ.get(name, '')}:{_NO_HANDLERS}"
    for name in ("ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS")
}
# For programs that call CUDA from a signal handler on purpose.
IN_HANDLER = {"TSAN_OPTIONS": SANITIZER_OPTIONS["TSAN_OPTIONS"] + ":report_signal_unsafe=0"}

needs_native = unittest.skipIf(harness.EMULATOR, "needs programs that run without an emulator")
needs_plain_build = unittest.skipIf(
    SANITIZED, "a sanitizer replaces the allocator, and loads first"
)


def command(program, *arguments):
    return [BUILT / program, *arguments]


def shown(result, name):
    """The values of the program's "name value" lines."""
    lines = (line.split() for line in result.stdout.splitlines())
    return [int(words[1]) for words in lines if len(words) == 2 and words[0] == name]


def sizes(rows):
    return sorted(row["bytes"] for row in rows)


def functions(stack):
    return [frame["function"] for frame in stack]


def row_of(rows, **wanted):
    """The one row of a report's list that has these values."""
    found = [row for row in rows if all(row[key] == value for key, value in wanted.items())]
    if len(found) != 1:
        raise AssertionError(f"{len(found)} rows have {wanted} in {rows}")
    return found[0]


def read_report(path):
    return json.loads(Path(path).read_text("utf-8"))


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def play(self, program, *arguments, status=0, env=None, preload=(harness.LIBRARY,), **options):
        """Runs a scenario and checks its exit status, unless that is None. An option LIMIT=... sets
        CUDAPOOL_LIMIT; those in lower case are for harness.run."""
        settings = {f"CUDAPOOL_{name}": options.pop(name) for name in [*options] if name.isupper()}
        result = harness.run_reported(
            command(program, *arguments),
            {**SANITIZER_OPTIONS, **settings, **(env or {})},
            preload=preload,
            timeout=options.pop("timeout", PATIENCE),
            **options,
        )
        if status is not None:
            self.assertEqual(result.returncode, status, result.stderr)
        return result

    def steps(self, text, **options):
        """Runs the steps that programs/steps.c describes."""
        return self.play("driver", "steps", *text.split(), **options)

    def linked(self, *arguments, **options):
        """Runs a scenario of the program that is linked with the library, with no preload."""
        return self.play("api", *arguments, preload=(), **options)

    @contextlib.contextmanager
    def running(self, *arguments, env, stderr=subprocess.PIPE):
        """A scenario of the driver program, from when it says that it is ready."""
        launch = harness.launch_arguments(
            command("driver", *arguments), {**SANITIZER_OPTIONS, **env}
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        with subprocess.Popen(**launch, **pipes, text=True) as process:
            try:
                self.assertIn("ready 0\n", iter(process.stdout.readline, ""))
                yield process
            finally:
                process.kill()

    def assert_at(self, frame, source, marker):
        """The frame is at the line of tests/preload/SOURCE that holds the marker."""
        expected = Path(source).name, harness.line_of(f"tests/preload/{source}", marker)
        self.assertEqual((Path(frame["file"] or "").name, frame["line"]), expected, frame)

    def assert_leaks(self, result, expected):
        self.assertEqual(sizes(result.report["leaks"]), sorted(expected), result.stderr)

    def assert_clean(self, result):
        self.assert_leaks(result, [])
        self.assertEqual(result.report["errors"], [])
