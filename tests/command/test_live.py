"""top, report, trim and metrics, against running processes."""

import json
import os
import pty
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
import unittest
from pathlib import Path

from tests import harness
from tests.command.support import COMMAND, CommandTest, environment, needs_library
from tests.service import Service, eventually

MIB = 1 << 20
GROWING = (
    f"handle_requests service.c:{harness.line_of('tests/preload/hosts/service.c', 'keeps growing')}"
)


def address_of(pid):
    sockets = Path("/proc/net/unix").read_text()
    found = re.search(rf"@(cudapool/{os.geteuid()}/{pid}/\w+)", sockets)
    return found and "\0" + found[1]


def exchange(address, request, patience=60):
    name = f"\0{secrets.token_hex(8)}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name)
        listener.listen()
        listener.settimeout(patience)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.bind(name)
            sender.sendto(request, address)
        with listener.accept()[0] as connection, connection.makefile("rb") as stream:
            return stream.read()


@needs_library
class Live(CommandTest):
    def setUp(self):
        super().setUp()
        steps = "start", "device 64M", "requests 100", "free 0"
        self.service = Service(self, *steps, LIMIT="1G", JOB='a "job"', IDLE_TIMEOUT="none")
        self.pid = self.service.pid
        self.address = eventually(lambda: address_of(self.pid), "it listened")

    def entry(self):
        listed = json.loads(self.output("top", "--json"))["processes"]
        return next((each for each in listed if each["pid"] == self.pid), None)

    def test_top_as_json(self):
        entry = self.entry()
        (gpu,) = entry["gpus"]
        self.assertEqual(gpu["footprint_bytes"], self.service.ask("held"))
        self.assertEqual((gpu["live_bytes"], gpu["limit_bytes"]), (200 * MIB, 1024 * MIB))
        self.assertGreaterEqual(gpu["idle_bytes"], 64 * MIB)
        self.assertEqual((entry["job"], entry["largest"][0]["bytes"]), ('a "job"', 200 * MIB))
        self.assertIn(GROWING, entry["growing"][0]["site"])

    def test_top_once(self):
        text = self.output("top", "--once")
        self.assertRegex(
            text, rf"{self.pid} +0 +\d+ MiB +200 MiB +- +\S+ MiB +1.00 GiB .* service\n"
        )
        self.assertRegex(text, rf"Growing\n(.+\n)* +{self.pid} .*service.c:")

    def test_top_in_a_terminal_refreshes_and_quits(self):
        leader, follower = pty.openpty()
        self.addCleanup(os.close, leader)
        self.addCleanup(os.close, follower)
        size = environment({"COLUMNS": 120, "LINES": 50})
        with subprocess.Popen([*COMMAND, "top"], stdin=follower, stdout=follower, env=size) as top:
            self.addCleanup(top.kill)
            eventually(lambda: b"200 MiB" in os.read(leader, 1 << 16), "it drew")
            self.service.do("device 100M")
            eventually(lambda: b"300 MiB" in os.read(leader, 1 << 16), "it drew again")
            os.write(leader, b"q")
        self.assertEqual(top.returncode, 0)

    def test_report(self):
        self.assertIn("running; 100 blocks live, 200 MiB", self.output("report", self.pid))
        self.output("report", self.pid, "--json", "-o", "r.json")
        self.assertEqual(json.loads(self.read("r.json"))["ended_by"], "request")
        self.assertEqual(self.service.stderr, "")

    def test_a_launchers_pid_will_do(self):
        inner = Service(self, "start", "device 3M", prefix=["sh", "-c", '"$@"; true', "sh"])
        eventually(lambda: "3.00 MiB" in self.cudapool("report", inner.pid).stdout, "it answered")
        inner.finish()

    def test_trim(self):
        self.assertRegex(self.output("trim", self.pid), rf"pid {self.pid} gave back 6\d.0 MiB\n")
        self.assertEqual(self.entry()["gpus"][0]["idle_bytes"], 0)
        self.assertIn("nothing to give back", self.output("trim", self.pid))

    def test_trim_beside_an_endless_kernel(self):
        self.service.do("prepare", "kernel 1")
        self.assert_refused(self.cudapool("trim", self.pid), "since its GPU did not fall idle")

    def test_metrics(self):
        self.output("metrics", "-o", "cudapool.prom")
        labels = f'pid="{self.pid}",program="service",cudapool_job="a \\"job\\"",gpu="0"'
        lines = self.read("cudapool.prom").splitlines()
        self.assertIn(f"cudapool_live_bytes{{{labels}}} {200 * MIB}", lines)
        self.assertIn("# TYPE cudapool_allocations_total counter", lines)

    def test_stopped_and_dead_processes(self):
        self.service.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)
        self.assertEqual(self.entry()["problem"], "it is stopped")
        self.assertIn(f'cudapool_up{{pid="{self.pid}"}} 0', self.output("metrics"))
        self.service.kill()
        self.assertIsNone(address_of(self.pid))
        self.assert_refused(self.cudapool("report", self.pid), "no such process")

    def test_a_closed_socket_is_reopened_but_not_at_once(self):
        def has_socket():
            return any(path.is_socket() for path in Path(f"/proc/{self.pid}/fd").iterdir())

        self.assertTrue(has_socket())
        before_closing = time.monotonic()
        self.service.do("close_all", "device 100M")
        eventually(has_socket, "it had a socket again")
        # The program gets the freed numbers first. A slow machine cannot break a lower bound.
        self.assertGreaterEqual(time.monotonic() - before_closing, 0.9)
        eventually(lambda: "300 MiB" in self.cudapool("report", self.pid).stdout, "it answered")

    def test_a_process_without_the_library(self):
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as plain:
            self.assert_refused(self.cudapool("trim", plain.pid), "it is not preloaded")

    def test_malformed_requests_get_an_error(self):
        for request in b"?", b"trim x", b"text\0", b"\xff" * 5000, b"trim " + b"0" * 33:
            self.assertTrue(exchange(self.address, request).startswith(b"error: "), request)

    @unittest.skipUnless(os.geteuid() == 0, "needs root, to become another user")
    def test_another_user_gets_nothing(self):
        script = (
            "import os, sys; from tests.command.test_live import exchange; os.setuid(65534); "
            "exchange('\\0' + sys.argv[1], sys.argv[2].encode(), 0.5)"
        )
        before = self.service.ask("held")
        for request in "json", "trim":
            command = [sys.executable, "-c", script, self.address[1:], request]
            result = subprocess.run(command, cwd=harness.ROOT, capture_output=True, text=True)
            self.assertIn("timed out", result.stderr)
        self.assertEqual(self.service.ask("held"), before)
