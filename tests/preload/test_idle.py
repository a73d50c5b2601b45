"""Idle memory goes back: after its timeout, under a framework's cache, and for a neighbour."""

import shutil
import signal
import time
from pathlib import Path

from tests.preload.support import BUILT, GIB, MIB, OUT_OF_MEMORY, Case, needs_native
from tests.service import Service, eventually

CONTEXT = 16 * MIB
SOON = {"IDLE_TIMEOUT": "50ms"}
# Long enough for several attempts, in tests of what must not happen.
A_WHILE = 0.8


class IdleCase(Case):
    def await_held(self, service, most):
        eventually(lambda: service.ask("held") <= most, "the memory went back")


class Timeout(IdleCase):
    def test_a_sleeping_process_gives_back_by_default(self):
        service = Service(self, "start", "device 1G", "pinned 8M", "free 0", "free 1")
        self.await_held(service, CONTEXT)
        eventually(lambda: service.ask("calls cuMemFreeHost"), "the pinned slab went back")
        self.assertEqual(service.finish(), 0, service.stderr)

    def test_in_every_mode_and_on_an_old_driver(self):
        old = {"env": {"CUDASIM_DRIVER_VERSION": 12020}}
        for options in {"FREE": "thread"}, {"FREE": "ordered"}, {"FREE": "deferred"}, old:
            with self.subTest(options):
                service = Service(self, "start", "device 1G", "free 0", **SOON, **options)
                self.await_held(service, CONTEXT)

    def test_none_and_a_long_one_keep_it(self):
        steps = "start", "device 1G", "free 0"
        services = [Service(self, *steps, IDLE_TIMEOUT=value) for value in ("none", "5 min")]
        time.sleep(2 * A_WHILE)
        self.assertEqual([each.ask("held") for each in services], [CONTEXT + GIB] * 2)

    def test_a_busy_process_keeps_only_what_it_reuses(self):
        service = Service(self, "start", "prepare", "device 1G", "device 1K", "free 0", **SOON)
        service.do("work_until 32M")
        self.assertEqual(service.ask("calls cuMemAlloc"), 2)

    def test_a_gpu_that_never_falls_idle(self):
        service = Service(self, "start", "prepare", "device 1G", "free 0", IDLE_TIMEOUT="300ms")
        service.do("run_ahead_until 32M")
        self.assertEqual(service.ask("calls cuMemFree"), 1)

    def test_no_real_free_is_made_beside_a_kernel_or_a_capture(self):
        for word in "kernel", "capture":
            with self.subTest(word):
                steps = "start", "prepare", "device 1G", "free 0", f"{word} 1"
                service = Service(self, *steps, IDLE_TIMEOUT="700ms")
                time.sleep(2 * A_WHILE)
                self.assertEqual(service.ask("calls cuMemFree"), 0)
                service.do(f"{word} 0")
                self.await_held(service, 32 * MIB)

    def test_the_drivers_warm_pool(self):
        service = Service(self, "start", "async 512M", "free 0", "synchronize", **SOON)
        self.await_held(service, CONTEXT)

    def test_the_initial_slab_stays(self):
        service = Service(self, "start", "device 1M", "free 0", INITIAL_SIZE="64M", **SOON)
        time.sleep(A_WHILE)
        self.assertEqual(service.ask("held"), CONTEXT + 64 * MIB)

    @needs_native
    def test_the_thread_sleeps_until_the_next_call(self):
        service = Service(self, "start", "device 1G", "free 0", **SOON)
        self.await_held(service, CONTEXT)
        threads = Path(f"/proc/{service.pid}/task").iterdir()
        (ours,) = (each for each in threads if (each / "comm").read_text() == "cudapool\n")

        def stays_asleep():
            before = (ours / "status").read_text().split("voluntary_ctxt_switches")[1:]
            time.sleep(1.2)
            return (ours / "status").read_text().split("voluntary_ctxt_switches")[1:] == before

        eventually(stays_asleep, "it made no wake-ups")
        service.do("close_all", "device 1G", "free 1")
        self.await_held(service, CONTEXT)


class Caches(Case):
    def held_after_free(self, name, function, env=None):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILT / "plugins/cache.so", path)
        service = Service(self, "start", f"through {path}:{function}", IDLE_TIMEOUT="none", env=env)
        return service.ask("held") - CONTEXT

    def test_pytorch(self):
        self.assertEqual(self.held_after_free("on/libc10_cuda.so", "plain_malloc"), 0)
        off = {"PYTORCH_NO_CUDA_MEMORY_CACHING": 1}
        self.assertEqual(self.held_after_free("off/libc10_cuda.so", "plain_malloc", off), 64 * MIB)

    def test_cupy(self):
        name = "cupy/cuda/memory.cpython-312.so"
        self.assertEqual(self.held_after_free(f"on/{name}", "SingleDeviceMemoryPool_malloc"), 0)
        self.assertEqual(self.held_after_free(f"off/{name}", "plain_malloc"), 64 * MIB)


@needs_native
class Neighbours(Case):
    def join(self, *lines, device=0):
        machine = {"CUDASIM_MACHINE": self.folder / "gpus", "CUDASIM_FIRST_DEVICE": device}
        return Service(self, "start", *lines, env=machine, IDLE_TIMEOUT="none", MAX_IDLE="100%")

    def test_idle_workers_make_room_for_the_next(self):
        for _ in range(22):
            self.join("device 7G", "free 0")

    def test_only_the_same_gpu_is_trimmed(self):
        near, far = (self.join("device 10G", "free 0", device=device) for device in (0, 1))
        self.join("device 10G")
        self.assertEqual((near.ask("held"), far.ask("held")), (CONTEXT, CONTEXT + 10 * GIB))

    def test_a_failure_names_the_holders_though_one_is_stopped(self):
        holder, stopped = self.join("device 9G"), self.join("device 5G", "free 0")
        stopped.process.send_signal(signal.SIGSTOP)
        needy = self.join()
        self.assertEqual(needy.ask("device 4G"), OUT_OF_MEMORY)
        self.assertIn(
            f"  Other processes on this GPU\n    9.02 GiB  pid {holder.pid}  service\n"
            f"    5.02 GiB  pid {stopped.pid}  service\n",
            needy.stderr,
        )

    def test_a_neighbour_with_an_endless_kernel_is_not_hung(self):
        busy = self.join("prepare", "device 10G", "free 0", "kernel 1")
        self.assertEqual(self.join().ask("device 10G"), OUT_OF_MEMORY)
        self.assertEqual(busy.ask("calls cuMemFree"), 0)
        busy.do("kernel 0", "synchronize")
