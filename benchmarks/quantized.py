"""Measures quantized models, for the docs.

python benchmarks/quantized.py speed       # against the peers, and against Stepwell's float32
python benchmarks/quantized.py accuracy    # against onnxruntime's quantizer

It needs `pip install onnxruntime openvino onnx-ir pillow`.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import stepwell
from models import fetch
from race import with_fixed_sizes
from stepwell.api.peers import PEERS, onnxruntime_runner
from stepwell.instruments.comparison import relative_error
from stepwell.instruments.timing import time_in_rounds
from stepwell.runtime.model import CompiledModel

ROUNDS = 4
# From the scikit-image wheel.
CALIBRATION = [
    *("chelsea.png", "coffee.png", "motorcycle_left.png", "hubble_deep_field.jpg", "ihc.png"),
    *("coins.png", "brick.png", "grass.png", "moon.png", "page.png"),
]
HELD_OUT = ["astronaut.png", "rocket.jpg", "camera.png", "retina.jpg", "gravel.png", "text.png"]


def four_bits(path: Path, copy: Path) -> Path:
    """With onnxruntime's own tool, in blocks of 32. A Gemm is split first, or it stays float."""
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model, nodes = onnx.load(path), []
    for node in model.graph.node:
        plain = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0}
        given = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        if node.op_type == "Gemm" and plain | given == plain and len(node.input) == 3:
            product = f"{node.output[0]}_product"
            nodes.append(onnx.helper.make_node("MatMul", node.input[:2], [product], node.name))
            node = onnx.helper.make_node("Add", [product, node.input[2]], node.output)
        nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, copy)
    return copy


def speed(folder: Path, target: str) -> None:
    print(
        "| model | threads | onnxruntime | OpenVINO | Stepwell's float32 |\n" + "| --- " * 5 + "|"
    )
    for name, base in ("resnet50-qdq", "resnet50"), ("minilm-int8", "minilm"), ("", "gpt2"):
        floats, feeds = fetch(base, 0 if name else 1)
        path = fetch(name)[0] if name else four_bits(floats, folder / "4.onnx")
        path = with_fixed_sizes(path, feeds, folder / "fixed.onnx")
        shapes = {key: array.shape for key, array in feeds.items()}
        ours = {"own": stepwell.compile(path, target)}
        ours["float"] = stepwell.compile(floats, target, shapes=shapes)
        for threads in 1, 2:
            runs = {key: CompiledModel(model.artifact, threads).run for key, model in ours.items()}
            for peer, open_with in PEERS.items():
                try:
                    runs[peer] = open_with(path, threads)
                except RuntimeError as error:
                    print(f"{peer} cannot open {name or base}: {error}", file=sys.stderr)
            times = time_in_rounds({key: partial(run, feeds) for key, run in runs.items()}, ROUNDS)
            best = {key: min(timing.rounds) for key, timing in times.items()}
            cells = (f"{best[k] / best['own']:.2f}" if k in best else "" for k in [*PEERS, "float"])
            label = f"`{name}`" if name else "`gpt2` at 4 bits, one token"
            print(f"| {label} | {threads} | {' | '.join(cells)} |", flush=True)


def accuracy(folder: Path, target: str) -> None:
    """Both results run in Stepwell, whose sums are exact."""
    os.environ["ZOO_DOWNLOADS"] = str(folder)
    sys.path.append(str(Path(__file__).parent / "zoo"))
    from onnxruntime import quantization
    from zookit.samples import imagenet

    path, _ = fetch("resnet50")
    samples = [{"pixel_values": imagenet([name])} for name in CALIBRATION]
    stepwell.quantize(path, samples).save(folder / "stepwell.onnx")

    class Reader(quantization.CalibrationDataReader):
        get_next = staticmethod(partial(next, iter(samples), None))

    quantization.quant_pre_process(path, folder / "prepared.onnx", skip_symbolic_shape=True)
    files = folder / "prepared.onnx", folder / "onnxruntime.onnx"
    quantization.quantize_static(*files, Reader(), per_channel=True)
    feeds = {"pixel_values": imagenet(HELD_OUT)}
    [wanted] = onnxruntime_runner(path, 2)(feeds)
    for file in folder / "stepwell.onnx", folder / "onnxruntime.onnx":
        [logits] = stepwell.compile(file, target).run(feeds).values()
        size, error = file.stat().st_size / path.stat().st_size, relative_error(logits, wanted)
        same = np.count_nonzero(logits.argmax(1) == wanted.argmax(1))
        print(f"{file.stem}: {size:.1%} of the size, error {error:.3f}, {same} top classes agree")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "accuracy"])
    parser.add_argument("--target", default="cpu")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"speed": speed, "accuracy": accuracy}[arguments.what](Path(scratch), arguments.target)
