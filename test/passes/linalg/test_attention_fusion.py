"""Fused attention on the CPU, at sizes that leave tails, with rows in which all is masked."""

import numpy as np
import pytest
from graphs import TILINGS, assert_close, compile_with_tiling, lowered
from networks import attention, attention_by_numpy
from stepwell.dialects.module import kernels


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("form", ["plain", "guarded", "op"])
def test_one_kernel_for_every_length(form, tiling):
    g, y = attention(size=12, features=21, form=form)
    assert len(kernels(lowered(g.model(y), "onnx-to-linalg,linalg-to-kernels"))) == 1
    model = compile_with_tiling(g.model(y), tiling)
    for n, m in (1, 1), (37, 2), (16, 150), (0, 3):
        feeds = g.feeds(n=n, m=m)
        assert_close(model.run(feeds).values(), [attention_by_numpy(feeds, form)], 1e-5)


def test_a_nan_in_a_key_reaches_the_queries_that_see_it():
    g, y = attention(20, 30)
    feeds = g.feeds()
    feeds["x1"][0, 1, 7, 3] = np.nan
    [got] = compile_with_tiling(g.model(y), "cpu").run(feeds).values()
    assert not np.isnan(got[0, 0]).any()
    np.testing.assert_array_equal(np.isnan(got[0, 1]).all(-1), feeds["x3"][:, 7])
