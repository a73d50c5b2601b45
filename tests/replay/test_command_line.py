"""Flags, options, files and exit statuses."""

import tempfile
from pathlib import Path

from tests import harness

from .support import FITS, MIB, ReplayTest, allocate, replay, trace

ONE_BLOCK = trace(allocate(0x1000, MIB))


class CommandLine(ReplayTest):
    def test_help_names_the_flags_and_the_exit_statuses(self):
        result = replay(arguments=["--help"])
        self.assertEqual((result.returncode, result.stderr), (FITS, ""))
        for part in ("--device-memory SIZE", "(80G)", "CUDAPOOL_LIMIT", "Exit status"):
            self.assertIn(part, result.stdout)

    def test_version_is_the_librarys(self):
        self.assertEqual(
            replay(arguments=["--version"]).stdout, f"cudapool-replay {harness.VERSION}\n"
        )

    def test_a_file_reads_like_standard_input(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "träce 1.csv"
            path.write_text(ONE_BLOCK)
            self.assertEqual(self.figures_of("", [path]), self.figures_of(ONE_BLOCK))

    def test_percentages_refer_to_the_device_memory(self):
        for arguments, verdict in [
            ([], "under a limit of 40.0 GiB on a GPU of 80.0 GiB"),
            (["--device-memory", "24 GiB"], "under a limit of 12.0 GiB on a GPU of 24.0 GiB"),
            (["--device-memory=0.5g"], "under a limit of 256 MiB on a GPU of 512 MiB"),
        ]:
            self.assertIn(verdict, replay(ONE_BLOCK, ["-", *arguments], limit="50%").stdout)

    def test_bad_usage(self):
        for arguments, cause in [
            ([], "expected one trace"),
            (["a.csv", "b.csv"], "expected one trace"),
            (["--limit", "1G", "-"], "--limit is not an option"),
            (["-xy", "-"], "-x is not an option"),
            (["-", "--device-memory"], "needs a size"),
            (["--device-memory", "80", "-"], '"80"; expected a size'),
            (["--device-memory", "50%", "-"], '"50%"; expected a size'),
            (["--device-memory", "lots", "-"], '"lots"; expected a size'),
        ]:
            with self.subTest(arguments):
                self.assert_refused(replay(ONE_BLOCK, arguments), cause)

    def test_a_bad_option_stops_the_replay(self):
        result = replay(ONE_BLOCK, limit="2 gigs")
        self.assert_refused(result, "CUDAPOOL_LIMIT=2 gigs cannot be read; expected a size")
        self.assertNotIn("Using", result.stderr)
        self.assert_refused(replay(ONE_BLOCK, limt="2G"), "CUDAPOOL_LIMT is not an option")

    def test_a_file_that_cannot_be_read(self):
        with tempfile.TemporaryDirectory() as folder:
            self.assert_refused(replay(arguments=[folder]), f"{folder}: Is a directory")
            self.assert_refused(replay(arguments=[f"{folder}/a\nb"]), r"a\x0ab: No such file")

    def test_output_that_cannot_be_written(self):
        with open("/dev/full", "wb") as full:
            self.assert_refused(replay(ONE_BLOCK, stdout=full), "No space left on device")
