"""Where reports go, and in what form."""

import contextlib
import os
import pty
import resource
import shutil
import socket
import subprocess

from tests import harness
from tests.preload.support import (
    BUILT,
    PATIENCE,
    Case,
    command,
    needs_native,
    read_report,
    row_of,
    sizes,
)

RANKS = "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"
ODD_NAME = os.fsdecode(b'caf\xc3\xa9 "q" \\ \x1b[31m \xff\t%s')


def run_into(stream, *arguments, env=None):
    """Runs the driver program with both its outputs on one stream."""
    launch = harness.launch_arguments(command("driver", *arguments), env)
    return subprocess.run(**launch, stdout=stream, stderr=stream, timeout=PATIENCE).returncode


class Streams(Case):
    def test_destinations(self):
        path = self.folder / "report.txt"
        for destination, expected in (
            ("stderr", [False, True, False]),
            ("stdout", [True, False, False]),
            ("none", [False, False, False]),
            (path, [False, False, True]),
        ):
            with self.subTest(destination):
                result = self.steps("device=1K", REPORT=destination)
                texts = result.stdout, result.stderr, path.read_text() if path.exists() else ""
                self.assertEqual(["leaked" in text for text in texts], expected)

    def test_buffered_output_comes_first_and_is_never_replaced(self):
        log = self.folder / "log"
        for destination in "stderr", "/dev/stdout", log:
            with self.subTest(destination):
                with log.open("w") as stream:
                    run_into(stream, "buffered_output", env={"CUDAPOOL_REPORT": destination})
                self.assertRegex(log.read_text(), "^the program's last words\n.*leaked")

    def on_terminal(self, **env):
        reader, terminal = pty.openpty()
        run_into(terminal, "steps", "device=1K", env={"TERM": "xterm", "NO_COLOR": "", **env})
        os.close(terminal)
        text = b""
        with contextlib.suppress(OSError):  # how a terminal says that it has ended
            while piece := os.read(reader, 4096):
                text += piece
        os.close(reader)
        self.assertIn(b"leaked", text)
        return text

    def test_colour_only_on_a_terminal_that_wants_it(self):
        self.assertIn(b"\x1b[", self.on_terminal())
        self.assertNotIn(b"\x1b", self.on_terminal(NO_COLOR=1))
        self.assertNotIn(b"\x1b", self.on_terminal(TERM="dumb"))
        self.assertNotIn("\x1b", self.steps("device=1K", env={"TERM": "xterm"}).stderr)

    def test_stderr_that_nobody_reads_does_not_end_the_program(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        env = {"CUDAPOOL_JSON": self.folder / "report.json", "CUDAPOOL_FILL": "worth a warning"}
        steps = "device=1K", "device=99G", "wait"
        with self.running("steps", *steps, env=env, stderr=writer) as process:
            process.communicate(timeout=PATIENCE)
        self.assertEqual(process.returncode, 0)
        self.assertEqual(read_report(self.folder / "report.json")["leaked_blocks"], 1)

    def test_odd_bytes_stay_text(self):
        program = shutil.copy(BUILT / "api", self.folder / ODD_NAME)
        result = self.play(program, "scopes", ODD_NAME, preload=(), FILL=ODD_NAME)
        leak = row_of(result.report["leaks"], bytes=2)
        for text in result.report["program"], leak["scope"], leak["stack"][0]["module"]:
            self.assertRegex(text, r'café "q" \\ .*%s$')
        self.assertEqual(leak["stack"][0]["function"], "allocate")
        self.assertIn("café", result.stderr)
        self.assertNotIn("\x1b", result.stderr)


class Files(Case):
    def test_placeholders(self):
        self.steps("device=1K", JSON=self.folder / "%h-%p-100%%.json")
        (name,) = self.files()
        pid = read_report(self.folder / name)["pid"]
        self.assertEqual(name, f"{socket.gethostname()}-{pid}-100%.json")

    def test_rank_from_each_launcher(self):
        for rank, variable in enumerate(RANKS, 10):
            with self.subTest(variable):
                env = {**dict.fromkeys(RANKS, ""), variable: rank}
                self.steps("device=1K", JSON=self.folder / "%r.json", env=env)
                self.assertEqual(read_report(self.folder / f"{rank}.json")["rank"], rank)

    def test_relative_path_is_from_where_the_program_started(self):
        (self.folder / "elsewhere").mkdir()
        self.steps("chdir=elsewhere device=1K", JSON="report.json", cwd=self.folder)
        self.assertEqual(self.files(), ["elsewhere", "report.json"])

    def test_unwritable_path_falls_back_to_stderr_with_the_reason(self):
        os.mkfifo(self.folder / "pipe")
        for path, reason in (
            (self.folder / "missing" / "report", "No such file"),
            (self.folder, "directory"),
            ("/dev/full", "No space"),
            (self.folder / "pipe", "pipe"),
        ):
            with self.subTest(path):
                text = self.steps("device=1K", REPORT=path).stderr
                self.assertRegex(text, f"{path}.*{reason}")
                self.assertIn("leaked", text)

    def test_unwritable_trace(self):
        result = self.steps("device=1K", TRACE=self.folder / "missing" / "trace")
        self.assertRegex(result.report["warnings"][0], "trace.*No such file")

    def old_report(self):
        path = self.folder / "report.json"
        path.write_text("old")
        os.utime(path, (0, 0))
        return path

    def test_replaced_through_a_link_and_with_its_mode(self):
        path, link = self.old_report(), self.folder / "link.json"
        path.chmod(0o600)
        link.symlink_to(path.name)
        self.steps("device=1K", JSON=link)
        self.assertEqual(read_report(path)["leaked_blocks"], 1)
        self.assertEqual(path.stat().st_mode & 0o777, 0o600)
        self.assertEqual(self.files(), ["link.json", "report.json"])

    def test_write_that_fails_half_way_leaves_the_old_file(self):
        path, smallest = self.old_report(), 200
        env = {"CUDAPOOL_JSON": path}
        with self.running("steps", "device=1K", "wait", env=env) as process:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (smallest, smallest))
            _, text = process.communicate(timeout=PATIENCE)
        self.assertEqual(process.returncode, 0)
        self.assertIn("too large", text)
        self.assertEqual((path.read_text(), self.files()), ("old", ["report.json"]))

    def test_second_run_replaces_the_first(self):
        path = self.folder / "report.json"
        for size in 1000, 2000:
            self.steps(f"device={size}", JSON=path)
        self.assertEqual((self.files(), read_report(path)["leaked_bytes"]), ([path.name], 2000))

    @needs_native
    def test_parent_and_child_each_keep_a_report(self):
        for when, scenario in (
            ("before", "parent_and_child"),
            ("during", "parent_and_child"),
            ("after", "parent_and_orphan"),
        ):
            with self.subTest(child_runs=when):
                (self.folder / when).mkdir()
                path = self.folder / when / "report.json"
                # The child holds the output pipes, so this waits for it too.
                self.play("driver", scenario, when, JSON=path)
                leaks = [sizes(read_report(file)["leaks"]) for file in path.parent.iterdir()]
                self.assertCountEqual(leaks, [[111], [222]])
                if when != "before":
                    self.assertEqual(read_report(path)["leaked_bytes"], 111)
