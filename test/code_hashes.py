"""Prints a hash of the LLVM text of each model and random graph, for each kind of target.

A change that only moves code keeps every line:

    python test/code_hashes.py > before.txt      # then make the change
    python test/code_hashes.py | diff before.txt -
"""

import argparse
import hashlib
import runpy
from pathlib import Path
from random import Random

from random_graphs import RandomGraph
from stepwell.api.modules import open_module
from stepwell.dialects.levels import Level
from stepwell.driver.compiler import lower_to
from stepwell.tools.translate import translate

TARGETS = ["cpu:x86-64-v3", "cpu:x86-64-v4", "cpu:aarch64", "cuda:sm_80"]
MODELS = [
    *("yolov5s", "yolov5s-fp16", "resnet50", "resnet50-qdq", "mobilenetv2", "ssd-mobilenetv2"),
    *("superpoint-lightglue", "minilm", "minilm-int8", "vit-base", "gpt2", "whisper-tiny-encoder"),
    *("conv-ana-syn-512", "silero-vad"),
]


def code_hash(model, target):
    """Kernels keep their numbers here. Their names in an artifact hash the compiler's source."""
    module = open_module(model, target)
    lower_to(Level.LOOPS, module)
    return hashlib.sha256(translate(module, "llvm").encode()).hexdigest()[:16]


def random_model(number):
    graph = RandomGraph(Random(number))
    while len(graph.shapes) < graph.length:
        graph.grow()
    return graph.g.model(list(graph.shapes)[-1])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--models", nargs="*", default=MODELS, metavar="NAME", help="of the zoo")
    parser.add_argument("--graphs", type=int, default=100, metavar="N", help="default: 100")
    arguments = parser.parse_args()
    fetch = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "models.py")["fetch"]
    models = {name: fetch(name)[0] for name in arguments.models}
    models |= {f"graph-{number}": random_model(number) for number in range(arguments.graphs)}
    for name, model in models.items():
        for target in TARGETS:
            print(code_hash(model, target), name, target, flush=True)


if __name__ == "__main__":
    main()
