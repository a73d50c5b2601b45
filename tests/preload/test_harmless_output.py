"""Reports, warnings and the trace never hold up the program or write into its files."""

import contextlib
import csv
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict

from tests import harness
from tests.preload.support import (
    MIB,
    PATIENCE,
    SANITIZER_OPTIONS,
    Case,
    command,
    needs_native,
    needs_plain_build,
    read_report,
)

HOST = "hosts/output"


class PipeCase(Case):
    def pipe_with_a_reader(self):
        path = self.folder / "pipe"
        os.mkfifo(path)
        reader = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self.addCleanup(os.close, reader)
        return path, reader

    def full_pipe(self):
        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, writer)
        os.set_blocking(writer, False)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(writer, bytes(4096))
        os.set_blocking(writer, True)
        return writer

    @contextlib.contextmanager
    def reading_slowly(self, reader, size, pause):
        """Yields a list that has all the pieces afterwards."""
        pieces, has_ended = [], threading.Event()

        def read():
            while True:
                is_last = has_ended.is_set()
                try:
                    pieces.append(os.read(reader, 1 << 20 if is_last else size))
                except BlockingIOError:
                    if is_last:
                        return
                time.sleep(pause)

        thread = threading.Thread(target=read)
        thread.start()
        try:
            yield pieces
        finally:
            has_ended.set()
            thread.join()


class FatalSignals(PipeCase):
    def test_stalled_stderr_and_a_repeated_signal(self):
        path = self.folder / "report.json"
        env = {"CUDAPOOL_JSON": path}
        with self.running("await_signal", 0, env=env, stderr=self.full_pipe()) as process:
            process.send_signal(signal.SIGTERM)
            process.send_signal(signal.SIGTERM)
            self.assertEqual(process.wait(PATIENCE), -signal.SIGTERM)
        self.assertEqual(read_report(path)["signal"], signal.SIGTERM)

    @needs_native
    def test_other_threads_stop_even_with_every_signal_blocked(self):
        path = self.folder / "pipe"
        os.mkfifo(path)
        self.play(HOST, "outlive_a_crash", path, JSON=path, status=-signal.SIGABRT)

    @needs_plain_build
    def test_a_report_that_never_ends_is_abandoned(self):
        path, reader = self.pipe_with_a_reader()
        with self.reading_slowly(reader, 512, 0.01) as pieces:
            self.play(HOST, "crash_with_many_stacks", 3000, JSON=path, status=-signal.SIGABRT)
        self.assertNotIn(b'"arenas"', b"".join(pieces))

    @needs_plain_build
    def test_signal_that_is_blocked_again_after_its_handler(self):
        self.play(HOST, "signal_in_sigsuspend", status=-signal.SIGTERM)


class StandardError(PipeCase):
    def file_after(self, action, **options):
        path = self.folder / action
        self.result = self.play(HOST, "replace_stderr", action, path, **options)
        return path.read_text()

    def test_a_file_that_took_its_number_is_left_alone(self):
        for action in "close", "fclose", "close_first":
            for report in "stderr", "/dev/stderr":
                with self.subTest(action, report=report):
                    text = self.file_after(action, REPORT=report, TRACE=self.folder / "trace")
                    self.assertEqual(text, "DATA\n")
                    self.assertEqual(self.result.report["leaked_blocks"], 1)

    def test_the_json_says_why_there_is_no_text(self):
        self.file_after("close")
        self.assertIn("closed or replaced stderr", self.result.report["warnings"][0])

    def test_a_redirection_is_followed(self):
        for action in "dup2", "dup2_and_close", "freopen":
            with self.subTest(action):
                self.assertRegex(self.file_after(action), "(?s)^DATA\n.*out of memory.*leaked")

    def test_a_file_that_is_named_gets_the_report(self):
        text = self.file_after("dup2_and_close", REPORT=self.folder / "dup2_and_close")
        self.assertRegex(text, "(?s)^DATA\n.*leaked")

    def test_a_stalled_one_holds_up_neither_warnings_nor_exit(self):
        env = {"CUDAPOOL_FILL": "worth a warning", **SANITIZER_OPTIONS}
        launch = harness.launch_arguments(command("driver", "steps", "device=99G"), env)
        result = subprocess.run(
            **launch, stdout=subprocess.DEVNULL, stderr=self.full_pipe(), timeout=PATIENCE
        )
        self.assertEqual(result.returncode, 0)


class Trace(PipeCase):
    def assert_in_order(self, text, threads, blocks):
        by_thread = defaultdict(list)
        for row in csv.DictReader(text.splitlines()):
            by_thread[row["Thread"]].append(int(row["Size"]))
        expected = [size for size in range(1, blocks + 1) for _ in ("allocate", "free")]
        self.assertEqual([sizes == expected for sizes in by_thread.values()], [True] * threads)

    def test_a_slow_reader_gets_every_row(self):
        path, reader = self.pipe_with_a_reader()
        with self.reading_slowly(reader, 16384, 0.002) as pieces:
            result = self.play(HOST, "trace_rows", 3, 8000, TRACE=path, STACK_DEPTH=0)
        self.assert_in_order(b"".join(pieces).decode(), 3, 8000)
        self.assertEqual(result.report["warnings"], [])

    def test_a_file_gets_every_row(self):
        path = self.folder / "trace"
        self.play(HOST, "trace_rows", 3, 8000, TRACE=path, STACK_DEPTH=0)
        self.assert_in_order(path.read_text(), 3, 8000)

    def test_one_call_with_many_rows(self):
        path = self.folder / "trace"
        self.play(HOST, "trace_a_reset", 40000, TRACE=path, STACK_DEPTH=0)
        self.assertEqual(path.read_text().count(",free,"), 40000)

    @needs_plain_build
    def test_a_stalled_reader_gets_the_start_and_the_loss_is_counted(self):
        path, reader = self.pipe_with_a_reader()
        blocks = 250000
        env = {"CUDAPOOL_TRACE": path, "CUDAPOOL_STACK_DEPTH": 0}
        launch = harness.launch_arguments(command(HOST, "trace_rows", 1, blocks), env)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(**launch, **pipes, text=True) as process:
            self.assertEqual(process.stdout.readline(), "ready 0\n")
            with self.reading_slowly(reader, MIB, 0) as pieces:
                _, text = process.communicate(timeout=PATIENCE)
        trace = b"".join(pieces)
        lost = int(re.search(r"lacks its last ([\d,]+) rows", text)[1].replace(",", ""))
        self.assertEqual(trace.count(b"\n") - 1 + lost, 2 * blocks)
        self.assertTrue(16 * MIB * 0.99 < len(trace) < 17 * MIB, len(trace))

    def test_a_crash_beside_threads_that_write_it(self):
        path = self.folder / "trace"
        self.play(HOST, "trace_until_a_crash", TRACE=path, status=-signal.SIGABRT)
        lines = path.read_text().splitlines()
        self.assertEqual({line.count(",") for line in lines}, {5})
        self.assertGreaterEqual(sum(line.endswith(",1,0x0") for line in lines), 10000)


class LargeReports(Case):
    def test_sites_past_the_bound_are_classed_and_summed(self):
        path, rules, stacks = self.folder / "report.json", self.folder / "rules", 6000
        rules.write_text("leak:nothing\nleak:accepted_leak\n")
        self.play(HOST, "many_stacks", stacks, JSON=path, SUPPRESSIONS=rules)
        report = read_report(path)
        *listed, rest = report["leaks"]
        self.assertEqual(len(listed) + rest["summed_sites"], stacks)
        self.assertEqual((rest["bytes"], rest["stack"]), (512 * rest["summed_sites"], []))
        self.assertEqual(report["leaked_bytes"], 512 * stacks)
        self.assertEqual(sum(row["bytes"] for row in report["peak"]), 512 * stacks + 1)
        self.assertEqual([row["pattern"] for row in report["suppressed"]], ["accepted_leak"])
        self.assertLess(path.stat().st_size, 33 * MIB)
        export = [sys.executable, harness.ROOT / "scripts/cudapool", "export", "--sites", "leaks"]
        folded = subprocess.check_output([*export, path], text=True)
        self.assertIn(f"(other sites) {rest['bytes']}\n", folded)

    def test_long_names_are_cut_and_arenas_counted(self):
        report = self.play(HOST, "long_names", 800, REPORT="none").report
        self.assertEqual({row["name"] for row in report["arenas"]}, {"\1" * 4096 + "..."})
        self.assertEqual(len(report["arenas"]) + report["arenas_omitted"], 800)
        self.assertLess(len(json.dumps(report)), 17 * MIB)
