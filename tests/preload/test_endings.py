"""Endings that run no exit handler, series of reports, and files that several hosts name."""

import csv
import errno
import os
import shutil
import signal
import subprocess
import unittest

from tests.preload.support import (
    IN_HANDLER,
    MIB,
    Case,
    needs_native,
    needs_plain_build,
    read_report,
    shown,
)
from tests.service import Service, eventually


class Abrupt(Case):
    def end(self, *arguments, **options):
        return self.play("hosts/abrupt", *arguments, **options)

    def test_exits_report_and_keep_their_status(self):
        for function, name in ("_exit", "_exit"), ("_Exit", "_exit"), ("quick_exit", "quick_exit"):
            with self.subTest(function):
                result = self.end("leave", function, 7, 0, status=7, LEAK_EXIT_CODE=23)
                self.assertEqual(result.report["ended_by"], name)
                self.assertIn(
                    f"ended by {name}, which runs no destructors; 1 block leaked", result.stderr
                )
                self.end("leave", function, 0, 0, status=23, LEAK_EXIT_CODE=23)

    def test_quick_exits_own_handlers_come_first(self):
        self.assert_clean(self.end("leave", "tidy_quick_exit", 0, 0, LEAK_EXIT_CODE=23))

    def test_beside_busy_threads_and_from_a_handler(self):
        for _ in range(5):
            busy = self.end("leave", "_exit", 5, 4, status=5, TRACE=self.folder / "trace.csv")
            self.assertGreaterEqual(busy.report["leaked_bytes"], 1000)
            inside = self.end("leave_from_handler", status=signal.SIGALRM, env=IN_HANDLER)
            self.assertEqual(inside.report["ended_by"], "_exit")
        self.assertEqual(self.files(), ["trace.csv"])

    @needs_native
    def test_every_form_of_exec(self):
        forms = {3: "execv execvp execl execlp", 4: "execve execvpe execle fexecve"}
        for status, names in forms.items():
            for name in names.split():
                with self.subTest(name):
                    result = self.end("replace", name, status=status)
                    self.assertEqual(result.report["ended_by"], "exec")
                    self.assert_leaks(result, [1000])

    @needs_native
    def test_an_exec_that_fails(self):
        missing = self.end("fail_to_replace", "no-such-program")
        self.assertEqual(
            (shown(missing, "errno"), missing.stderr.count("cudapool:")), ([errno.ENOENT], 1)
        )
        script = self.folder / "script"
        script.write_text("#!/no/such/interpreter\n")
        script.chmod(0o755)
        result = self.end("fail_to_replace", script)
        self.assertEqual(
            (shown(result, "errno"), result.report["ended_by"]), ([errno.ENOENT], "exit")
        )
        self.assert_clean(result)

    @needs_plain_build
    def test_children_write_nothing(self):
        result = self.end("children_leave")
        self.assertEqual(result.stderr.count("cudapool:"), 1)
        self.assert_clean(result)

    def test_a_handler_that_raises_its_signal_again(self):
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGABRT:
            for function in "raise", "kill":
                with self.subTest(number.name, function=function):
                    result = self.end(
                        "handle_and_raise", int(number), function, status=-number, env=IN_HANDLER
                    )
                    self.assertEqual(result.report["signal"], number)
                    self.assertEqual(result.stderr.count("cudapool:"), 1)

    @needs_plain_build
    def test_the_request_signal_never_kills(self):
        self.assertEqual(self.end("early_request", SIGNAL="USR1").stderr.count("cudapool:"), 1)


class MidWrite(Case):
    """The process also has a thread that no signal can stop."""

    def end(self, scenario, how, **options):
        status = -signal.SIGABRT if how == "abort" else 0
        result = self.play("hosts/mid_write", scenario, how, status=status, **options)
        self.assertIsNotNone(result.report, result.stderr)
        self.assertEqual(result.report["warnings"], [])
        return result

    def assert_whole_trace(self, scenario, how, last_sizes):
        path = self.folder / "trace.csv"
        path.unlink(missing_ok=True)
        self.end(scenario, how, TRACE=path)
        self.assertEqual(self.files(), ["trace.csv"])
        rows = csv.DictReader(path.read_text().splitlines())
        sizes = [int(row["Size"]) for row in rows if row["Action"] == "allocate"]
        self.assertGreater(path.stat().st_size, 60000)
        self.assertEqual(sizes, [*range(1, len(sizes) - len(last_sizes) + 1), *last_sizes])

    def test_another_thread_is_writing_the_trace(self):
        for how in "_exit", "abort":
            with self.subTest(how):
                self.assert_whole_trace("beside_the_trace", how, [MIB])

    def test_the_ending_thread_is_writing_the_trace(self):
        for how in "_exit", "abort", "exit":
            with self.subTest(how):
                self.assert_whole_trace("inside_the_trace", how, [])

    def test_another_thread_is_writing_a_report(self):
        for how in "_exit", "abort":
            with self.subTest(how):
                self.assert_leaks(self.end("beside_a_report", how), [MIB])


class Series(Case):
    def test_reports_are_numbered_and_the_last_is_the_ending(self):
        service = Service(self, "start", "device 1M", INTERVAL="0.1", JSON=self.folder / "r%n.json")
        eventually((self.folder / "r3.json").exists, "three were written")
        self.assertEqual(service.finish(), 0)
        names = [f"r{number + 1}.json" for number in range(len(self.files()))]
        endings = [read_report(self.folder / name)["ended_by"] for name in names]
        self.assertEqual(endings, ["request"] * (len(names) - 1) + ["exit"])

    def test_without_a_number_one_file_is_replaced(self):
        service = Service(self, "start", INTERVAL="100ms", JSON=self.folder / "r.json")
        eventually(lambda: service.stderr.count("running;") > 2, "three were written")
        service.finish()
        self.assertEqual(self.files(), ["r.json"])

    def test_it_needs_the_thread(self):
        self.assertIn("CUDAPOOL_INTERVAL needs", self.steps("", INTERVAL=1, BACKGROUND=0).stderr)

    def test_times_as_people_type_them(self):
        for value in "500ms", "1.5", "2 s", "5MIN", "1h", '"10s"', "None", "0":
            self.assertNotIn("cannot be read", self.steps("", IDLE_TIMEOUT=value).stderr, value)
        for value in "soon", "-1", "1,5s", "5 days":
            self.assertIn(
                "expected a time such as", self.steps("", IDLE_TIMEOUT=value).stderr, value
            )


def can_unshare():
    command = ["unshare", "--net", "--pid", "--fork", "true"]
    return shutil.which("unshare") and not subprocess.run(command, capture_output=True).returncode


@needs_native
@needs_plain_build
@unittest.skipUnless(can_unshare(), "needs the right to make namespaces")
class Hosts(Case):
    def test_ranks_with_one_path_and_one_pid_all_keep_their_reports(self):
        old = self.folder / "r.json"
        old.write_text("of an earlier run")
        os.utime(old, (0, 0))
        host = ["unshare", "--net", "--pid", "--fork", "--kill-child"]
        ranks = [
            Service(self, "start", prefix=host, JSON=old, env={"RANK": rank}) for rank in range(6)
        ]
        for rank in ranks:
            rank.process.stdin.close()
        for rank in ranks:
            rank.process.wait()
        found = sorted(read_report(self.folder / name)["rank"] for name in self.files())
        self.assertEqual(found, list(range(6)))
