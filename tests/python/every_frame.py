"""Allocates from each sort of frame, and prints the stack that Python itself gives for each."""

import asyncio
import ctypes
import json
import sys
import threading

import torch

expected = {}


def mark():
    """Each tensor has its own size."""
    size, frame, stack = 512 * (len(expected) + 1), sys._getframe(1), []
    while frame:
        if "/lib/python3" not in frame.f_code.co_filename:  # the report folds those
            stack.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    expected[size] = stack
    torch.cache.cache_allocate(ctypes.c_size_t(size))


class Layer:
    def __init__(self, is_marked=True):
        if is_marked:
            mark()

    @property
    def weights(self):
        return mark()

    def __getitem__(self, key):
        return mark()

    def __enter__(self):
        mark()

    def __exit__(self, *exception):
        mark()


def batches():
    yield mark()
    yield from (mark() for _ in range(1))


async def handle():
    await asyncio.sleep(0)
    mark()


def hot():
    """The interpreter rewrites a loop that has run often."""
    for step in range(5000):
        Layer(step == 4999)


def recover():
    try:
        raise ValueError
    except ValueError:
        return [
            mark(),
            [mark() for _ in range(1)],
        ]


def main():
    with Layer() as _:
        _ = Layer(False).weights, Layer(False)[0], sorted([0], key=lambda _: mark())
    list(batches())
    asyncio.run(handle())
    recover()
    hot()
    for work in hot, recover:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    # A name takes one, two or four bytes a character, and a far line a long entry in the table.
    for name in "caf\xe9.py", "\u6a21\u578b.py", "\U0001f680.py":
        exec(compile("pass" + "\n" * 5000 + "mark()", name, "exec"))
    sys.settrace(lambda *event: sys.gettrace())
    recover()
    sys.settrace(None)
    print(json.dumps(expected))


main()
