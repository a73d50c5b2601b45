import sys
from pathlib import Path

# The Python package, as the checkout has it.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts" / "python"))
