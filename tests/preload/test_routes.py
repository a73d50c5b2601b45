"""Routes to the driver that lead past a preloaded library are either followed, or owned up to."""

import os
import unittest

from tests import harness
from tests.preload.support import BUILT, OUT_OF_MEMORY, SANITIZED, Case, shown

LINKED = BUILT / "plugins/linked.so"
GATE = 23

no_sanitizer = unittest.skipIf(SANITIZED, "sanitizers refuse RTLD_DEEPBIND and dlmopen")


class RouteCase(Case):
    def assert_followed(self, *arguments):
        result = self.play("hosts/routes", *arguments, LIMIT="8M")
        self.assertEqual(shown(result, "small") + shown(result, "large"), [0, OUT_OF_MEMORY])
        self.assert_leaks(result, [1000])
        self.assertTrue(result.report["complete"], result.stderr)

    def assert_owned_up(self, reason, *arguments, **options):
        result = self.play("hosts/routes", *arguments, LEAK_EXIT_CODE=GATE, status=GATE, **options)
        self.assertRegex(result.stderr, f"not checked.*{reason}")
        self.assertNotIn("no leaks", result.stderr)
        self.assertFalse(result.report["complete"])
        return result


@no_sanitizer
class Deepbind(RouteCase):
    def test_every_way_to_the_driver(self):
        ways = (
            (LINKED, "plugin_allocate"),
            (LINKED, "plugin_allocate_by_lookup"),
            (BUILT / "plugin-13.so", "plugin_allocate"),
        )
        for way in ways:
            for binding in ("lazy",), ("now",), ("now", "started"):
                with self.subTest(way=way, binding=binding):
                    self.assert_followed("deep", *way, *binding)

    def test_plugin_that_loads_another(self):
        self.assert_followed("deep_within_deep", LINKED, BUILT / "plugin-13.so")

    def test_names_are_still_the_callers(self):
        self.assert_followed("deep_by_run_path", "$ORIGIN/../plugins/linked.so")
        link = harness.BUILD / f"libonly-here-{os.getpid()}.so"
        link.symlink_to(LINKED)
        self.addCleanup(link.unlink)
        self.assert_followed("deep_by_run_path", link.name)

    def test_failed_load_keeps_its_message(self):
        self.play("hosts/routes", "deep_missing")

    def test_plugins_reset_is_seen(self):
        self.assert_clean(self.play("hosts/routes", "deep_reset", LINKED))

    def test_plugins_capture_survives_a_free(self):
        self.assert_clean(self.play("hosts/routes", "deep_capture", LINKED))

    def test_constructor_that_allocates(self):
        for plugin in LINKED, BUILT / "plugins/early_runtime.so":
            for started in (), ("started",):
                with self.subTest(plugin=plugin.name, started=started):
                    arguments = "deep", plugin, "plugin_allocate", "now", *started
                    result = self.assert_owned_up("DEEPBIND", *arguments, env={"PLUGIN_EARLY": 1})
                    self.assertEqual(result.report["leaked_blocks"], 2)
                    self.assertEqual(result.report["pools"], [])


class OtherRoutes(RouteCase):
    def test_shim_that_loads_the_driver_lazily(self):
        self.assert_followed("shim", BUILT / "plugins/shim.so")

    @no_sanitizer
    def test_later_interposer_of_dlopen_still_finds_itself(self):
        preload = harness.LIBRARY, BUILT / "plugins/self_finder.so"
        self.play("hosts/routes", "interposer_finds_itself", preload=preload)

    def test_driver_used_wholly_unseen(self):
        self.assert_owned_up("the driver was started", "hidden", "all")

    def test_context_made_unseen(self):
        result = self.assert_owned_up("a context was made", "hidden")
        self.assertEqual(result.report["pools"], [])

    def test_context_reset_unseen(self):
        self.assert_owned_up("a context was ended", "hidden_reset")

    @no_sanitizer
    def test_driver_in_another_namespace(self):
        self.assert_owned_up("dlmopen", "own_namespace", LINKED)

    @no_sanitizer
    def test_no_alarm_without_use_of_the_driver(self):
        for arguments in ("own_namespace", "libm.so.6"), ("driver_unused",):
            result = self.play("hosts/routes", *arguments, LEAK_EXIT_CODE=GATE)
            self.assertEqual((result.stderr, result.report), ("", None))
