"""What all subcommands share: arguments, output files and the installed layout."""

import os
import resource
import shutil
import sys

from tests import harness

from .samples import full_report, report
from .support import SCRIPTS, CommandTest, needs_library


class Arguments(CommandTest):
    def test_version(self):
        self.assertEqual(self.output("--version"), f"cudapool {harness.VERSION}\n")

    def test_help(self):
        for name in ("html", "diff", "merge", "export"):
            self.assertIn(name, self.output("--help"))
            self.assertIn(f"usage: cudapool {name}", self.output(name, "--help"))

    def test_mistakes(self):
        self.assert_refused(self.cudapool(), "choose run, tune, top")
        self.assert_refused(self.cudapool("htlm"), "invalid choice: 'htlm'")
        self.assert_refused(self.cudapool("diff", "old.json"), "NEW; see cudapool diff --help")
        self.assert_refused(self.cudapool("merge", "a", "--top", "0"), "not a number above 0")


class Output(CommandTest):
    def setUp(self):
        super().setUp()
        self.write("r.json", full_report())

    def test_page_is_named_after_the_report(self):
        self.assertEqual(self.output("html", "r.json"), "r.html\n")
        self.assertEqual(self.read("r.html"), self.output("html", "r.json", "-o", "-"))
        self.assert_refused(self.cudapool("html", self.write("r", report())), "with -o")

    def test_never_replaces_its_report(self):
        before = self.read("r.json")
        (self.folder / "link").symlink_to("r.json")
        for name in ("html", "export"):
            self.assert_refused(self.cudapool(name, "r.json", "-o", "link"), "replace the report")
        self.assertEqual(self.read("r.json"), before)

    def test_failed_write_keeps_the_earlier_file(self):
        def fill_disk():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        self.write("r.html", b"earlier")
        result = self.cudapool("html", "r.json", preexec_fn=fill_disk)
        self.assert_refused(result, "cannot write r.html: File too large")
        self.assertEqual(self.read("r.html"), "earlier")
        self.assertEqual(sorted(os.listdir(self.folder)), ["r.html", "r.json"])

    def test_missing_folder(self):
        result = self.cudapool("html", "r.json", "-o", "no/page.html")
        self.assert_refused(result, "cannot write no/page.html: No such file")

    def test_full_standard_output(self):
        with open("/dev/full", "wb") as full:
            self.assert_refused(self.cudapool("merge", "r.json", stdout=full), "No space left")

    def test_closed_pipe_keeps_the_verdict(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        result = self.cudapool("diff", self.write("old.json", report()), "r.json", stdout=writer)
        self.assertEqual((result.returncode, result.stderr), (1, ""))


class Installed(CommandTest):
    """Reached through a link, under a prefix that LD_PRELOAD could not spell."""

    def setUp(self):
        super().setUp()
        self.prefix = self.folder / "my tools"
        shutil.copytree(SCRIPTS / "python", self.prefix / "share/cudapool")
        self.install(SCRIPTS / "cudapool", "bin")
        self.install(harness.HEADER, "include")
        (self.folder / "link").symlink_to(self.prefix / "bin/cudapool")
        self.command = [sys.executable, self.folder / "link"]

    def install(self, source, folder):
        (self.prefix / folder).mkdir()
        shutil.copy(source, self.prefix / folder)

    def test_finds_its_version_and_page(self):
        self.assertEqual(
            self.output("--version", command=self.command), f"cudapool {harness.VERSION}\n"
        )
        self.output("html", self.write("r.json", report()), command=self.command)
        self.assertIn("function flamePanel", self.read("r.html"))

    def test_says_where_it_looked_for_the_library(self):
        result = self.cudapool("run", "true", command=self.command)
        self.assert_refused(result, f"no library at {self.prefix}/lib/libcudapool.so", 125)

    @needs_library
    def test_finds_the_library(self):
        self.install(harness.LIBRARY, "lib")
        result = self.cudapool("run", "cat", "/proc/self/maps", command=self.command)
        self.assertIn(f"{self.prefix}/lib/libcudapool.so", result.stdout)
