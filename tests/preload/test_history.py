"""The host keeps its loader, and the report does not depend on how long it has run."""

from tests import harness
from tests.preload.support import (
    BUILT,
    MIB,
    Case,
    functions,
    needs_native,
    needs_plain_build,
    row_of,
    shown,
    sizes,
)

PAIRS = BUILT / "plugins/pairs.so"
WATCHED = (harness.LIBRARY, BUILT / "plugins/loader_watch.so")


@needs_plain_build
class Loader(Case):
    def test_only_new_stacks_take_its_lock_and_with_signals_blocked(self):
        result = self.play("hosts/history", "warm_calls", PAIRS, preload=WATCHED)
        first, *later = shown(result, "uses")
        self.assertGreater(first, 0)
        self.assertEqual(later, [0, 0])
        self.assertEqual(shown(result, "open_to_signals"), [0, 0, 0])

    @needs_native
    def test_children_can_load_libraries_beside_a_thread_that_makes_stacks(self):
        self.assert_clean(self.play("hosts/history", "forks", PAIRS, 50, preload=WATCHED))

    def test_wrapper_of_malloc_on_an_old_glibc(self):
        wrapper = BUILT / "plugins/malloc_wrapper.so"
        for preload in (harness.LIBRARY, wrapper), (wrapper, harness.LIBRARY):
            with self.subTest(first=preload[0].name):
                self.assert_leaks(self.play("driver", "deep_stack", preload=preload), [160])


class History(Case):
    def check_excuses_after(self, loads, paths):
        rules = self.folder / "rules"
        rules.write_text("leak:load_table\n")
        arguments = PAIRS, loads, paths, BUILT / "libcublas.so"
        result = self.play("hosts/history", "dead_stacks", *arguments, SUPPRESSIONS=rules)
        self.assert_clean(result)
        self.assertTrue(result.report["complete"])
        self.assertEqual(sizes(result.report["suppressed"]), [8 * MIB])
        self.assertEqual(sizes(result.report["kept"]), [32 * MIB])

    def test_excuses_outlast_reloads(self):
        self.check_excuses_after(20, 50)

    @needs_native
    @needs_plain_build
    def test_excuses_outlast_a_quarter_of_a_million_stacks(self):
        self.check_excuses_after(1, 132000)

    def serve(self, requests):
        result = self.play("hosts/history", "requests", PAIRS, requests)
        table = row_of(result.report["leaks"], bytes=8 * MIB, scope="start")
        self.assertIn("load_table", functions(table["stack"]))
        (error,) = result.report["errors"]
        self.assertIn("requests", functions(error["stack"]))
        return shown(result, "heap_bytes")[0]

    def test_what_the_report_needs_outlasts_dead_scopes_and_stacks(self):
        self.serve(25000)

    @needs_native
    @needs_plain_build
    def test_host_memory_does_not_follow_dead_scopes_and_stacks(self):
        self.assertLess(self.serve(120000), 100 * MIB)
