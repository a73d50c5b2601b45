"""Programs with workers, for test_jobs.py. Usage: worker.py SCENARIO [ARGUMENT]"""

import ctypes
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path


def use_gpu(leaks):
    cuda, context, block = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    cuda.cuCtxSetCurrent(context)
    assert cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(32 << 20)) == 0  # the block
    if not leaks:
        cuda.cuMemFree_v2(block)


def workers(method, *leaking):
    context = multiprocessing.get_context(method)
    started = [context.Process(target=use_gpu, args=(each == "leaks",)) for each in leaking]
    for worker in started:
        worker.start()
    for worker in started:
        worker.join()
        print(worker.exitcode)


def await_saved_state():
    folder = Path(os.environ["CUDAPOOL_RUN_FOLDER"])
    while not any(folder.glob(f"{os.getpid()}-*.json")) or any(folder.glob("*.outdated")):
        time.sleep(0.01)


def killed(when):
    use_gpu(leaks=when != "tidy")
    if when != "at once":
        await_saved_state()
    if when == "after more":
        use_gpu(leaks=False)
    os.kill(os.getpid(), signal.SIGKILL)


def daemon():
    use_gpu(leaks=True)
    Path("started").touch()
    while Path("started").exists():
        time.sleep(0.05)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
