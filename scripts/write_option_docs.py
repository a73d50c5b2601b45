"""Rewrites the option tables of the manual and the man page from the library's own table.

Usage: make option-docs
"""

import re
import sys
from pathlib import Path

from cudapool.cli.options import Option, OptionTable

DOCS = Path(__file__).resolve().parent.parent / "docs"


def markdown_table(options: list[Option]) -> str:
    rows = [f"| `{each.variable}` | `{each.default}` | {each.meaning} |\n" for each in options]
    return "| Variable | Default | Meaning |\n| --- | --- | --- |\n" + "".join(rows)


def roff_list(options: list[Option]) -> str:
    return "".join(
        f'.TP\n.BR {each.variable} " ({each.default})"\n{each.meaning}.\n' for each in options
    )


def pages(library: Path) -> dict[Path, str]:
    """Each page as it should be."""
    options = OptionTable(library).declared
    tables = {DOCS / "options.md": markdown_table, DOCS / "cudapool.1.in": roff_list}
    region = re.compile(r"(begin options[^\n]*\n).*?(^[^\n]*end options)", re.DOTALL | re.MULTILINE)
    result = {}
    for path, table in tables.items():
        before, start, end, after = region.split(path.read_text("utf-8"))
        result[path] = before + start + table(options) + end + after
    return result


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for page, text in pages(Path(sys.argv[1]).resolve()).items():
        page.write_text(text, "utf-8")
