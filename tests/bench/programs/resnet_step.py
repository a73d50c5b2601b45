"""Trains ResNet-18. Each line of input is a number of steps, answered with a line of JSON."""

import ctypes
import json
import sys
import time

import torch
import torchvision


class Stats(ctypes.Structure):
    """cudapool_stats."""

    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in (
            "allocations",
            "frees",
            "live_blocks",
            "live_bytes",
            "peak_bytes",
            "reserved_bytes",
            "peak_reserved_bytes",
            "idle_bytes",
            "pool_hits",
            "driver_allocations",
        )
    )


def pool_stats():
    """For device memory on device 0, or None without the library."""
    get_stats = getattr(ctypes.CDLL(None), "cudapool_get_stats", None)
    stats = Stats()
    if get_stats and get_stats(0, 0, ctypes.byref(stats)) != 0:
        sys.exit("cudapool_get_stats failed")
    return get_stats and stats


def memory_figures(warm):
    if not warm:
        return {"reserved": torch.cuda.max_memory_reserved()}
    stats = pool_stats()
    return {
        "reserved": stats.peak_reserved_bytes,
        "requested": stats.peak_bytes,
        "reuse": (stats.pool_hits - warm.pool_hits) / (stats.allocations - warm.allocations),
    }


def main():
    model = torchvision.models.resnet18().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images = torch.randn(32, 3, 224, 224, device="cuda")
    labels = torch.randint(1000, (32,), device="cuda")

    def seconds_per_step(steps):
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps

    seconds_per_step(5)
    warm = pool_stats()
    print("{}", flush=True)
    for line in sys.stdin:
        seconds_per_step(1)  # another process has had the GPU since the last turn
        samples = [seconds_per_step(int(line))]
        print(json.dumps({"samples": samples, **memory_figures(warm)}), flush=True)


if __name__ == "__main__":
    main()
