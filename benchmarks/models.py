"""Gets a model of the zoo, building or downloading it the first time."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ZOO = Path(os.environ.get("STEPWELL_ZOO") or "~/.cache/stepwell-zoo").expanduser()


def fetch(name: str, case: int = 0) -> tuple[Path, dict[str, np.ndarray]]:
    """The model's file, and inputs for it."""
    command = [sys.executable, Path(__file__).parent / "zoo" / "zoo.py", "get", name, "--dir", ZOO]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return ZOO / name / "model.onnx", dict(np.load(ZOO / name / f"case{case}.npz"))
