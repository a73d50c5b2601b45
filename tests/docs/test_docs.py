"""The manual says what the product does. tests/gpu runs the examples that need a GPU."""

import re
import tempfile
import unittest
from pathlib import Path

from scripts import write_option_docs
from tests import harness
from tests.docs.examples import EXAMPLES

COMMAND = harness.ROOT / "scripts/cudapool"
PAGES = [harness.ROOT / "README.md", *sorted((harness.ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def without_run_details(report):
    """The simulator's context is smaller than a GPU's, which also reorders the parts."""
    timed = r"as an estimate: .*|[\d.]+ .iB a second|\n +\d+ x .* main +leaky.c:48"
    return re.sub(rf"\(pid \d+\)|in all .*(\n .*)*|{timed}", "", report)


def without_figures(text):
    """Times and pids vary. Line numbers and counts of blocks stay."""
    return " ".join(re.sub(r"pid \d+|[\d.]+(%| m?s\b| [KMG]iB)", "", text).split())


class Docs(unittest.TestCase):
    def test_every_example_is_built(self):
        self.assertEqual(sorted(EXAMPLES), ["nodes.cu", "phases.c", "sort.cu"])

    def test_the_c_example_prints_what_the_page_says(self):
        result = harness.run_reported([harness.BUILD / "docs/phases"], preload=())
        self.assertEqual((result.returncode, result.stdout), (0, EXAMPLES["phases.c"].output))
        self.assertEqual([site["scope"] for site in result.report["peak"]], ["assemble"])

    def test_the_readme_shows_the_demos_report(self):
        result = harness.run(["./leaky"], cwd=harness.BUILD / "demo")
        self.assertIn("leaked", result.stderr)
        self.assertIn(without_run_details(result.stderr), without_run_details(PAGES[0].read_text()))

    def test_each_task_prints_what_the_page_shows(self):
        page = (harness.ROOT / "docs/tasks.md").read_text()
        tasks = re.findall(r"```console\n\$ cudapool run (.*?)\n(.*?)```", page, re.DOTALL)
        self.assertEqual(len(tasks), 5)
        for arguments, shown in tasks:
            with self.subTest(arguments), tempfile.NamedTemporaryFile() as machine:
                result = harness.run(
                    [COMMAND, "run", "--library", harness.LIBRARY, *arguments.split()],
                    {"CUDASIM_MACHINE": machine.name},
                    preload=(),
                    cwd=harness.BUILD / "demo",
                )
                for part in shown.split("...\n"):
                    self.assertIn(without_figures(part), without_figures(result.stderr))

    def test_the_suppression_example_is_read(self):
        page = (harness.ROOT / "docs/report.md").read_text()
        (example,) = re.findall(r"```\n(#.*?leak:.*?)```", page, re.DOTALL)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "leaks.supp"
            path.write_text(example.replace("Mesh::upload", "save_checkpoint"))
            settings = {"CUDAPOOL_SUPPRESSIONS": path}
            report = harness.run_reported([harness.BUILD / "demo/leaky"], settings).report
        self.assertEqual((report["warnings"], report["leaks"]), ([], []))

    def test_option_tables_are_the_librarys(self):
        for path, text in write_option_docs.pages(harness.LIBRARY).items():
            self.assertEqual(path.read_text(), text, "run make option-docs")

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
                with self.subTest(page=page.name, link=f"{name}#{anchor}"):
                    target = page.parent / name if name else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))
