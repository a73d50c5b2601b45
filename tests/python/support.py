"""Runs Python under the library, with the stand-ins of site-packages/."""

import sys
import textwrap
from pathlib import Path

from tests import harness
from tests.command.support import RUN, CommandTest, needs_library

MIB = 1 << 20
HERE = Path(__file__).parent
STAND_INS = {
    "PYTHONPATH": f"{HERE / 'site-packages'}:{harness.ROOT / 'scripts/python'}",
    "PYTHONDONTWRITEBYTECODE": 1,
    "TEST_TORCH": harness.SIMULATOR / "torch/libc10_cuda.so",
    "TEST_CUPY": harness.BUILD / "tests/python/cupy/cuda/memory.so",
}


def own_frames(site):
    return [frame for frame in site["stack"] if not frame["folded"]]


def by_line(sites):
    """The bytes at each line of the program's, by the comment on that line."""
    found = {}
    for site in sites:
        frame = own_frames(site)[0]
        line = Path(frame["file"]).read_text().splitlines()[frame["line"] - 1]
        name = line.partition("# ")[2] or line
        found[name] = found.get(name, 0) + site["bytes"]
    return found


@needs_library
class PythonTest(CommandTest):
    def script(self, text, name="job.py"):
        return self.folder / self.write(name, textwrap.dedent(text).lstrip().encode())

    def python(self, *arguments, status=0, env=None, python=sys.executable, **options):
        result = harness.run_reported(
            [python, *arguments], {**STAND_INS, **(env or {})}, cwd=self.folder, **options
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def play(self, text, **options):
        return self.python(self.script(text), **options)

    def under_run(self, text, *flags, env=None, status=0):
        """Leaves its report in r.json."""
        arguments = [*RUN, "--json", "r.json", *flags, "--", sys.executable, self.script(text)]
        result = self.cudapool(*arguments, env={**STAND_INS, **(env or {})})
        self.assertEqual(result.returncode, status, result.stderr)
        return result
