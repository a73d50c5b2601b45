"""CUDAPOOL_JOB_LIMIT, and what a program is told under either limit."""

import os
import random
import signal
import struct

from tests.preload.support import GIB, MIB, OUT_OF_MEMORY, Case, needs_native, needs_plain_build
from tests.service import Service, eventually

CONTEXT = 16 * MIB
ROUNDS = 1000 if os.environ.get("TEST_LONG") else 100


class JobCase(Case):
    def join(self, *lines, job="", device=0, **options):
        env = {
            "CUDASIM_MACHINE": self.folder / "gpus",
            "CUDASIM_DEVICES": 2,
            "CUDASIM_FIRST_DEVICE": device,
        }
        options = {
            "JOB": f"{self.folder}{job}",
            "JOB_LIMIT": "1G",
            "IDLE_TIMEOUT": "none",
            **options,
        }
        return Service(self, *lines, env=env, **options)


@needs_native
class Sharing(JobCase):
    def test_one_limit_covers_the_whole_footprint(self):
        first, second = self.join("start", "device 600M"), self.join("start")
        self.assertEqual(second.ask("device 394M"), OUT_OF_MEMORY)
        self.assertIn(
            "over the job's limit of 1.00 GiB: this process holds 0 in blocks and 16.0 MiB "
            "besides, and the job's others hold 616 MiB",
            second.stderr,
        )
        self.assertIn(f"of the job\n     616 MiB  pid {first.pid}  service\n", second.stderr)
        second.do("device 392M")

    def test_it_holds_for_memory_that_the_driver_serves(self):
        self.join("start", "device 600M", MODE="track")
        self.assertEqual(self.join("start").ask("async 600M"), OUT_OF_MEMORY)

    def test_other_jobs_and_other_gpus_are_apart(self):
        self.join("start", "device 900M")
        self.join("start", "device 900M", job="other")
        self.join("start", "device 900M", device=1)
        self.assertEqual(self.join("start", device=1).ask("device 900M"), OUT_OF_MEMORY)

    def test_a_share_returns_when_freed_idle_or_dead(self):
        self.join("start", "device 900M", "free 0", MODE="track", BACKGROUND=0)
        self.join("start", "device 900M", "free 0", MAX_IDLE="100%")
        self.join("start", "device 900M").kill()
        self.join("start", "device 900M")

    def test_a_stopped_process_keeps_its_share_and_blocks_nobody(self):
        self.join("start", "device 600M").process.send_signal(signal.SIGSTOP)
        other = self.join("start", "device 300M")
        self.assertEqual(other.ask("device 300M"), OUT_OF_MEMORY)

    def test_a_full_job_gets_no_more_contexts(self):
        full = self.join("start", "device 1008M")
        late = self.join()
        self.assertEqual(late.ask("start"), OUT_OF_MEMORY)
        self.assertIn("the job already holds all of CUDAPOOL_JOB_LIMIT", late.stderr)
        full.kill()
        late.do("start")

    def test_the_share_outlasts_closed_descriptors(self):
        self.join("start", "device 600M", "close_all", "device 2M")
        self.assertEqual(self.join("start").ask("device 600M"), OUT_OF_MEMORY)

    def test_the_lower_limit_is_the_one_named(self):
        service = self.join("start", LIMIT="256M")
        self.assertEqual(service.ask("device 300M"), OUT_OF_MEMORY)
        self.assertIn("Raise CUDAPOOL_LIMIT", service.stderr)

    @needs_plain_build
    def test_random_kills_and_stops_lose_no_share(self):
        choose = random.Random(14)

        def racer():
            service = self.join(JOB_LIMIT="512M", REPORT="none", MAX_IDLE=0)
            eventually(lambda: service.ask("start") == 0, "the job had room for a context")
            service.do(f"race {choose.randrange(1, 10**6)}")
            return service

        racers = [racer() for _ in range(5)]
        for _ in range(ROUNDS):
            for each in racers:
                each.process.send_signal(signal.SIGSTOP)
            for each in racers:
                os.waitpid(each.pid, os.WUNTRACED)
            self.assertLessEqual(self.held_by(racers), 512 * MIB + CONTEXT)
            racers.pop(choose.randrange(len(racers))).kill()
            for each in choose.sample(racers, 3):
                each.process.send_signal(signal.SIGCONT)
            racers.append(racer())
            for each in racers:
                each.process.send_signal(signal.SIGCONT)
        for each in racers:
            self.assertIsNone(each.process.poll(), each.stderr)
            each.kill()
        self.join("start", "device 496M", JOB_LIMIT="512M")

    def held_by(self, services):
        """From the simulator's own table."""
        pids = {each.pid for each in services}
        places = struct.iter_unpack("i16Q", (self.folder / "gpus").read_bytes())
        held = sum(place[1] for place in places if place[0] in pids)
        self.assertGreaterEqual(held, len(services) * CONTEXT)
        return held


class View(JobCase):
    def figures(self, service):
        return [
            service.ask(line)
            for line in ("total", "info total", "nvml total", "info free", "nvml free")
        ]

    @needs_native
    def test_under_a_job_limit(self):
        self.join("start", "device 600M")
        service = self.join("start", "device 100M", "device 50M", "free 1")
        left = GIB - 700 * MIB - 2 * CONTEXT
        self.assertEqual(self.figures(service), [GIB] * 3 + [left] * 2)
        service.do(f"device {left}")

    def test_under_a_limit(self):
        service = Service(self, "start", "device 100M", LIMIT="1G")
        self.assertEqual(self.figures(service), [GIB] * 3 + [GIB - 100 * MIB] * 2)

    def test_before_any_context(self):
        service = Service(self, LIMIT="25%")
        self.assertEqual([service.ask(line) for line in ("total", "nvml total")], [4 * GIB] * 2)

    def test_without_a_limit_nvml_is_left_alone(self):
        service = Service(self, IDLE_TIMEOUT="none")
        self.assertEqual(service.ask("finds nvmlDeviceGetMemoryInfo"), 0)
        service.do("start", "device 1G", "free 0")
        free = 16 * GIB - CONTEXT
        self.assertEqual(self.figures(service), [16 * GIB] * 3 + [free, free - GIB])
