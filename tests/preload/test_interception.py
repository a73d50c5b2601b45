"""Every route to the driver reaches the library, and nothing else notices it."""

import ctypes.util
import subprocess

from tests import harness
from tests.preload.support import (
    BUILT,
    SANITIZERS,
    Case,
    needs_native,
    needs_plain_build,
    row_of,
    shown,
)

PLUGINS = BUILT / "plugin-12.so", BUILT / "plugin-13.so"
BYPASS = {"CUDASIM_RUNTIME_BYPASS": 1}


class Routes(Case):
    """Each program allocates 11 blocks, and leaks the last."""

    def assert_counted_once(self, result):
        memory = row_of(result.report["memory"], kind="device")
        self.assertEqual((memory["allocations"], memory["frees"]), (11, 10))
        self.assert_leaks(result, [1234])

    def assert_pooled(self, result):
        self.assert_counted_once(result)
        self.assertLessEqual(row_of(result.report["pools"], kind="device")["driver_allocations"], 2)
        self.assertEqual(result.report["warnings"], [])

    def test_linked_with_the_driver(self):
        pairs = " ".join(f"device=4M free={i}" for i in range(10))
        result = self.steps(f"{pairs} device=1234 calls=cuMemAlloc")
        self.assert_pooled(result)
        self.assertEqual(shown(result, "calls"), [2])

    def test_looked_up(self):
        for route in "dlsym", "four_arguments", "five_arguments", "per_thread", "asked_for_itself":
            with self.subTest(route):
                self.assert_pooled(self.play("loader", "route", route))

    def test_older_drivers(self):
        for version in 12000, 12040:
            with self.subTest(version):
                env = {"CUDASIM_DRIVER_VERSION": version}
                self.assert_pooled(self.play("loader", "route", "four_arguments", env=env))

    def test_runtimes(self):
        for program in "runtime-static", "runtime-shared":
            with self.subTest(program):
                result = self.play(program, "runtime_calls")
                self.assert_pooled(result)
                first = result.report["leaks"][0]["stack"][0]
                self.assert_at(first, "programs/runtime.c", "/* runtime leak */")

    def test_runtime_that_bypasses_the_hooks_is_counted_unpooled(self):
        result = self.play("runtime-shared", "runtime_calls", env=BYPASS)
        self.assert_counted_once(result)
        self.assertEqual(result.report["pools"], [])
        self.assertIn("not pooled", result.stderr)

    def test_unhooked_calls_are_the_drivers(self):
        self.play("loader", "unhooked_calls_are_the_drivers")


class Plugins(Case):
    def test_each_plugin_keeps_its_own_runtime(self):
        for env in {}, BYPASS:
            with self.subTest(env):
                result = self.play("loader", "two_runtimes", *PLUGINS, env=env)
                self.assert_leaks(result, [1200, 1300])

    def test_leaks_of_unloaded_plugins_are_named(self):
        leaks = self.play("loader", "unload_plugins", *PLUGINS).report["leaks"]
        for size, plugin in zip((1000, 2000), PLUGINS):
            frame = row_of(leaks, bytes=size)["stack"][0]
            self.assertEqual((frame["function"], frame["module"]), ("plugin_allocate", str(plugin)))
            self.assert_at(frame, "libraries/plugin.c", "/* plugin leak */")

    def test_default_lookup_sees_the_plugins_own_scope(self):
        self.assert_leaks(self.play("loader", "default_lookup_in_plugin", PLUGINS[0]), [1000])


class Neighbours(Case):
    def in_both_orders(self, *others):
        return (harness.LIBRARY, *others), (*others, harness.LIBRARY)

    def test_second_interposer_of_the_runtime(self):
        for preload in self.in_both_orders(BUILT / "free_wrapper.so"):
            with self.subTest(first=preload[0].name):
                result = self.play("runtime-shared", "runtime_calls", preload=preload)
                self.assertEqual(shown(result, "runtime_frees"), [10])
                self.assertEqual(row_of(result.report["memory"], kind="device")["frees"], 10)

    def test_interposer_of_the_driver_in_front_sees_every_free(self):
        preload = BUILT / "free_wrapper.so", harness.LIBRARY
        result = self.steps("device=4M free=0 device=4M free=1", preload=preload)
        self.assertEqual(shown(result, "driver_frees"), [2])
        self.assert_clean(result)

    def test_interposer_of_the_driver_behind_sees_every_real_free(self):
        preload = harness.LIBRARY, BUILT / "free_wrapper.so"
        for options in {"MODE": "track"}, {"MAX_IDLE": 0}:
            with self.subTest(options):
                result = self.steps("device=4M free=0 device=4M free=1", preload=preload, **options)
                self.assertEqual(shown(result, "driver_frees"), [2])
                self.assert_clean(result)

    def test_next_definition_is_the_callers_next(self):
        one, two, three = (BUILT / f"chain-{number}.so" for number in (1, 2, 3))
        for preload in (*self.in_both_orders(one, two, three), (one, harness.LIBRARY, two, three)):
            with self.subTest(position=preload.index(harness.LIBRARY)):
                self.play("loader", "next_lookups", preload=preload)

    def test_lookalike_names(self):
        for driver in "with_driver", "without_driver":
            with self.subTest(driver):
                self.play("loader", "lookalike_names", BUILT / "lookalike.so", driver)

    def test_tool_that_calls_back_from_inside_a_free(self):
        for options in {"MAX_IDLE": 0}, {"MODE": "track"}:
            with self.subTest(options):
                self.assert_clean(self.play("driver", "tool_inside_free", **options))

    def assert_works_with(self, preload):
        for scenario, leaked in (("runtime_calls", [1234]), ("unwinding_still_works", [])):
            self.assert_leaks(self.play("runtime-shared", scenario, preload=preload), leaked)

    def installed(self, name):
        library = ctypes.util.find_library(name) or self.skipTest(f"lib{name} is not installed")
        if "version `GLIBC_" in self.play("loader", preload=(library,), status=None).stderr:
            self.skipTest(f"lib{name} needs a newer glibc than the tests run on")
        return library

    @needs_native
    @needs_plain_build
    def test_beside_jemalloc(self):
        for preload in self.in_both_orders(self.installed("jemalloc")):
            self.assert_works_with(preload)

    @needs_native
    @needs_plain_build
    def test_behind_address_sanitizer(self):
        self.assert_works_with((self.installed("asan"), harness.LIBRARY))


class Discretion(Case):
    def test_cuda_names_do_not_appear_in_a_process_without_cuda(self):
        result = self.play("loader", "no_cuda_here")
        self.assertEqual((result.stderr, result.report), ("", None))

    def test_errno_and_dlerror_are_kept(self):
        self.play("loader", "errno_and_dlerror")

    def test_no_call_before_the_programs_first(self):
        result = self.play("driver", "no_calls_of_its_own")
        self.assertEqual((result.stderr, result.report), ("", None))

    def test_one_thread_is_started_unless_turned_off(self):
        (plain,) = shown(self.play("driver", "count_threads", preload=()), "threads")
        for setting in 0, 1:
            result = self.play("driver", "count_threads", BACKGROUND=setting)
            # ThreadSanitizer starts a thread of its own with a program's first.
            extra = setting and "thread" in SANITIZERS
            self.assertEqual(shown(result, "threads"), [plain + setting + extra])

    @needs_native
    @needs_plain_build
    def test_programs_without_cuda_are_silent_whatever_the_options(self):
        env = {
            "CUDAPOOL_REPORT": self.folder / "report",
            "CUDAPOOL_TRACE": self.folder / "trace",
            "CUDAPOOL_LIMIT": "plenty",
            "CUDAPOOL_LEAK_EXIT_CODE": 9,
        }
        script = ["sh", "-c", "echo hello | cat"]
        result = harness.run(script, env, simulated=False, stdin=subprocess.DEVNULL)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "hello\n", ""))
        self.assertEqual(self.files(), [])
