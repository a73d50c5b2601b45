"""Checks that each driver function in NVIDIA's headers is hooked, or classed as harmless."""

import argparse
import configparser
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

DRIVER = Path(__file__).resolve().parent.parent / "interpose" / "driver"
HEADERS = ("cuda.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h")
# The last shows the symbols that newer versions have replaced.
VIEWS: list[list[str]] = [
    [],
    ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"],
    ["-D__CUDA_API_VERSION_INTERNAL"],
]


def preprocess(text: str, flags: list[str]) -> str:
    command = ["cpp", "-P", *flags]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def split_parameters(text: str) -> list[str]:
    return [] if text.strip() == "void" else text.split(",")


def read_hooks(table: Path) -> dict[str, tuple[int, bool]]:
    """Each hook's number of arguments, and whether it takes them as words."""
    macros = [
        "-DHOOK(name, arity, ...)=WORDS cu##name arity;",
        "-DBY_VALUE(name, arity, ...)=VALUE cu##name arity;",
    ]
    rows = re.findall(r"(WORDS|VALUE) (\w+) ([^;]+);", preprocess(table.read_text(), macros))
    return {name: (int(arity), form == "WORDS") for form, name, arity in rows}


def read_patterns(path: Path) -> list[str]:
    classes = configparser.ConfigParser(interpolation=None)
    classes.read_string(path.read_text(), str(path))
    explained = [title for title in classes.sections() if classes.get(title, "reason")]
    return [name for title in explained for name in classes.get(title, "names").split()]


def read_headers(folder: Path) -> str:
    text = "".join((folder / name).read_text("latin-1") for name in HEADERS)
    text = re.sub(r"^\s*#\s*include.*", "", text, flags=re.MULTILINE)
    return "".join(preprocess(text, view) for view in VIEWS)


def types_that_are_no_words(source: str) -> set[str]:
    while (flat := re.sub(r"\{[^{}]*\}", " @ ", source)) != source:
        source = flat
    types = {"float", "double", *re.findall(r"typedef (?:struct|union) ?\w*\s+@\s+(\w+);", source)}
    for original, alias in re.findall(r"typedef (\w+) (\w+);", source):
        if original in types:
            types.add(alias)
    return types


def find_problems(
    source: str, hooks: dict[str, tuple[int, bool]], patterns: list[str]
) -> Iterator[str]:
    functions = dict(re.findall(r"\bCUresult\s+(cu\w+)\s*\(([^;{]*)\)\s*;", source))
    no_words = types_that_are_no_words(source)
    used = set()
    for name, text in sorted(functions.items()):
        stem = re.sub(r"^cu|_pt(ds|sz)$", "", name)
        matches = {pattern for pattern in patterns if re.fullmatch(pattern, stem)}
        used |= matches
        if name not in hooks:
            if not matches:
                yield f"{name} is neither hooked nor classed"
            continue
        if matches:
            yield f"{name} is hooked, but also classed by '{min(matches)}'"
        arity, takes_words = hooks[name]
        parameters = split_parameters(text)
        if arity != len(parameters):
            yield f"{name} has {len(parameters)} arguments, but its hook has {arity}"
        for parameter in parameters:
            if takes_words and "*" not in parameter and no_words & set(parameter.split()):
                yield f"{name} needs a BY_VALUE hook, for {parameter.strip()}"
    for name in sorted(hooks.keys() - functions.keys()):
        yield f"{name} is hooked, but no header declares it"
    for pattern in sorted(set(patterns) - used):
        yield f"'{pattern}' matches no function"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("include", type=Path, help="the folder that holds the newest cuda.h")
    parser.add_argument("--hooks", type=Path, default=DRIVER / "calls.def")
    parser.add_argument("--classes", type=Path, default=DRIVER / "unhooked.ini")
    arguments = parser.parse_args()
    try:
        patterns = read_patterns(arguments.classes)
        source, hooks = read_headers(arguments.include), read_hooks(arguments.hooks)
    except (OSError, subprocess.CalledProcessError, configparser.Error) as error:
        sys.exit(f"check_hooks: {error}")
    problems = list(find_problems(source, hooks, patterns))
    for problem in problems:
        print(f"check_hooks: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
