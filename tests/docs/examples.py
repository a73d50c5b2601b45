"""The programs in docs/api.md. Each names its file in its first line, and its output follows it.

Usage: python3 -m tests.docs.examples NAME, which prints one.
"""

import re
import sys
from typing import NamedTuple

from tests import harness

BLOCKS = r"```\w+\n(/[/*] (\w+\.cu?)\b.*?)```\n\n```text\n(.*?)```"


class Example(NamedTuple):
    source: str
    output: str


EXAMPLES = {
    name: Example(source, output)
    for source, name, output in re.findall(
        BLOCKS, (harness.ROOT / "docs/api.md").read_text(), re.DOTALL
    )
}

if __name__ == "__main__":
    print(EXAMPLES[sys.argv[1]].source, end="")
