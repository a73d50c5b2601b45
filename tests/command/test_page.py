"""`cudapool html`, as a browser shows it."""

from . import samples
from .browser import Browser, needs_chromium
from .samples import MIB
from .support import CommandTest

FLAME_NAMES = ".flame button b"
SITE_NAMES = "#sites .site summary code"


@needs_chromium
class Page(CommandTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        self.assertEqual(self.browser.problems(), [])

    def show(self, document, **size):
        self.output("html", self.write("r.json", document))
        self.browser.open(self.folder / "r.html", **size)
        return self.browser

    def test_verdict_comes_first_and_nothing_is_fetched(self):
        page = self.show(samples.full_report())
        self.assertEqual(
            page.texts("h1"),
            ["3 blocks leaked, 3.00 MiB; 1 site kept growing, by 40.0 MiB; 1 error"],
        )
        self.assertEqual(page.requests(), [(self.folder / "r.html").as_uri()])

    def test_report_with_nothing_in_it(self):
        page = self.show(samples.report(totals=[]))
        self.assertEqual(
            page.texts("h1, .empty"), ["No leaks", "The program allocated no CUDA memory."]
        )

    def test_run_that_was_not_checked(self):
        page = self.show(samples.report(complete=False, not_checked="calls passed unseen"))
        self.assertEqual(page.texts("h1.bad"), ["Not checked"])
        self.assertIn("calls passed unseen", page.texts(".notice")[0])

    def test_killed_program_is_not_said_to_leak(self):
        page = self.show(samples.report([samples.site("a", 64)], ended_by="signal", signal=15))
        self.assertEqual(page.texts("h1"), ["1 block still live, 64 B"])
        self.assertIn("ended by SIGTERM", page.texts(".notice")[0])

    def test_timeline_is_to_scale(self):
        page = self.show(samples.full_report())
        (live,), (reserved,) = (
            page.each(f".chart .{name} .area", "node.getBBox().height")
            for name in ("live", "reserved")
        )
        floor = page.each(".chart .grid", "node.getBBox().y")[0]
        (limit,) = page.each(".chart .limit", "node.getBBox().y")
        self.assertAlmostEqual(live / (floor - limit), 100 / 200, places=2)
        self.assertAlmostEqual(reserved / (floor - limit), 128 / 200, places=2)
        page.hover(".chart svg")
        self.assertEqual(
            page.texts("#tooltip div"),
            ["Live 3.00 MiB", "Reserved 128 MiB", "40.0 MiB remember app.cu:61"],
        )

    def flame_shares(self):
        widths = self.browser.each(FLAME_NAMES, "[node.textContent, node.parentNode.offsetWidth]")
        return {name: round(width / widths[0][1], 2) for name, width in widths}

    def test_flame_graph_is_to_scale_and_zooms(self):
        page = self.show(samples.full_report())
        shares = self.flame_shares()
        self.assertEqual((shares["assemble"], shares["order"]), (0.75, 0.25))
        page.click(".flame button", "order")
        self.assertEqual(self.flame_shares(), {"GPU 0, at the peak": 1, "main": 1, "order": 1})
        page.click(".flame button", "at the peak")
        self.assertEqual(self.flame_shares(), shares)

    def test_flame_graph_follows_its_controls(self):
        page = self.show(samples.full_report())
        self.assertNotIn("thrust::sort", page.texts(FLAME_NAMES))
        page.click("#flame label")
        self.assertIn("thrust::sort", page.texts(FLAME_NAMES))
        page.click("#flame .tabs button", "Leaks")
        self.assertEqual(self.flame_shares()["upload"], 0.67)
        page.click(".cards button", "Pinned")
        self.assertEqual(page.texts(FLAME_NAMES), ["Pinned, at the peak", "main", "stage"])

    def test_sites_sort_filter_and_open(self):
        page = self.show(samples.full_report())
        page.click("#sites .tabs button", "Peak")
        self.assertEqual(page.texts(SITE_NAMES), ["assemble", "order", "stage"])
        page.click("#sites th button", "Size")
        self.assertEqual(page.texts(SITE_NAMES), ["stage", "order", "assemble"])
        page.click("#sites th button", "Source")
        self.assertEqual(page.texts("#sites .source"), ["app.cu:10", "app.cu:57", "app.cu:140"])
        page.click("#sites input")
        page.call("Input.insertText", text="THRUST")
        self.assertEqual(page.texts(SITE_NAMES), ["order"])
        page.click("#sites summary")
        self.assertEqual(
            page.texts("#sites .stack span:first-child"), ["thrust::sort", "order", "main"]
        )

    def test_slab_map(self):
        page = self.show(samples.full_report())
        filled = "[60, 500, 900].map((x) => node.isPointInFill(new DOMPoint(x, 0.5)))"
        self.assertEqual(page.each(".slabs path", filled), [[True, False, True]])
        page.hover(".slabs svg")
        self.assertEqual(
            page.texts("#tooltip > *"),
            [
                "8.00 MiB slab at 0x7f0000000000",
                "3.00 MiB in use (37.5%)",
                "Largest free range 5.00 MiB",
            ],
        )

    def test_address_keeps_all_its_bits(self):
        stray = samples.error("unknown_free", address="0xdeadbeefdeadbeef")
        page = self.show(samples.report(errors=[stray]))
        self.assertIn("0xdeadbeefdeadbeef", page.texts("#errors summary")[0])

    def test_out_of_memory_shows_its_cause_and_no_address(self):
        failure = samples.error("out_of_memory", address="0x0", cause="limit")
        page = self.show(samples.report(errors=[failure]))
        self.assertEqual(page.texts("#errors summary .muted"), ["64 B \u00b7 limit"])

    def test_names_stay_text(self):
        page = self.show(samples.awkward_report())
        page.click("#sites summary")
        page.hover(".flame button")
        shown = samples.AWKWARD_NAME_SHOWN
        self.assertEqual(page.texts(SITE_NAMES), [shown, shown])
        self.assertEqual(page.texts("#options dt, #options dd"), [shown, shown])
        self.assertIn(shown, page.texts("#tooltip")[0])
        self.assertEqual(page.each("script, img", "node.tagName"), ["SCRIPT", "SCRIPT"])
        self.assertTrue(page.evaluate("document.title").startswith(f"cudapool: {shown}"))

    def test_extreme_and_absent_values(self):
        full = samples.full_report()
        for number in (0, 2**64 - 1):
            document = full
            for path, value in samples.paths_in(full):
                if type(value) is int and path != ("schema",):
                    document = samples.changed(document, path, number)
                elif path[-1] in ("function", "short", "file", "module", "library"):
                    document = samples.changed(document, path, None)
            page = self.show(document)
            self.assertNotRegex(page.texts("main")[0], "NaN|undefined|Infinity|null")
            self.assertEqual(page.problems(), [])

    def test_many_sites_are_shown_a_page_at_a_time(self):
        sites = [samples.site(f"site{n}", MIB + n) for n in range(10_000)]
        page = self.show(samples.report(sites, sites))
        self.assertEqual(page.texts(SITE_NAMES), [f"site{9999 - n}" for n in range(25)])
        page.click("#sites footer button")
        self.assertEqual(len(page.texts(SITE_NAMES)), 100)

    def test_fits_a_phone(self):
        page = self.show(samples.full_report(), width=400)
        self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), 400)
