"""The `kern` dialect: a host function that launches kernels on buffers.

kern.kernel @negate [n0] (%x: !kern.buffer<[n0], f32>, %y: !kern.buffer<[n0], f32>) {
  lin.generic [i0 < n0] { ... lin.write %r, %y[i0] }
}
func.func @main(%x: !kern.buffer<[batch], f32>) -> !kern.buffer<[batch], f32> {
  %y = kern.alloc : !kern.buffer<[batch], f32>
  kern.launch @negate [batch] reads(%x) writes(%y)
  func.return %y : !kern.buffer<[batch], f32>
}
"""

from xdsl.ir import Dialect

from .buffers import (
    AllocOp,
    ArenaOp,
    BufferInfo,
    BufferType,
    DownloadOp,
    ExtendOp,
    ReleaseOp,
    SlotOp,
    UpdateOp,
    UploadOp,
    ViewOp,
    axis_indices,
    buffer_type,
    root_buffer,
)
from .kernels import Grid, KernelOp, LaunchLikeOp, LaunchOp

__all__ = [
    "AllocOp",
    "ArenaOp",
    "BufferInfo",
    "BufferType",
    "DownloadOp",
    "ExtendOp",
    "Grid",
    "Kern",
    "KernelOp",
    "LaunchLikeOp",
    "LaunchOp",
    "ReleaseOp",
    "SlotOp",
    "UpdateOp",
    "UploadOp",
    "ViewOp",
    "axis_indices",
    "buffer_type",
    "root_buffer",
]

Kern = Dialect(
    "kern",
    [
        AllocOp,
        ExtendOp,
        UpdateOp,
        ReleaseOp,
        DownloadOp,
        UploadOp,
        ArenaOp,
        SlotOp,
        ViewOp,
        KernelOp,
        LaunchOp,
    ],
    [BufferType],
)
