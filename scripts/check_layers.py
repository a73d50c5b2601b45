"""Checks that each folder uses only those below it, and that no modules form a circle.

A module is a source file with its header. Uses are read from the includes and, since one header
can declare functions of several files, from the symbols of the built objects too.
"""

import argparse
import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# Lowest first. Folders that share a line know nothing of each other.
LAYERS = [
    ("pool", "tracker/stacks"),
    ("tracker",),
    ("report/io",),
    ("report/symbols",),
    ("report",),
    ("interpose/base",),
    ("interpose/driver",),
    ("interpose/state",),
    ("interpose/session",),
    ("interpose/alloc",),
    ("interpose/hooks",),
    ("interpose/entry",),
    ("scripts", "scripts/replay"),
]
RANKS = {folder: rank for rank, folders in enumerate(LAYERS) for folder in folders}
# Files that belong to another module, or layer, than their name says.
ALIASES = {"pool/internal": "pool/pool", "tracker/hash": "tracker/stacks/hash"}
# The C library's functions that the library exports too.
OVERRIDDEN = re.compile(r"dl\w+|dup2|getenv|raise|kill")
FIRST_WITH_CUDA = RANKS["interpose/driver"]

Uses = dict[str, set[str]]


def module_of(path: Path) -> str:
    name = str(path.with_suffix(""))
    return ALIASES.get(name, name)


def read_includes(root: Path, uses: Uses) -> None:
    for top in ("pool", "tracker", "report", "interpose", "scripts"):
        for path in (root / top).rglob("*.[chS]"):
            if path.parent.name != "include":
                names = re.findall(r'#include (?:"(\S+/\S+)"|<(cuda)\w*\.h>)', path.read_text())
                used = {cuda or module_of(Path(header)) for header, cuda in names}
                uses[module_of(path.relative_to(root))] |= used


def read_symbols(objects: Path, uses: Uses) -> None:
    definers, wanted = {}, []
    for module in list(uses):
        path = objects / f"{module}.o"
        listing = subprocess.check_output(["nm", "-gP", path], text=True) if path.exists() else ""
        for name, letter in re.findall(r"^(\w+) (\w)", listing, re.MULTILINE):
            if letter == "U":
                wanted.append((module, name))
            elif not OVERRIDDEN.fullmatch(name):
                definers[name] = module
    if not definers:
        sys.exit(f"check_layers: {objects} holds no objects; run make first")
    for module, name in wanted:
        uses[module].add(definers.get(name, module))


def may_use(user: str, used: str) -> bool:
    folder, other = str(Path(user).parent), str(Path(used).parent)
    if used == "cuda":
        return RANKS[folder] >= FIRST_WITH_CUDA
    if folder.startswith("tracker") and other == "pool":
        return False
    return folder == other or RANKS.get(other, len(LAYERS)) < RANKS[folder]


def find_problems(uses: Uses) -> Iterator[str]:
    for user, modules in sorted(uses.items()):
        if str(Path(user).parent) not in RANKS:
            yield f"{user} is in no layer"
        else:
            yield from (f"{user} may not use {m}" for m in sorted(modules) if not may_use(user, m))
    try:
        graphlib.TopologicalSorter({user: used - {user} for user, used in uses.items()}).prepare()
    except graphlib.CycleError as error:
        yield "a circle: " + " uses ".join(reversed(error.args[1]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", type=Path, help="the build's obj folder")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parent.parent)
    arguments = parser.parse_args()
    uses: Uses = defaultdict(set)
    read_includes(arguments.root, uses)
    read_symbols(arguments.objects, uses)
    problems = list(find_problems(uses))
    for problem in problems:
        print(f"check_layers: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
