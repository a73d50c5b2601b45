"""`cudapool run` as a launcher. test_end_to_end.py gives it a CUDA program."""

import os
import pty
import signal
import subprocess
import sys

from tests import harness

from .support import COMMAND, RUN, TIMEOUT, CommandTest, environment, needs_library

# Prints the number of each signal that it gets, until SIGTERM.
LISTENER = """
import signal, sys
awaited = {signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", flush=True)
while (number := signal.sigwait(awaited)) != signal.SIGTERM:
    print(int(number), flush=True)
sys.exit(7)
"""


@needs_library
class Options(CommandTest):
    def variables(self, *flags, env=None):
        result = self.cudapool(*RUN, *flags, "--", "env", "-0", env=env)
        self.assertEqual(result.returncode, 0, result.stderr)
        return dict(entry.split("=", 1) for entry in result.stdout.split("\0") if entry)

    def assert_not_started(self, flags, cause, **options):
        result = self.cudapool(*RUN, *flags, "--", "echo", "started", **options)
        self.assert_refused(result, cause, 125)
        self.assertEqual(result.stdout, "")

    def test_flags_set_variables_and_win_over_them(self):
        given = {"CUDAPOOL_LIMIT": "1G", "CUDAPOOL_FILL": "zero"}
        variables = self.variables("--limit", "512 MiB", "--max-idle=5%", env=given)
        self.assertEqual(variables["CUDAPOOL_LIMIT"], "512 MiB")
        self.assertEqual(variables["CUDAPOOL_MAX_IDLE"], "5%")
        self.assertEqual(variables["CUDAPOOL_FILL"], "zero")

    def test_nothing_else_is_added_to_the_environment(self):
        given = {"LANG": "C", "LC_ALL": "", "LC_CTYPE": ""}
        added = dict(self.variables(env=given).items() - environment(given).items())
        self.assertEqual(
            sorted(added), ["CUDAPOOL_JOB", "CUDAPOOL_RUN_FOLDER", "LD_PRELOAD", "PYTHONPATH"]
        )
        given["CUDAPOOL_TENSORS"] = "0"
        variables = self.variables(env=given)
        del variables["LD_PRELOAD"], variables["CUDAPOOL_RUN_FOLDER"], variables["CUDAPOOL_JOB"]
        self.assertEqual(variables, environment(given))

    def test_existing_preload_is_kept_and_ours_is_not_doubled(self):
        variables = self.variables(env={"LD_PRELOAD": f"{harness.LIBRARY} libm.so.6"})
        self.assertEqual(variables["LD_PRELOAD"], f"libm.so.6:{harness.LIBRARY}")

    def test_bad_options_stop_it_before_the_program_starts(self):
        self.assert_not_started(["--limit", "lots"], "--limit cannot be 'lots'; it accepts ")
        self.assert_not_started(["--mode", "fast"], "track")
        self.assert_not_started(["--limt", "1G"], "unknown option --limt; did you mean --limit?")
        self.assert_not_started(["--limit"], "--limit needs a value")

    def test_bad_library(self):
        self.assert_not_started(["--library", "none.so"], "no library at")
        self.assert_not_started(["--library", self.write("text.so", b"text")], "cannot use")

    def test_help_lists_the_library_options(self):
        self.assertRegex(self.output(*RUN, "--help"), r"\n  --stack-depth +32 +\w")

    def test_no_program(self):
        self.assert_refused(self.cudapool(*RUN, "--limit", "1G"), "no program to run", 125)


@needs_library
class Program(CommandTest):
    def shell(self, script, *arguments, **options):
        return self.cudapool(*RUN, "sh", "-c", script, "sh", *arguments, **options)

    def listener(self, **options):
        process = subprocess.Popen(
            [*COMMAND, *RUN, sys.executable, "-c", LISTENER],
            env=environment({"TMPDIR": self.folder}),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            **options,
        )
        self.addCleanup(process.communicate, timeout=TIMEOUT)
        self.addCleanup(process.kill)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def test_arguments_input_and_status_pass_through(self):
        result = self.shell('cat; printf "[%s]" "$@"; exit 42', "--help", "a b", "", input="in")
        self.assertEqual((result.returncode, result.stdout), (42, "in[--help][a b][]"))

    def test_open_descriptors_pass_through(self):
        with open(self.folder / "log", "w") as log:
            script = f"import os; os.write({log.fileno()}, b'kept')"
            self.cudapool(*RUN, sys.executable, "-c", script, pass_fds=[log.fileno()])
        self.assertEqual(self.read("log"), "kept")

    def test_says_when_no_cuda_call_was_seen(self):
        self.assert_refused(self.cudapool(*RUN, "true"), "no CUDA call was seen in true", 0)
        self.assertEqual(self.output(*RUN, "--mode", "off", "true"), "")

    def test_program_that_cannot_start(self):
        self.assert_refused(self.cudapool(*RUN, "./absent"), "cannot run ./absent", 127)
        self.write("data", b"")
        self.assert_refused(self.cudapool(*RUN, "./data"), "Permission denied", 126)

    def test_dies_of_the_same_signal_and_leaves_no_files(self):
        for number in (signal.SIGTERM, signal.SIGSEGV, signal.SIGKILL):
            result = self.shell(f"ulimit -c 0; kill -{number:d} $$", env={"TMPDIR": self.folder})
            self.assertEqual(result.returncode, -number)
        self.assertEqual(os.listdir(self.folder), [])

    def test_program_starts_with_the_signal_state_it_would_have_had(self):
        def nohup():
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})

        state = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
        direct = self.cudapool(command=state, preexec_fn=nohup)
        self.assertIn("SigIgn", direct.stdout)
        self.assertEqual(self.cudapool(*RUN, *state, preexec_fn=nohup).stdout, direct.stdout)

    def test_signals_are_passed_on(self):
        process = self.listener()
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
            process.send_signal(number)
            self.assertEqual(process.stdout.readline(), f"{number:d}\n")
        process.terminate()
        self.assertEqual(process.wait(TIMEOUT), 7)

    def test_ctrl_c_arrives_once(self):
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)

        def take_terminal():
            os.close(os.open(os.ttyname(terminal), os.O_RDWR))

        process = self.listener(start_new_session=True, preexec_fn=take_terminal)
        # Stopped meanwhile, so that a second SIGINT could not merge with the first.
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        os.write(keyboard, b"\x03")
        self.assertEqual(process.stdout.readline(), f"{signal.SIGINT:d}\n")
        process.send_signal(signal.SIGCONT)
        process.terminate()
        self.assertEqual(process.stdout.read(), "")

    def test_program_does_not_outlive_sigkill(self):
        process = self.listener()
        process.kill()
        # The pipe closes only when the program has gone too.
        self.assertEqual(process.communicate(timeout=TIMEOUT)[0], "")
