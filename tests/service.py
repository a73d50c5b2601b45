"""Drives tests/preload/hosts/service.c, for tests of several live processes."""

import select
import subprocess
import tempfile
import time

from tests import harness

PROGRAM = harness.BUILD / "tests/preload/hosts/service"
PATIENCE = 120


def eventually(condition, what, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.02)
    return result


class Service:
    """An option LIMIT=... sets CUDAPOOL_LIMIT. It is killed when the test ends."""

    simulated = True

    def __init__(self, test, *lines, env=None, prefix=(), **options):
        settings = {f"CUDAPOOL_{name}": value for name, value in options.items()}
        launch = harness.launch_arguments(
            [*prefix, PROGRAM, "serve"], {**settings, **(env or {})}, simulated=self.simulated
        )
        self._errors = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self.process = subprocess.Popen(**launch, **pipes, text=True, bufsize=1)
        self.pid = self.process.pid
        test.addCleanup(self._errors.close)
        test.addCleanup(self.kill)
        self.do(*lines)

    def send(self, line):
        self.process.stdin.write(f"{line}\n")

    def answer(self):
        if not select.select([self.process.stdout], [], [], PATIENCE)[0]:
            raise AssertionError(f"it hangs: {self.stderr}")
        words = self.process.stdout.readline().split()
        if not words:
            raise AssertionError(f"it ended with {self.process.wait()}: {self.stderr}")
        return int(words[1])

    def ask(self, line):
        self.send(line)
        return self.answer()

    def do(self, *lines):
        for line in lines:
            if result := self.ask(line):
                raise AssertionError(f"{line} gave {result}: {self.stderr}")

    @property
    def stderr(self):
        self._errors.seek(0)
        return self._errors.read()

    def finish(self):
        self.process.communicate(timeout=PATIENCE)
        return self.process.returncode

    def kill(self):
        with self.process:
            self.process.kill()
