"""Made-up reports, in the form that the library writes."""

import copy

MIB = 1 << 20

# Markup, terminal escapes, line breaks, a direction override, a lone surrogate and separators.
AWKWARD_NAME = (
    "</script><!--<img src=x onerror='document.title=1'>\"&amp;$data;"
    "\x1b[2J\x9b\x07\r\n\x00\u202e\u2028\ud800 gr\u00f6\u00dfe"
)
AWKWARD_NAME_SHOWN = (
    "</script><!--<img src=x onerror='document.title=1'>\"&amp;$data;"
    "\\x1b[2J\\x9b\\x07\\x0d\\x0a\\x00\\u202e\\u2028\\ud800 gr\u00f6\u00dfe"
)


def frame(name, line=10, **changes):
    return {
        "function": f"{name}(int)",
        "short": name,
        "file": "/src/app.cu",
        "line": line,
        "module": "/bin/app",
        "offset": 0x1000 + line,
        "build_id": "ab12",
        "folded": False,
        **changes,
    }


def nameless_frame(offset):
    return {**frame(""), **dict.fromkeys(("function", "short", "file", "line")), "offset": offset}


def site(name, size, line=10, **changes):
    return {
        "kind": "device",
        "space": "gpu",
        "device": 0,
        "bytes": size,
        "blocks": 1,
        "scope": None,
        "library": None,
        "released_by_reset": False,
        "size_unknown": False,
        "stack": [frame(name, line), frame("main", 90)],
        **changes,
    }


def point(time_ms, live, end, reserved):
    return {"time_ms": time_ms, "live_bytes": live, "end_bytes": end, "reserved_bytes": reserved}


def total(peak, **changes):
    return {
        "space": "gpu",
        "device": 0,
        "allocations": 9,
        "frees": 6,
        "live_bytes": 0,
        "peak_bytes": peak,
        "peak_time_ms": 401,
        "limit_bytes": None,
        "capacity_bytes": 1024 * MIB,
        "timeline": [point(0, 0, 0, 0), point(401, peak, 0, peak)],
        **changes,
    }


def error(kind, **changes):
    stack = [frame("release", 70), frame("main", 91)]
    details = {"count": 1, "address": "0x7f0000000000", "bytes": 64, "cause": None}
    return {"type": kind, **details, "stack": stack, **changes}


def report(leaks=(), peak=(), **changes):
    return {
        "schema": 1,
        "version": "0.1.0",
        "program": "./app",
        "pid": 4121,
        "host": "node0",
        "rank": None,
        "ended_by": "exit",
        "signal": None,
        "duration_ms": 1000,
        "complete": True,
        "options": {},
        "leaked_bytes": sum(each["bytes"] for each in leaks),
        "leaked_blocks": sum(each["blocks"] for each in leaks),
        "totals": [total(sum(each["bytes"] for each in peak))],
        "leaks": list(leaks),
        "peak": list(peak),
        "errors_omitted": 0,
        **{name: [] for name in ("warnings", "advice", "memory", "pools", "kept", "suppressed")},
        **{name: [] for name in ("churn", "peak_by_library", "errors", "arenas")},
        **changes,
    }


def moment(size):
    stacks = {"name": "kernel_stacks", "estimated": True, "stack": [frame("configure", 12)]}
    figures = {"time_ms": 401, "bytes": size, "driver_bytes": size, "unexplained_bytes": MIB}
    return {**figures, "parts": [{**stacks, "bytes": size - MIB}]}


def full_report():
    """Every list has something in it."""
    through_thrust = [frame("thrust::sort", folded=True), frame("order", 57), frame("main", 92)]
    timeline = [
        point(0, 60 * MIB, 60 * MIB, 64 * MIB),
        point(401, 100 * MIB, 3 * MIB, 128 * MIB),
    ]
    counts = {"allocations": 9, "frees": 6, "live_bytes": 3 * MIB, "live_blocks": 3}
    slab = {"address": "0x7f0000000000", "bytes": 8 * MIB, "used": [[0, MIB], [6 * MIB, 2 * MIB]]}
    pool = {
        "kind": "device",
        "device": 0,
        "requests": 8,
        "hits": 6,
        "driver_allocations": 2,
        "driver_frees": 1,
        "reserved_bytes": 8 * MIB,
        "peak_reserved_bytes": 128 * MIB,
        "idle_bytes": 0,
        "estimated_saved_us": 900,
        "slabs": [slab],
        "slabs_omitted": 0,
    }
    return report(
        leaks=[site("upload", 2 * MIB, 88), site("cache", MIB, 20, blocks=2)],
        peak=[
            site("assemble", 75 * MIB, 140, scope="solve/setup"),
            site("order", 25 * MIB, stack=through_thrust, library="thrust"),
            site("stage", 4 * MIB, kind="pinned", space="pinned", device=-1),
        ],
        totals=[
            total(100 * MIB, limit_bytes=200 * MIB, timeline=timeline),
            total(4 * MIB, space="pinned", device=-1, capacity_bytes=None),
        ],
        options={"CUDAPOOL_LIMIT": "200M"},
        warnings=["CUDAPOOL_LIMT is not an option"],
        advice=["Raise CUDAPOOL_MAX_IDLE"],
        memory=[{"kind": "device", "device": 0, **counts, "peak_bytes": 100 * MIB}],
        pools=[pool],
        kept=[site("create_handle", 4096, owner="cuBLAS")],
        suppressed=[site("table", 512, pattern="tab*")],
        churn=[site("step", 900 * MIB, blocks=900, stack=[nameless_frame(0x2A0)])],
        peak_by_library=[{"space": "gpu", "device": 0, "library": "thrust", "bytes": 25 * MIB}],
        errors=[error("double_free", allocated_at=[frame("make")], freed_at=[frame("drop")])],
        growth=[site("remember", 40 * MIB, 61, blocks=20, bytes_per_second=MIB)],
        objects=[site("open_queue", 2 * MIB, 30, kind="stream", blocks=4)],
        history=[site("remember", 40 * MIB, 61, floor_bytes=[0, 40 * MIB])],
        history_times_ms=[0, 200],
        footprint=[{"device": 0, "basis": "nvml", **moment(700 * MIB), "end": moment(600 * MIB)}],
        arenas=[{"name": "nodes", "device": 0, "capacity_bytes": MIB, "peak_bytes": 4096}],
    )


def paths_in(value, path=()):
    """The keys and indices that lead to each value inside a document, and that value."""
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key), item
            yield from paths_in(item, (*path, key))


REMOVED = object()


def changed(document, path, value):
    """A copy with another value at `path`. It shares everything else with the original."""
    key, *rest = path
    result = copy.copy(document)
    if rest:
        result[key] = changed(document[key], rest, value)
    elif value is REMOVED:
        del result[key]
    else:
        result[key] = value
    return result


def one_path_of_each_shape(document):
    """Leaves out paths that differ from an earlier one only in their indices."""
    paths = {}
    for path, _ in paths_in(document):
        paths.setdefault(tuple(key if isinstance(key, str) else 0 for key in path), path)
    return list(paths.values())


def awkward_report():
    """full_report, with AWKWARD_NAME in place of every string but the addresses."""
    document = full_report()
    for path, value in paths_in(document):
        if isinstance(value, str) and path[-1] != "address":
            document = changed(document, path, AWKWARD_NAME)
    return {**document, "options": {AWKWARD_NAME: AWKWARD_NAME}}
