"""The library's option table, asked of the library itself so that it is declared only once."""

import ctypes
import os
from pathlib import Path
from typing import NamedTuple, Optional

from ..errors import CudapoolError

PREFIX = "CUDAPOOL_"


class Option(NamedTuple):
    variable: str
    default: str
    meaning: str

    @property
    def flag(self) -> str:
        return "--" + self.variable.removeprefix(PREFIX).lower().replace("_", "-")


class OptionTable:
    def __init__(self, library: Path) -> None:
        if not library.is_file():
            raise CudapoolError(f"no library at {library}: run make, or pass --library PATH")
        # Settings are meant for the program, not for the copy of the library loaded here.
        settings = {name: os.environ.pop(name) for name in list(os.environ) if _is_setting(name)}
        try:
            loaded = ctypes.CDLL(str(library))
            self._describe = loaded.cudapool_describe_option
            self._check = loaded.cudapool_check_option
            self._check.restype = ctypes.c_char_p
            self.declared = self._list()
        except (OSError, AttributeError, UnicodeError) as error:
            raise CudapoolError(f"cannot use {library} as libcudapool: {error}") from None
        finally:
            os.environ.update(settings)
        # --help is the command's own, and shows the same table.
        self.options = [option for option in self.declared if option.flag != "--help"]

    def objection(self, option: Option, value: str) -> Optional[str]:
        """What the option accepts, or None if it accepts this value."""
        accepted: Optional[bytes] = self._check(option.variable.encode(), os.fsencode(value))
        return None if accepted is None else accepted.decode()

    def _list(self) -> list[Option]:
        options: list[Option] = []
        texts = [ctypes.c_char_p() for _ in Option._fields]
        while self._describe(len(options), *map(ctypes.byref, texts)) == 0:
            options.append(Option(*((text.value or b"").decode() for text in texts)))
        return options


def _is_setting(name: str) -> bool:
    return name.startswith(PREFIX)
