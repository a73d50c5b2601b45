"""`cudapool run` puts this folder on PYTHONPATH, so that CuPy and JAX are watched once imported.

It runs in every Python 3 that the program starts, and then gives way to that one's own
sitecustomize.
"""

import os
import sys
from types import ModuleType

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(_FOLDER)


class _Finder:
    is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in _WATCHERS or self.is_searching:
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
                import contextlib

                execute(module)
                # The program must not fail for it, and the report says when arrays were not seen.
                with contextlib.suppress(Exception):
                    _WATCHERS[name]()

            setattr(spec.loader, "exec_module", execute_and_watch)  # noqa: B010
        return spec


def _watch_cupy() -> None:
    path = os.path.join(_PACKAGE, "cupy_hook.py")
    names = {"__name__": "cudapool.cupy_hook"}
    with open(path, "rb") as source:
        exec(compile(source.read() + b"\nwatch_cupy()", path, "exec"), names)


def _explain_jax_failure() -> None:
    import contextlib

    with contextlib.suppress(Exception):
        if "RESOURCE_EXHAUSTED" in str(getattr(sys, "last_value", "")):
            sys.path.append(os.path.dirname(_PACKAGE))
            from cudapool.jax_arrays import print_holders

            print_holders()


def _watch_jax() -> None:
    import atexit

    atexit.register(_explain_jax_failure)  # so it runs before JAX's own, which drops the arrays


_WATCHERS = {"cupy": _watch_cupy, "jax": _watch_jax}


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


sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
_give_way()
