"""Who holds JAX's cache. XLA tells the library nothing, but JAX keeps each array's traceback."""

import os
import sys
from collections import Counter
from typing import Any

from .reports.text import counted, size, table

_ROWS = 5


def _place(array: Any, jax_folder: str) -> str:
    frames = array.traceback.frames if array.traceback else []
    outside = [frame for frame in frames if not frame.file_name.startswith(jax_folder)]
    own = [frame for frame in outside if "-packages/" not in frame.file_name]
    for frame in own + outside:
        return f"{frame.function_name}  {os.path.basename(frame.file_name)}:{frame.line_num}"
    return "(no traceback)"


def print_holders() -> None:
    jax = sys.modules["jax"]
    if jax.default_backend() != "gpu":
        return
    arrays = jax.live_arrays()
    held: Counter[str] = Counter()
    for array in arrays:
        held[_place(array, jax.__path__[0] + "/")] += array.nbytes
    total = sum(held.values())
    rows = [(f"{n / (total or 1):.1%}", size(n), place) for place, n in held.most_common(_ROWS)]
    heading = (
        f"cudapool: JAX ran out of memory with {size(total)} in {counted(len(arrays), 'array')}"
    )
    print(heading, *table(">><", rows), sep="\n", file=sys.stderr)
