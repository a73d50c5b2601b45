"""Starts cudapool-replay, writes traces for it and reads its summary."""

import re
import subprocess
import unittest

from tests import harness

REPLAY = harness.BUILD / "cudapool-replay"
HEADER = "Thread,Time,Action,Pointer,Size,Stream\n"
MIB = 1 << 20
FITS, DOES_NOT_FIT, TROUBLE = range(3)


def row(action, pointer, size):
    pointer = hex(pointer) if isinstance(pointer, int) else pointer
    return f"1137,08:45:00.407716,{action},{pointer},{size},0x0\n"


def allocate(pointer, size):
    return row("allocate", pointer, size)


def free(pointer, size):
    return row("free", pointer, size)


def trace(*rows):
    return HEADER + "".join(rows)


def settings(options):
    return {f"CUDAPOOL_{name.upper()}": value for name, value in options.items()}


def launch_arguments(arguments, options):
    return harness.launch_arguments([REPLAY, *arguments], settings(options), (), simulated=False)


def replay(content=b"", arguments=("-",), stdout=subprocess.PIPE, **options):
    """Runs the command with `content` as its input. limit="1G" sets CUDAPOOL_LIMIT."""
    result = subprocess.run(
        **launch_arguments(arguments, options),
        input=content if isinstance(content, bytes) else content.encode(),
        stdout=stdout,
        stderr=subprocess.PIPE,
        timeout=300,
    )
    result.stdout, result.stderr = (result.stdout or b"").decode(), result.stderr.decode()
    return result


def figures(summary):
    """Each row's exact number by its label. A hit rate is (hits, requests)."""
    found = {}
    for label, value in re.findall(r"^  ([A-Z][a-z ]+?)  +(.*)$", summary, re.MULTILINE):
        exact = re.search(r"\((.*)\)", value)
        text = (exact[1] if exact else value).replace(",", "")
        numbers = tuple(int(number) for number in re.findall(r"\d+", text))
        found[label] = numbers[0] if len(numbers) == 1 else numbers
    return found


class ReplayTest(unittest.TestCase):
    maxDiff = None

    def figures_of(self, content, arguments=("-",), status=FITS, **options):
        """The figures of a replay that ends with `status` and has no complaint."""
        result = replay(content, arguments, **options)
        self.assertEqual((result.returncode, result.stderr), (status, ""), result.stdout)
        return figures(result.stdout)

    def assert_refused(self, result, cause):
        self.assertRegex(result.stderr, r"\Acudapool-replay: [^\n]+\n\Z")
        self.assertIn(cause, result.stderr)
        self.assertEqual((result.returncode, result.stdout), (TROUBLE, ""))
