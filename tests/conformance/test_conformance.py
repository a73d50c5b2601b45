"""A program prints the same with the library as without it.

TEST_REAL_GPU=1 uses the real driver, and holds the simulator against it too.
TEST_BATCHES=calls,ipc runs only those batches; `conformance --list` names them.
TEST_KEEP_OUTPUT=folder saves what every process printed.
"""

import difflib
import os
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tests import harness
from tests.conformance.runner import PROGRAM, Setup, list_cases, run_batch

REAL = os.environ.get("TEST_REAL_GPU") == "1"
SLOW = bool(harness.EMULATOR or harness.SANITIZER_RUNTIME)
TIMEOUT = 30 if REAL else 300
LEAST_FIT = 0.94
LIMIT = 1 << 30
MOST_DIFF_LINES = 60

CASES = list_cases()
BATCHES = os.environ.get("TEST_BATCHES", ",".join(case.batch for case in CASES)).split(",")
SEEDS = f"CONFORMANCE_SEEDS={2 if REAL or SLOW else 12}"
# A real context takes hundreds of milliseconds to start and to end.
RACES = "CONFORMANCE_SEEDS=3 CUDASIM_DELAY_SEED=1 " + (
    "CONFORMANCE_VISITS=4 CONFORMANCE_STEPS=600" if REAL else "CONFORMANCE_VISITS=60"
)
RACE_LIMIT = "CUDAPOOL_LIMIT=78M"  # too little for one more of the large blocks in threads.c


def setup(name, options="", **changes):
    return Setup(name, f"{SEEDS} {options}", simulated=not REAL, **changes)


def without_library(name, options="", **changes):
    return setup(name, options, preloaded=False, importer_preloaded=False, **changes)


PLAIN = without_library("plain")
POOLED = setup("pooled")
ORDERED = setup("ordered", "CUDAPOOL_FREE=ordered")
THREAD = setup("thread", "CUDAPOOL_FREE=thread")
DEFERRED = setup("deferred", "CUDAPOOL_FREE=deferred")
SIMULATOR = replace(PLAIN, name="simulator", simulated=True)
PLAIN_IMPORTER = setup("plain_importer", importer_preloaded=False)
UNSHARED_TO_PLAIN = setup("unshared_to_plain", "CUDAPOOL_MAX_SHARED=0", importer_preloaded=False)
LIMITED = setup("limited", f"CUDAPOOL_LIMIT={LIMIT}")


def race_comparisons():
    options = {"pooled": "", "limited": RACE_LIMIT, "ordered": "CUDAPOOL_FREE=ordered"}
    options["deferred"] = f"CUDAPOOL_FREE=deferred {RACE_LIMIT}"
    if not REAL:
        options |= {
            "thread": "CUDAPOOL_FREE=thread",
            "tracked": "CUDAPOOL_MODE=track",
            "no_idle": "CUDAPOOL_MAX_IDLE=0 CUDAPOOL_MAX_IDLE_PINNED=0",
            "initial_slab": "CUDAPOOL_INITIAL_SIZE=32M",
        }
    plain = without_library("plain", RACES)
    return [(plain, setup(name, f"{RACES} {words}")) for name, words in options.items()]


def comparisons(batch):
    """Pairs of setups that must print the same."""
    if batch in ("importer", "ordered", "stress"):
        return []
    if batch == "threads":
        return race_comparisons()
    pairs = [(PLAIN, POOLED)]
    if batch == "ipc":
        pairs += [(PLAIN, UNSHARED_TO_PLAIN), (PLAIN, setup("plain_exporter", preloaded=False))]
    if not REAL or batch not in ("ipc", "exhaustion"):
        pairs.append((PLAIN, ORDERED))
    pairs += [(PLAIN, DEFERRED), (PLAIN, THREAD)]
    if REAL:
        return [*pairs, (PLAIN, SIMULATOR)]

    # Each process costs time on a real GPU, so the remaining options run on the simulator alone.
    pairs += [
        (PLAIN, setup("tracked", "CUDAPOOL_MODE=track")),
        (PLAIN, setup("unshared", "CUDAPOOL_MAX_SHARED=0")),
    ]
    if batch == "exhaustion":
        return pairs
    per_thread = PROGRAM.with_name("conformance-per-thread")
    old = "CUDASIM_DRIVER_VERSION=12040"
    return [
        *pairs,
        (PLAIN, setup("initial_slab", "CUDAPOOL_INITIAL_SIZE=256M")),
        (PLAIN, setup("no_idle", "CUDAPOOL_MAX_IDLE=0 CUDAPOOL_MAX_IDLE_PINNED=0")),
        (
            without_library("plain_per_thread", program=per_thread),
            setup("per_thread", program=per_thread),
        ),
        (without_library("plain_old", old), setup("ordered_old", f"{old} CUDAPOOL_FREE=ordered")),
    ]


def stress(base, rounds, seconds):
    options = f"{base.options} CONFORMANCE_ROUNDS={rounds} CONFORMANCE_SECONDS={seconds}"
    return replace(base, options=options), rounds


if REAL:
    STRESS = [
        stress(POOLED, 1_000_000, 25),
        stress(ORDERED, 160_000, 15),
        stress(DEFERRED, 160_000, 15),
    ]
else:
    STRESS = [stress(base, 8_000 if SLOW else 80_000, 200) for base in (POOLED, ORDERED, DEFERRED)]

OUTCOMES = {}


def plan():
    """Each process to run, as a setup and its cases."""
    jobs = []
    for batch in dict.fromkeys(BATCHES):
        cases = [case for case in CASES if case.batch == batch]
        setups = dict.fromkeys(each for pair in comparisons(batch) for each in pair)
        jobs += [(each, [case for case in cases if each.takes(case)]) for each in setups]
    extras = [(PLAIN_IMPORTER, "ipc_never_wrong_bytes"), (ORDERED, "ordered_free_does_not_wait")]
    extras += [(each, "sixteen_threads") for each, _ in STRESS]
    extras += [] if REAL else [(LIMITED, "free_memory_is_reported")]
    for each, name in extras:
        jobs.append((each, [case for case in CASES if case.name == name and case.batch in BATCHES]))
    return [job for job in jobs if job[1]]


def needs_whole_device(job):
    each, cases = job
    return not each.simulated and cases[0].batch in ("exhaustion", "stress", "threads")


def run_job(job):
    each, cases = job
    start = time.monotonic()
    for name, outcome in run_batch(each, cases, TIMEOUT).items():
        OUTCOMES[each, name] = outcome
    if REAL:
        seconds = time.monotonic() - start
        sys.stderr.write(f"{cases[0].batch}, {each.name}: {seconds:.1f} s\n")


def setUpModule():
    if REAL:
        probe = harness.run([PROGRAM, "impossible_sizes"], preload=(), simulated=False, timeout=30)
        if "case: " not in probe.stdout:
            raise RuntimeError(f"TEST_REAL_GPU=1, but no GPU works: {probe.stdout}{probe.stderr}")
    jobs = plan()
    with ThreadPoolExecutor(min(16, len(os.sched_getaffinity(0)))) as threads:
        list(threads.map(run_job, [job for job in jobs if not needs_whole_device(job)]))
    for job in filter(needs_whole_device, jobs):
        run_job(job)


class ConformanceTest(unittest.TestCase):
    def outcome(self, each, name):
        if (each, name) not in OUTCOMES:
            self.skipTest("TEST_BATCHES leaves it out")
        outcome = OUTCOMES[each, name]
        if outcome.problems:
            self.fail(f"{name}, {each.name}:\n" + "\n".join(outcome.problems))
        return outcome

    def compare(self, case, reference, other):
        starts_slabs = other.name in ("unshared", "unshared_to_plain", "no_idle")
        if starts_slabs and case.name == "ipc_import_looks_like_an_allocation":
            self.skipTest("a known difference: the driver's own handle imports the whole slab")
        expected = self.outcome(reference, case.name)
        if expected.skipped:
            self.skipTest(expected.skipped)
        self.assertTrue(expected.lines or expected.figures, "the case printed nothing")
        actual = self.outcome(other, case.name)
        difference = list(
            difflib.unified_diff(
                expected.lines, actual.lines, reference.name, other.name, n=0, lineterm=""
            )
        )
        if difference:
            self.fail(f"{case.name} differs:\n" + "\n".join(difference[:MOST_DIFF_LINES]))
        if "fitted" in expected.figures and other.preloaded:
            share = actual.figures["fitted"] / expected.figures["fitted"]
            print(f"\n{case.name}, {other.name}: fits {share:.1%}", end=" ", file=sys.stderr)
            self.assertGreaterEqual(share, LEAST_FIT)
        if "refused" in expected.figures:
            self.assertEqual(actual.figures["refused"], 0)

    def test_plain_importer_opens_a_slabs_first_block_and_refuses_the_rest(self):
        figures = self.outcome(PLAIN_IMPORTER, "ipc_never_wrong_bytes").figures
        self.assertGreater(figures["opened"], 0)
        self.assertGreater(figures["refused"], 0)

    def test_ordered_free_does_not_wait(self):
        lines = self.outcome(ORDERED, "ordered_free_does_not_wait").lines
        self.assertIn("holds: !pending_is_done(pending)", lines)

    @unittest.skipIf(REAL, "checked on the simulator, to save GPU time")
    def test_free_memory_respects_the_limit(self):
        self.assertEqual(self.outcome(LIMITED, "free_memory_is_reported").figures["free"], LIMIT)

    @unittest.skipIf(REAL, "checked on the simulator, to save GPU time")
    def test_the_pool_serves_the_cases(self):
        """Equal output would prove nothing if the library had stood aside."""
        report = harness.run_reported([PROGRAM, "neighbours_keep_their_bytes"]).report
        (memory,) = (row for row in report["memory"] if row["kind"] == "device")
        (pool,) = (row for row in report["pools"] if row["kind"] == "device")
        self.assertIn(pool["driver_allocations"], range(1, memory["allocations"] // 2))


def add_comparison(case, reference, other):
    def test(self):
        self.compare(case, reference, other)

    setattr(ConformanceTest, f"test_{case.name}_{other.name}", test)


def add_stress(each, rounds):
    def test(self):
        done = self.outcome(each, "sixteen_threads").figures["rounds"]
        print(f"\n{each.name}: {done:,} rounds with no wrong byte", end=" ", file=sys.stderr)
        self.assertGreaterEqual(done, rounds, "time ran out")

    setattr(ConformanceTest, f"test_sixteen_threads_{each.name}", test)


def add_tests():
    for case in CASES:
        for reference, other in comparisons(case.batch):
            if case.batch in BATCHES and other.takes(case):
                add_comparison(case, reference, other)
    for each, rounds in STRESS:
        add_stress(each, rounds)


add_tests()
