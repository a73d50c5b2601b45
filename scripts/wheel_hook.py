"""Builds the library for a wheel. It is loaded by path, so one wheel serves every Python."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LibraryHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit("libcudapool: pip install -e is not supported; use pip install .")
        self._work = tempfile.TemporaryDirectory()
        prefix = Path(self._work.name)
        settings = f"B={prefix}/build", f"PYTHON={sys.executable}", f"DESTDIR={prefix}", "PREFIX="
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        environment = {"CFLAGS": "-O2", **os.environ}
        subprocess.run(["make", jobs, *settings, "install"], env=environment, check=True)

        description = prefix / "lib/pkgconfig/cudapool.pc"
        description.write_text(
            description.read_text().replace("prefix=", "prefix=${pcfiledir}/../..", 1)
        )
        # A wheel has no links, so the linker's name and the loader's are copies.
        copy = prefix / "copy"
        copy.write_bytes((prefix / "lib/libcudapool.so").read_bytes())
        build_data["force_include"] = {
            str(prefix / "lib/libcudapool.so"): "cudapool/lib/libcudapool.so",
            str(copy): "cudapool/lib/libcudapool.so.0",
            str(description): "cudapool/lib/pkgconfig/cudapool.pc",
            str(prefix / "include"): "cudapool/include",
        }
        build_data["shared_scripts"] = {str(prefix / "bin/cudapool-replay"): "cudapool-replay"}
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._work.cleanup()
