"""Runs models in PyTorch. Each line of input, "MODEL STEPS", is answered with a line of JSON."""

import argparse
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
    allocations = stats.allocations - warm.allocations
    return {
        "reserved": stats.peak_reserved_bytes,
        "requested": stats.peak_bytes,
        "reuse": (stats.pool_hits - warm.pool_hits) / allocations if allocations else None,
    }


def training(model, inputs, classes):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    labels = torch.randint(classes, (len(inputs),), device="cuda")

    def step():
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    return step


def resnet():
    images = torch.randn(32, 3, 224, 224, device="cuda")
    return training(torchvision.models.resnet18().cuda(), images, 1000)


def generate():
    from transformers import GPT2Config, GPT2LMHeadModel  # slow to import, and optional

    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config()).eval()
        prompt = torch.arange(32).unsqueeze(0)
    return lambda: model.generate(prompt, min_new_tokens=4, max_new_tokens=4, pad_token_id=0)


def compiled():
    layers = []
    for _ in range(4):
        layers += [torch.nn.Linear(1024, 1024), torch.nn.GELU(), torch.nn.LayerNorm(1024)]
    model = torch.compile(torch.nn.Sequential(*layers).cuda())
    return training(model, torch.randn(2048, 1024, device="cuda"), 1024)


MODELS = {build.__name__: build for build in (resnet, generate, compiled)}


def seconds_per_step(step, count):
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--history", action="store_true", help="turn PyTorch's own recorder on")
    options = parser.parse_args()
    steps = {name: MODELS[name]() for name in options.models}
    for step in steps.values():
        seconds_per_step(step, 5)
    if options.history:
        torch.cuda.memory._record_memory_history(max_entries=100000)
    warm = pool_stats()
    print("{}", flush=True)
    for line in sys.stdin:
        name, count = line.split()
        seconds_per_step(steps[name], 1)  # another process has had the GPU since the last turn
        samples = [seconds_per_step(steps[name], int(count))]
        print(json.dumps({"samples": samples, **memory_figures(warm)}), flush=True)


if __name__ == "__main__":
    main()
