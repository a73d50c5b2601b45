"""The command line: reads the arguments, calls a subcommand, and turns failures into one line."""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NoReturn, Optional

from ..errors import CudapoolError
from ..reports.model import SITE_LISTS, site_list
from ..reports.reader import parse_report, read_report
from . import diff, export, installation, live, metrics, output, pprof, run, top, tune
from .html_page import render_page
from .merge import Job

PAST_THRESHOLD = 1
FAILURE = 2


def main(arguments: Optional[Sequence[str]] = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    is_run = list(arguments[:1]) == ["run"]
    failure = run.FAILURE_STATUS if is_run else FAILURE
    try:
        return run.run(arguments[1:]) if is_run else _read_reports(arguments)
    except CudapoolError as error:
        output.complain(str(error))
        return error.status or failure
    except OSError as error:
        output.complain(str(error))
        return failure
    except MemoryError:
        output.complain("out of memory")
        return failure
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _read_reports(arguments: Sequence[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.version:
        output.show([f"cudapool {installation.version()}"])
        return 0
    if options.library_path:
        output.save(output.STANDARD_OUTPUT, os.fsencode(installation.built_library()) + b"\n", [])
        return 0
    if "handler" not in options:
        parser.error("choose run, tune, top, report, trim, metrics, html, diff, merge or export")
    status: int = options.handler(options)
    return status


def _tune(options: argparse.Namespace) -> int:
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        raise CudapoolError("no program to tune; usage: cudapool tune -- PROGRAM [ARGUMENT]...")
    if options.runs < 2:
        raise CudapoolError("--runs must be 2 or more, to tell a gain from noise")
    return tune.tune(command, options.runs, Path(options.library).absolute())


def _top(options: argparse.Namespace) -> int:
    return top.top(options.once, options.json)


def _report(options: argparse.Namespace) -> int:
    process = live.find(options.pid)
    with _naming(process):
        content = live.ask(process, "json" if options.json else "text")
        if options.json:
            parse_report(content)  # the process may have ended half-way
    output.save(options.output, content.decode(errors="replace"), [])
    return 0


def _trim(options: argparse.Namespace) -> int:
    process = live.find(options.pid)
    with _naming(process):
        output.show([f"pid {process.pid} {live.trim(process)}"])
    return 0


@contextlib.contextmanager
def _naming(process: live.Process) -> Iterator[None]:
    try:
        yield
    except CudapoolError as error:
        raise CudapoolError(f"pid {process.pid}: {error}") from None


def _metrics(options: argparse.Namespace) -> int:
    found = live.statuses(live.find_all(), metrics.PATIENCE_SECONDS)
    output.save(options.output, metrics.exposition(found), [])
    return 0


def _html(options: argparse.Namespace) -> int:
    page = render_page(read_report(options.report))
    if not options.output and not options.report.endswith(".json"):
        raise CudapoolError(f"{options.report} does not end in .json, so name the page with -o")
    path = options.output or options.report.removesuffix(".json") + ".html"
    output.save(path, page, [options.report])
    if not options.output:
        output.show([path])
    return 0


def _diff(options: argparse.Namespace) -> int:
    threshold = diff.parse_threshold(options.threshold)
    old, new = read_report(options.old), read_report(options.new)
    sections = [options.only] if options.only else diff.SECTIONS
    comparison = diff.compare(old, new, threshold, sections, options.top)
    output.show(comparison.lines)
    return PAST_THRESHOLD if comparison.past_threshold else 0


def _merge(options: argparse.Namespace) -> int:
    """One rank that died while writing must not hide the others."""
    paths = _report_paths(options.reports)
    job = Job()
    for path in paths:
        try:
            job.add(path, read_report(path))
        except CudapoolError as error:
            output.complain(str(error))
    if job:
        output.show(job.describe(options.top))
    return 0 if len(job) == len(paths) else FAILURE


def _export(options: argparse.Namespace) -> int:
    paths = _report_paths(options.reports)
    reports = map(read_report, paths)
    sites = (site for report in reports for site in site_list(report, options.sites or "peak"))
    if options.format == "folded":
        output.save(options.output, export.folded_stacks(sites), paths)
    elif options.format == "pprof":
        if options.output == output.STANDARD_OUTPUT and os.isatty(1):
            raise CudapoolError("a pprof profile is not text, so name a file with -o")
        output.save(options.output, pprof.profile(sites), paths)
    elif options.sites:
        raise CudapoolError("--sites applies only to --format folded and pprof")
    else:
        output.save(options.output, export.perfetto_trace(reports), paths)
    return 0


def _report_paths(arguments: Sequence[str]) -> list[str]:
    """Expands folders, and drops a file that is named twice."""
    paths: dict[str, str] = {}
    for argument in arguments:
        found = [argument]
        if os.path.isdir(argument):
            names = sorted(name for name in os.listdir(argument) if name.endswith(".json"))
            if not names:
                raise CudapoolError(f"{argument}: no .json files in this folder")
            found = [os.path.join(argument, name) for name in names]
        for path in found:
            paths.setdefault(os.path.realpath(path), path)
    return list(paths.values())


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CudapoolError(f"{message}; see {self.prog} --help")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number above 0")
    return int(text)


@cache
def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="cudapool",
        description="Run a CUDA program with a memory pool, and read the reports that it writes.",
        epilog="Start with: cudapool run --json report.json -- ./app; cudapool html report.json",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.add_argument("--library-path", action="store_true", help="print what to preload")
    commands = parser.add_subparsers(metavar="COMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    def add_top(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            "--top", type=_positive, default=10, metavar="N", help="rows in each list (10)"
        )

    def add_reports(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            "reports", nargs="+", metavar="REPORT", help="a JSON report, or a folder of them"
        )

    def add_output(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            "-o",
            "--output",
            default=output.STANDARD_OUTPUT,
            metavar="FILE",
            help="the file to write",
        )

    def add_pid(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            "pid", type=_positive, metavar="PID", help="a preloaded process, or its launcher"
        )

    add_command("run", "run a program with the library preloaded")

    command = add_command("tune", "time a program in each mode of freeing, and name the best")
    command.set_defaults(handler=_tune)
    command.add_argument("--runs", type=_positive, default=3, metavar="N", help="of each mode (3)")
    command.add_argument("--library", default=installation.default_library(), metavar="PATH")
    command.add_argument("command", nargs=argparse.REMAINDER, metavar="-- PROGRAM")

    command = add_command("top", "watch this user's preloaded processes")
    command.set_defaults(handler=_top)
    command.add_argument("--once", action="store_true", help="print one screen and end")
    command.add_argument("--json", action="store_true", help="the same, as JSON")

    command = add_command("report", "print the report of a running process")
    command.set_defaults(handler=_report)
    add_pid(command)
    command.add_argument("--json", action="store_true", help="the JSON report in place of the text")
    add_output(command)

    command = add_command("trim", "make a running process give its idle memory back")
    command.set_defaults(handler=_trim)
    add_pid(command)

    command = add_command("metrics", "print Prometheus text for this user's preloaded processes")
    command.set_defaults(handler=_metrics)
    add_output(command)

    command = add_command("html", "turn a report into one offline page")
    command.set_defaults(handler=_html)
    command.add_argument("report", metavar="REPORT", help="a JSON report")
    command.add_argument(
        "-o", "--output", metavar="PAGE", help="the file to write, or - (REPORT with .html)"
    )

    command = add_command("diff", "show which sites grew; exit with 1 past a threshold")
    command.set_defaults(handler=_diff)
    command.add_argument("old", metavar="OLD", help="the report to compare against")
    command.add_argument("new", metavar="NEW", help="the report to judge")
    command.add_argument(
        "--threshold", default="0", metavar="SIZE", help="growth allowed, such as 16M or 5%% (0)"
    )
    command.add_argument("--only", choices=diff.SECTIONS, help="compare just this")
    add_top(command)

    command = add_command("merge", "show all ranks of a job together, and name the worst")
    command.set_defaults(handler=_merge)
    add_reports(command)
    add_top(command)

    command = add_command("export", "write folded stacks, a pprof profile or a Perfetto trace")
    command.set_defaults(handler=_export)
    add_reports(command)
    command.add_argument(
        "--format",
        choices=("folded", "pprof", "perfetto"),
        default="folded",
        help="what to write (folded)",
    )
    command.add_argument("--sites", choices=SITE_LISTS, help="which stacks to write (peak)")
    add_output(command)
    return parser
