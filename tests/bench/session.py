"""One run of the benchmarks: the workers, and the measurements that failed."""

import contextlib
import os

from tests import harness
from tests.bench.contenders import PROCESSES
from tests.bench.figures import Measurement, print_table
from tests.bench.worker import Worker, WorkerError, finish_together, launch_arguments

PROGRAMS = harness.BUILD / "bench"
THREADED = ("server", "many_threads", "copy_beside_threads", "thrust_sorts")
# Each process keeps a speed of its own at these, up to a tenth from another's with any allocator.
NEW_PROCESS_EACH_TURN = ("thrust_sorts",)


class Session(contextlib.ExitStack):
    def __init__(self, traces):
        super().__init__()
        self.traces = traces  # a folder, or None
        self.failures = []
        self.workers = {}

    def start_worker(self, settings):
        return Worker(launch_arguments([PROGRAMS / "worker"], settings))

    def worker(self, process):
        """Starts all that are missing and waits for them, so that none starts during a timing."""
        for name, settings in PROCESSES.items():
            if name not in self.workers or self.workers[name].process.poll() is not None:
                self.workers[name] = self.enter_context(self.start_worker(settings))
        for name, worker in self.workers.items():
            if worker.wait_until_ready()["library"] != (PROCESSES[name] is not None):
                raise WorkerError(f"the {name} worker is wrong about having the library")
        return self.workers[process]

    @contextlib.contextmanager
    def attempt(self, what, *measurements):
        """A failure spoils these measurements, and the run goes on."""
        try:
            yield
        except WorkerError as error:
            self.failures.append(f"{what}: {error}")
            for measurement in measurements:
                measurement.absent = "failed"

    def sample(self, contender, request, cores, measurement):
        with self.attempt(f"{contender.name}, {request}", measurement):
            worker = self.worker(contender.process)
            if contender.needs_rmm and not worker.greeting["rmm"]:
                measurement.absent = "not built"
            else:
                os.sched_setaffinity(worker.process.pid, cores)
                measurement.add(worker.ask(request))

    def measure(self, contenders, workload, amount, turns=1):
        """With several turns the contenders alternate, which evens out drift."""
        cores = os.sched_getaffinity(0)
        # The cores of a shared host differ in speed, so every contender gets the same one.
        cores = cores if workload in THREADED else {max(cores)}
        setups = {(each, name): Measurement() for each in contenders for name in each.allocators}
        for _ in range(turns):
            if workload in NEW_PROCESS_EACH_TURN:
                finish_together(self.workers.values())
            for (contender, allocator), measurement in setups.items():
                if not measurement.absent:
                    self.sample(contender, f"{workload} {allocator} {amount}", cores, measurement)
        return {each: fastest([setups[each, a] for a in each.allocators]) for each in contenders}

    def table(self, title, note, contenders, rows, turns=1):
        """Measures and prints rows of {label: (workload, amount[, turns])}, and returns them."""
        results = {
            label: self.measure(contenders, *(*row, turns)[:3]) for label, row in rows.items()
        }
        header = ["", *(contender.name for contender in contenders)]
        print_table(title, note, header, [[label, *row.values()] for label, row in results.items()])
        return results


def fastest(measurements):
    timed = [each for each in measurements if each.samples and not each.absent]
    return min(timed, key=lambda each: each.median, default=measurements[0])
