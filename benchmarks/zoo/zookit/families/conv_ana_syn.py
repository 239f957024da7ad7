"""Framing and overlap-add of audio as a strided Conv1d and ConvTranspose1d with identity kernels.

Kernels of 512 and 768 taps in such a filter bank have hung GPUs under other runtimes.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..exporting import export
from ..samples import speech

SHAPE = (3, 48000, 1)


class AnalysisSynthesis(nn.Module):
    def __init__(self, taps: int) -> None:
        super().__init__()
        self.hop = taps // 2
        self.weight = nn.Parameter(torch.eye(taps).unsqueeze(1), requires_grad=False)

    def forward(self, signal: Tensor) -> Tensor:
        frames = functional.conv1d(signal.permute(0, 2, 1), self.weight, stride=self.hop)
        return functional.conv_transpose1d(frames, self.weight, stride=self.hop).permute(0, 2, 1)


def _build(folder: Path, taps: int) -> None:
    noise = np.random.default_rng(0).standard_normal(SHAPE, dtype=np.float32)
    talk = speech()[-noise.size :].reshape(SHAPE)
    export(AnalysisSynthesis(taps), folder, [{"x_in": noise}, {"x_in": talk}], ["x_out"], 11)


def n512(folder: Path) -> None:
    _build(folder, 512)


def n768(folder: Path) -> None:
    _build(folder, 768)
