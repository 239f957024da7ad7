"""Configuration for `lit test`."""

import os
import sys
import sysconfig
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parent
config.name = "stepwell"
config.suffixes = [".mlir", ".onnxtxt"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(root)
config.test_exec_root = str(root / "build" / "lit")
config.excludes = [path.name for path in root.glob(".*")] + [
    "Inputs",
    "build",
    "dist",
    "examples",
    "formats",
]
config.environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
config.environment["STEPWELL_CACHE"] = str(root / "build" / "lit" / "cache")
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
config.substitutions.append((r"\bFileCheck\b", "filecheck"))
# Windows has no such program.
echo = f"'{Path(sys.executable).as_posix()}' -c 'import sys; print(sys.argv[1])'"
config.substitutions.append((r"\becho\b", echo))
