"""A Python program that reaches the driver, and the library's API, through ctypes."""

import ctypes
import sys
import threading

cuda = ctypes.CDLL("libcuda.so.1")


def use_gpu():
    context = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0


def load_weights(size):
    use_gpu()
    block = ctypes.c_uint64()
    assert cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(size)) == 0  # weights


def leak():
    load_weights(1000)  # on the main thread
    thread = threading.Thread(target=lambda: load_weights(2000))  # on another thread
    thread.start()
    thread.join()


@ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(ctypes.c_size_t), ctypes.c_void_p)
def observer(_event, block, _user):
    print("observed", block[1])


def api():
    pool = ctypes.CDLL(None)
    stats = (ctypes.c_uint64 * 10)()
    assert pool.cudapool_add_observer(observer, None) == 0
    assert pool.cudapool_scope_push(b"training") == 0
    load_weights(1000)
    assert pool.cudapool_scope_pop() == 0
    assert pool.cudapool_remove_observer(observer, None) == 0
    assert pool.cudapool_get_stats(0, 0, stats) == 0
    print("live", stats[3])


{"leak": leak, "api": api}[sys.argv[1]]()
