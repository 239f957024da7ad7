"""Classifies batches of images on a Dask cluster. The model is compiled once, and pickled.

pip install 'dask[distributed]'
python examples/dask_batches.py
"""

from pathlib import Path

import numpy as np
import stepwell
from dask.distributed import Client, LocalCluster

HERE = Path(__file__).parent


def classify(images: np.ndarray, model: stepwell.Model) -> np.ndarray:
    return model.run({"image": images})["probabilities"].argmax(axis=1)


if __name__ == "__main__":
    # If the workers' processors differ, compile for one that all can run, like "cpu:x86-64-v3".
    model = stepwell.compile(HERE / "digits.onnx", threads=1)
    batches = [np.load(HERE / "seven.npy").repeat(count, axis=0) for count in (100, 200, 300)]
    with (
        LocalCluster(host="127.0.0.1", n_workers=2, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        shared = client.scatter(model, broadcast=True)  # so that each worker gets it only once
        digits = np.concatenate(client.gather(client.map(classify, batches, model=shared)))
    print(f"{np.count_nonzero(digits == 7)} of {len(digits)} images are sevens")
