"""Compile every module that has a .pxd beside it.

SHMSENTINEL_BUILD=checked adds overflow, bounds and None checks, for tests.
"""

import os
import platform
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

if sys.platform != "linux" or sys.maxsize < 2**32 or sys.implementation.name != "cpython":
    sys.exit("shmsentinel needs CPython on 64-bit Linux. Elsewhere, run it in a Linux container.")

checked = os.environ.get("SHMSENTINEL_BUILD") == "checked"
flags = ["-O2", "-g0", "-fno-plt"] + (["-mcx16"] if platform.machine() == "x86_64" else [])
sources = [pxd.with_suffix(".py") for pxd in sorted(Path("shmsentinel").rglob("*.pxd"))]
cores = len(os.sched_getaffinity(0))


class BuildWithHook(build_py):
    """Adds the start-up hook that shmsentinel/limits_hook.py describes."""

    def run(self):
        super().run()
        Path(self.build_lib).mkdir(parents=True, exist_ok=True)
        self.copy_file("shmsentinel/limits_hook.py", f"{self.build_lib}/_shmsentinel_limits.py")
        Path(self.build_lib, "shmsentinel_limits.pth").write_text("import _shmsentinel_limits\n")


setup(
    cmdclass={"build_py": BuildWithHook},
    ext_modules=cythonize(
        [
            Extension(".".join(path.with_suffix("").parts), [str(path)], extra_compile_args=flags)
            for path in sources
            if path.exists()
        ],
        build_dir="build/checked" if checked else "build/c",
        nthreads=cores,
        compiler_directives={
            "language_level": 3,
            "annotation_typing": False,  # annotations are for mypy, the .pxd is for C
            "auto_pickle": False,
            "binding": False,
            "embedsignature": True,
            "embedsignature.format": "clinic",
            "cdivision": not checked,
            "boundscheck": checked,
            "nonecheck": checked,
            "overflowcheck": checked,
        },
    ),
    options={"build_ext": {"parallel": cores}},
)
