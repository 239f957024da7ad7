"""On a real GPU: runs the CUDA tests, and then races the models or their heaviest layers.

python benchmarks/gpu.py

The peer is onnxruntime's CUDA provider. Where there is only PyTorch, it is cuDNN and cuBLAS.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import stepwell
from models import fetch
from stepwell.instruments.timing import time_in_rounds
from stepwell.runtime.cuda.driver import device

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
MODELS = ["yolov5s-fp16", "yolov5s", "resnet50", "ssd-mobilenetv2", "minilm", "conv-ana-syn-768"]
# From YOLOv5s, ResNet-50 and BERT: the input, the weights, and a convolution's stride.
LAYERS = [
    ((1, 3, 640, 640), (32, 3, 6, 6), 2),
    ((1, 32, 320, 320), (64, 32, 3, 3), 2),
    ((1, 128, 40, 40), (128, 128, 3, 3), 1),
    ((1, 256, 40, 40), (512, 256, 3, 3), 2),
    ((1, 512, 7, 7), (512, 512, 3, 3), 1),
    ((16, 256, 56, 56), (64, 256, 1, 1), 1),
    ((128, 768), (768, 3072), 0),
    ((4096, 3072), (3072, 768), 0),
]
Race = tuple[str, Callable[[], Any], Callable[[], Any]]


def models_against_onnxruntime(names: list[str]) -> Iterator[Race]:
    """Both sides copy their inputs and outputs from and to the host."""
    import onnxruntime

    for name in names:
        path, feeds = fetch(name)
        model = stepwell.compile(path, "cuda", shapes={key: x.shape for key, x in feeds.items()})
        providers = [("CUDAExecutionProvider", {"use_tf32": 0})]
        session = onnxruntime.InferenceSession(path, providers=providers)
        require_close(name, next(iter(model.run(feeds).values())), session.run(None, feeds)[0])
        yield name, lambda m=model, f=feeds: m.run(f), lambda s=session, f=feeds: s.run(None, f)


def layers_against_pytorch() -> Iterator[Race]:
    """Inputs and outputs stay on the GPU, and each call waits for its result."""
    import torch

    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    for dtype in torch.float16, torch.float32:
        for shape, weights, stride in LAYERS:
            x, w = (torch.randn(size, dtype=dtype, device="cuda") / 4 for size in (shape, weights))
            model = stepwell.compile(one_layer(shape, w.cpu().numpy(), stride), "cuda")

            def ours(model: stepwell.Model = model, x: Any = x) -> Any:
                return model.run({"x": x}, keep_on_device=True)["y"]

            def theirs(x: Any = x, w: Any = w, stride: int = stride) -> Any:
                y = torch.conv2d(x, w, None, stride, (w.shape[-1] - 1) // 2) if stride else x @ w
                torch.cuda.synchronize()
                return y

            name = f"{list(shape)} by {list(weights)}, {dtype}"
            require_close(name, torch.from_dlpack(ours()).cpu().numpy(), theirs().cpu().numpy())
            yield name, ours, theirs


def one_layer(shape: tuple[int, ...], w: np.ndarray, stride: int) -> onnx.ModelProto:
    helper, pads = onnx.helper, [(w.shape[-1] - 1) // 2] * 4
    window = {"strides": [stride] * 2, "pads": pads} if stride else {}
    node = helper.make_node("Conv" if stride else "MatMul", ["x", "w"], ["y"], **window)
    x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(w.dtype), shape)
    weights = [onnx.numpy_helper.from_array(w, "w")]
    return helper.make_model(
        helper.make_graph([node], "layer", [x], [onnx.ValueInfoProto(name="y")], weights)
    )


def require_close(name: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    tolerance = 3e-2 if "16" in name else 1e-4
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    if not np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs):
        sys.exit(f"{name}: the results differ")


def has_cuda_provider() -> bool:
    if not importlib.util.find_spec("onnxruntime"):
        return False
    import onnxruntime

    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=MODELS, metavar="MODEL")
    parser.add_argument("--skip-tests", action="store_true")
    arguments = parser.parse_args()
    try:
        gpu = device(0)
    except stepwell.Error as error:
        sys.exit(f"error: {error}")
    if not arguments.skip_tests:
        folders = (
            "test/runtime/cuda",
            "test/runtime/test_streams.py",
            "test/targets/cuda",
            "test/ops",
        )
        tests = [sys.executable, "-m", "pytest", *folders, "--target", "cuda"]
        if subprocess.run(tests, cwd=Path(__file__).parents[1]).returncode:
            sys.exit("error: the tests failed, so there is nothing to time")
    if has_cuda_provider():
        peer, races = "onnxruntime", models_against_onnxruntime(arguments.names)
    elif importlib.util.find_spec("torch"):
        peer, races = "PyTorch", layers_against_pytorch()
    else:
        sys.exit("error: there is no peer to race; install onnxruntime-gpu or torch")
    print(f"On {gpu.name}:\n\n| | {peer}'s time over Stepwell's | ms |\n| --- | --- | --- |")
    for name, ours, theirs in races:
        times = time_in_rounds({"ours": ours, "theirs": theirs})
        ratio = times["theirs"].median / times["ours"].median
        print(f"| {name} | {ratio:.2f} | {times['ours'].median * 1e3:.3g} |", flush=True)


if __name__ == "__main__":
    main()
