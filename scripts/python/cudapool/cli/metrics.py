"""`cudapool metrics`: Prometheus text, for node_exporter's textfile collector."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from posixpath import basename

from ..reports.text import printable
from . import usage
from .live import Status

PATIENCE_SECONDS = 10.0

_HELP = {
    "up": "Whether the preloaded process answered.",
    "footprint_bytes": "All that the process holds on the GPU, as nvidia-smi counts it.",
    "peak_footprint_bytes": "The most that the process has held on the GPU.",
    "live_bytes": "The program's live blocks on the GPU.",
    "tensor_bytes": "Live tensors and arrays, inside the caches of PyTorch and CuPy.",
    "idle_bytes": "Idle slabs, which can go back to the driver.",
    "limit_bytes": "The lower of the process's and the job's limit, if there is one.",
    "growth_bytes_per_second": "The rate of the sites that keep growing.",
    "allocations_total": "Allocations on the GPU.",
}


def exposition(found: Iterable[Status]) -> str:
    # By labels, because the collector refuses a whole file that repeats a series.
    series: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for status in found:
        for name, labels, value in _samples(status):
            series[name][",".join(f'{key}="{_escape(text)}"' for key, text in labels.items())] = (
                value
            )
    lines = []
    for name, meaning in _HELP.items():
        if series[name]:
            kind = "counter" if name.endswith("_total") else "gauge"
            lines += [f"# HELP cudapool_{name} {meaning}", f"# TYPE cudapool_{name} {kind}"]
            lines += [f"cudapool_{name}{{{key}}} {value}" for key, value in series[name].items()]
    return "".join(line + "\n" for line in lines)


def _samples(status: Status) -> Iterator[tuple[str, Mapping[str, str], int]]:
    labels, report = {"pid": str(status.process.pid)}, status.report
    yield "up", labels, int(report is not None)
    if not report:
        return
    # Prometheus has its own meaning for "job".
    labels = {
        **labels,
        "program": basename(report.program),
        "cudapool_job": usage.job_of(report) or "",
    }
    for each in usage.usages(report):
        figures = each._asdict()
        figures["allocations_total"] = figures.pop("allocations")
        on_gpu = {**labels, "gpu": str(figures.pop("device"))}
        yield from ((name, on_gpu, value) for name, value in figures.items() if value is not None)


def _escape(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"')
