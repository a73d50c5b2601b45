"""A process that answers each line of input with a line of JSON, and stays alive in between."""

import json
import select
import subprocess
import tempfile

from tests import harness


class WorkerError(Exception):
    pass


def launch_arguments(command, settings):
    """settings is None to run without the library, else the variables to set beside it."""
    preload = () if settings is None else (harness.LIBRARY,)
    return harness.launch_arguments(command, settings, preload, simulated=False)


class Worker:
    def __init__(self, arguments, patience=30):
        """Returns at once, so that several workers can start together."""
        self.patience = patience
        self.stderr = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the worker)
        self.process = subprocess.Popen(
            **arguments,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.stderr,
            bufsize=0,
        )
        self.greeting = None

    def wait_until_ready(self):
        if self.greeting is None:
            self.greeting = self.answer()
        return self.greeting

    def ask(self, line):
        self.wait_until_ready()
        try:
            self.process.stdin.write(line.encode() + b"\n")
        except BrokenPipeError:
            self.fail("it has ended")
        return self.answer()

    def answer(self):
        if not select.select([self.process.stdout], [], [], self.patience)[0]:
            self.process.kill()
            self.fail(f"no answer in {self.patience} s")
        line = self.process.stdout.readline()
        try:
            return json.loads(line)
        except ValueError:
            self.fail(f"it answered {line!r}" if line else "it ended")

    def fail(self, reason):
        self.finish()
        self.stderr.seek(0)
        said = self.stderr.read().decode(errors="replace").splitlines()
        said[8:-8] = ["..."] if len(said) > 16 else []
        raise WorkerError("\n".join([f"{reason}, with status {self.process.returncode}", *said]))

    def finish(self):
        """Lets it exit normally, which is when the library completes a trace."""
        self.process.stdin.close()
        try:
            self.process.wait(self.patience)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.finish()
        self.process.stdout.close()
        self.stderr.close()


def finish_together(workers):
    """Tells them all to exit before it waits for any."""
    for worker in workers:
        worker.process.stdin.close()
    for worker in workers:
        worker.finish()
