"""A run that a signal ends still reports, and ends as it would have."""

import signal
import time

from tests.preload.support import PATIENCE, Case, functions, read_report, row_of, sizes


class Endings(Case):
    def assert_reported(self, report, number):
        self.assertEqual((report["ended_by"], report["signal"]), ("signal", number))
        self.assertIn("hold_a_block", functions(row_of(report["leaks"], bytes=1000)["stack"]))

    def test_crashes(self):
        raised = signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTERM, signal.SIGPIPE
        for how, number in (
            ("abort", signal.SIGABRT),
            ("segv", signal.SIGSEGV),
            ("segv_in_thread", signal.SIGSEGV),
            ("overflow", signal.SIGSEGV),
            *((int(number), number) for number in raised),
        ):
            with self.subTest(how):
                result = self.play("driver", "crash", how, status=-number, LEAK_EXIT_CODE=9)
                self.assert_reported(result.report, number)
                self.assertIn("signal", result.stderr)

    def interrupt(self, *scenario):
        path = self.folder / "report.json"
        path.unlink(missing_ok=True)
        # A shell's background job starts with this signal ignored, and children inherit that.
        self.addCleanup(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with self.running(*scenario, env={"CUDAPOOL_JSON": path}) as process:
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(PATIENCE), -signal.SIGINT)
        self.assert_reported(read_report(path), signal.SIGINT)

    def test_control_c_when_idle(self):
        self.interrupt("await_signal", 0)

    def test_control_c_while_other_threads_allocate(self):
        self.interrupt("await_signal", 3)

    def test_control_c_inside_an_allocation(self):
        for _ in range(5):
            self.interrupt("allocate_forever")

    def test_trace_is_finished(self):
        path = self.folder / "trace.csv"
        self.play("driver", "crash", "abort", status=-signal.SIGABRT, TRACE=path)
        self.assertIn(",1000,", path.read_text())

    def test_the_programs_handlers_win(self):
        for number in signal.SIGINT, signal.SIGSEGV:
            for when in "before", "after":
                with self.subTest(number.name, installed=when):
                    result = self.play("driver", "own_handler", int(number), when, status=42)
                    self.assertEqual(result.report["ended_by"], "_exit")

    def test_signals_that_the_program_survives(self):
        for scenario in "chaining_handler", "ignored_signal":
            with self.subTest(scenario):
                self.assertEqual(self.play("driver", scenario).report["ended_by"], "exit")


class Requests(Case):
    def request(self, process, number, path):
        path.unlink(missing_ok=True)
        process.send_signal(number)
        deadline = time.monotonic() + PATIENCE
        while not path.exists() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
        return read_report(path)

    def test_report_of_a_running_process(self):
        for threads, name, number in (0, "USR1", signal.SIGUSR1), (3, "sigusr2", signal.SIGUSR2):
            path = self.folder / f"{name}.json"
            env = {"CUDAPOOL_JSON": path, "CUDAPOOL_SIGNAL": name}
            with self.subTest(threads=threads), self.running("await_signal", threads, env=env) as p:
                for _ in range(3):
                    report = self.request(p, number, path)
                    self.assertEqual(report["ended_by"], "request")
                    self.assertIn(1000, sizes(report["leaks"]))
                    self.assertEqual(report["leaked_bytes"], report["memory"][0]["live_bytes"])
                _, text = p.communicate(timeout=PATIENCE)
                self.assertEqual(p.returncode, 0, text)
                self.assertEqual(read_report(path)["ended_by"], "exit")

    def test_signal_that_the_program_handles_is_left_alone(self):
        number = int(signal.SIGUSR1)
        result = self.play("driver", "own_handler", number, "before", SIGNAL="USR1", status=42)
        self.assertIn("CUDAPOOL_SIGNAL", result.stderr)
