"""Leaked objects, growth and the footprint, against what NVML shows."""

import re

from tests.gpu.case import GpuCase, MiB, user_place

# Scenario: kind and count.
LEAKS = {
    "streams": ("stream", 500),
    "events": ("event", 500),
    "modules": ("module", 40),
    "libraries": ("module", 40),
    "graphs": ("graph", 1000),
    "captured": ("graph_memory", 8),
    "nodes": ("graph_memory", 8),
    "pools": ("mem_pool", 8),
    "textures": ("texture", 500),
    "descriptors": ("vmm", 8),
    "imports": ("import", 8),
    "handles": ("device", 20),
    "plans": ("device", 20),
}


class Objects(GpuCase):
    source = "programs/objects.cu"

    def check_leak(self, scenario):
        run = self.succeed(scenario)
        self.assert_leak_count(run, 1)
        (leak,) = self.sites_at(run.report, "leaks", f"@{scenario}")
        self.assertEqual((leak["kind"], leak["blocks"]), LEAKS[scenario])
        grew = int(re.search(r"grew (-?\d+)", run.stdout)[1])
        # NVML leaves out what only a descriptor holds.
        expected = 512 * MiB if scenario == "descriptors" else grew
        self.assertAlmostEqual(leak["bytes"], expected, delta=max(expected / 20, 2 * MiB))
        self.assert_on_first_screen(run.text, f"@{scenario}")
        self.assert_explained(run)

    def test_limits_are_parts_with_their_lines(self):
        run = self.succeed("limits")
        self.assert_explained(run)
        parts = self.entry(run, "footprint", device=0)["parts"]
        lines = {part["name"]: user_place(part.get("stack", [])) for part in parts}
        self.assertEqual(lines["kernel_stacks"], self.place("@stacks"))
        self.assertEqual(lines["kernel_heap"], self.place("@heap"))

    def test_growth(self):
        run = self.succeed("growth")
        (row,) = self.sites_at(run.report, "growth", "@growth")
        self.assertEqual((row["bytes"], row["blocks"]), (300 * MiB, 150))

    def test_tidy(self):
        run = self.succeed("tidy")
        self.assert_clean(run)
        self.assert_explained(run)


for name in LEAKS:
    setattr(Objects, f"test_leaked_{name}", lambda self, name=name: self.check_leak(name))
