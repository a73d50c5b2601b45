"""What the scripts share. A comment "@name" marks a line that a test expects in the report."""

import ctypes
import sys


def leak(value):
    """Adds a reference that nobody owns, so that not even the interpreter's exit frees value."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def run_scenario(*functions):
    scenarios = {function.__name__: function for function in functions}
    if len(sys.argv) != 2 or sys.argv[1] not in scenarios:
        sys.exit(f"usage: {sys.argv[0]} {'|'.join(scenarios)}")
    scenarios[sys.argv[1]]()
    print(sys.argv[1], "done")
