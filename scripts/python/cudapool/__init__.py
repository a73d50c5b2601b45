"""GPU memory as libcudapool sees it, from inside a preloaded Python process."""

from .cupy_hook import watch_cupy
from .errors import CudapoolError
from .library import is_loaded
from .reports.model import Report, Site
from .reports.reader import read_report
from .scopes import Scope, scope
from .statistics import Stats, report, stats

__all__ = [
    "CudapoolError",
    "Report",
    "Scope",
    "Site",
    "Stats",
    "is_loaded",
    "read_report",
    "report",
    "scope",
    "stats",
    "watch_cupy",
]
