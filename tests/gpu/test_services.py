"""Live processes that share the GPU, against what the driver tells an onlooker."""

import json
import os

from tests import harness
from tests.command.support import COMMAND
from tests.gpu.case import GpuCase, MiB
from tests.service import Service, eventually

GiB = 1 << 30
OUT_OF_MEMORY = 2


class Worker(Service):
    simulated = False


class SharedGpu(GpuCase):
    alone = True

    def setUp(self):
        self.onlooker = Worker(self, "start", MODE="off")
        self.free_at_start = self.onlooker.ask("info free")

    def taken(self):
        return self.free_at_start - self.onlooker.ask("info free")

    def await_taken_at_most(self, size):
        eventually(lambda: self.taken() <= size, f"at most {size} bytes were taken", self.timeout)

    def cudapool(self, *arguments):
        result = harness.run([*COMMAND, *arguments], preload=(), simulated=False)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def watched_worker(self):
        worker = Worker(self, "start", "device 1G", "requests 100", "free 0", IDLE_TIMEOUT="none")
        eventually(lambda: self.gpus_in_top(worker), "top listed it", self.timeout)
        return worker

    def gpus_in_top(self, worker):
        listed = json.loads(self.cudapool("top", "--json"))["processes"]
        return next((each.get("gpus") for each in listed if each["pid"] == worker.pid), None)

    def test_top(self):
        (gpu,) = self.gpus_in_top(self.watched_worker())
        self.assertEqual(gpu["live_bytes"], 200 * MiB)
        self.assertAlmostEqual(gpu["footprint_bytes"], self.taken(), delta=self.taken() / 20)

    def test_report_and_metrics(self):
        pid = self.watched_worker().pid
        self.assertIn("running; 100 blocks live, 200 MiB", self.cudapool("report", pid))
        self.assertRegex(
            self.cudapool("metrics"), rf'cudapool_live_bytes{{pid="{pid}".*}} {200 * MiB}\n'
        )

    def test_trim(self):
        worker = self.watched_worker()
        before = self.taken()
        self.assertIn("gave back", self.cudapool("trim", worker.pid))
        self.await_taken_at_most(before - GiB)

    def test_idle_memory_goes_back(self):
        worker = Worker(self, "start", "device 1G")
        before = self.taken()
        worker.do("free 0")
        self.await_taken_at_most(before - GiB)

    def test_idle_workers_make_room_for_the_next(self):
        steps = "start", f"device {self.free_at_start // 12}", "free 0"
        workers = [Worker(self, *steps, IDLE_TIMEOUT="none", MAX_IDLE="100%") for _ in range(22)]
        self.assertEqual([worker.stderr for worker in workers], [""] * 22)

    def test_racing_workers_fill_the_job_limit_and_no_more(self):
        limit, block, count = 6 * GiB, 128 * MiB, 4
        workers = [Worker(self, "start", JOB=os.getpid(), JOB_LIMIT=limit) for _ in range(count)]
        context = self.taken() // count
        while workers:
            for worker in workers:
                worker.send(f"device {block}")
            answers = {worker: worker.answer() for worker in workers}
            self.assertLessEqual(set(answers.values()), {0, OUT_OF_MEMORY})
            self.assertLessEqual(self.taken(), limit + context)
            workers = [worker for worker, answer in answers.items() if not answer]
        self.assertGreater(self.taken(), limit - count * block)
