"""`cudapool run` puts this folder on PYTHONPATH, so that CuPy is watched once it is imported.

It runs in every Python 3 that the program starts, and then gives way to that one's own
sitecustomize.
"""

import os
import sys
from types import ModuleType

_FOLDER = os.path.dirname(os.path.abspath(__file__))


class _CupyFinder:
    is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name != "cupy" or self.is_searching:
            return None
        import importlib.util

        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        # Any other loader may serve other modules too.
        if spec and spec.loader and type(spec.loader).__name__ == "SourceFileLoader":
            execute = spec.loader.exec_module

            def execute_and_watch(module: ModuleType) -> None:
                execute(module)
                _watch()

            setattr(spec.loader, "exec_module", execute_and_watch)  # noqa: B010
        return spec


def _watch() -> None:
    import contextlib

    # The program must not fail for it, and the report says when arrays were not seen.
    with contextlib.suppress(Exception):
        path = os.path.join(os.path.dirname(_FOLDER), "cupy_hook.py")
        names = {"__name__": "cudapool.cupy_hook"}
        with open(path, "rb") as source:
            exec(compile(source.read() + b"\nwatch_cupy()", path, "exec"), names)


def _give_way() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.meta_path.insert(0, _CupyFinder())  # type: ignore[arg-type]
_give_way()
