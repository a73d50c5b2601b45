"""Starts the command, and holds what its tests share."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tests import harness

SCRIPTS = harness.ROOT / "scripts"
COMMAND = [sys.executable, str(SCRIPTS / "cudapool")]
RUN = ["run", "--library", str(harness.LIBRARY)]
TIMEOUT = 300

needs_library = unittest.skipIf(
    harness.EMULATOR or harness.SANITIZER_RUNTIME,
    "Python cannot load a library built for a sanitizer or another processor",
)


def environment(extra=None):
    """A clean environment in which programs find the simulated driver."""
    return harness.launch_arguments([], extra, preload=())["env"]


class CommandTest(unittest.TestCase):
    """Each test has a folder of its own, in which the command runs."""

    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()

    def write(self, name, content):
        """Saves bytes as they are and anything else as JSON. Returns the name."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # ext4 flushes a file that is overwritten
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return name

    def read(self, name):
        return (self.folder / name).read_text("utf-8")

    def cudapool(self, *arguments, env=None, command=COMMAND, **options):
        return subprocess.run(
            [*command, *map(str, arguments)],
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
            cwd=self.folder,
            env=environment(env),
            encoding="utf-8",
            timeout=TIMEOUT,
        )

    def output(self, *arguments, status=0, **options):
        """What a call prints, given that it ends with `status` and has no complaint."""
        result = self.cudapool(*arguments, **options)
        self.assertEqual((result.returncode, result.stderr), (status, ""), result.stdout)
        return result.stdout

    def assert_refused(self, result, cause, status=2):
        self.assertRegex(result.stderr, r"\Acudapool: [^\n]+\n\Z")
        self.assertIn(cause, result.stderr)
        self.assertEqual(result.returncode, status)

    def assert_row(self, text, *cells):
        """One line of a table is these cells, however they are padded."""
        rows = [" ".join(line.split()) for line in text.splitlines()]
        self.assertIn(" ".join(cells), rows, "\n" + text)
