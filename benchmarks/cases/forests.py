"""Forests of 500 trees, trained on seeded tables and exported as their users do.

They need `pip install lightgbm xgboost skl2onnx onnxmltools`.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import onnx

from .building import Case

TREES = 500
FEATURES = 30
CATEGORICAL = [0, 1, 2]


def table(rows: int, has_gaps: bool) -> tuple[np.ndarray, np.ndarray]:
    """Features, of which the first three are categories, and a number to predict."""
    random = np.random.default_rng(rows)
    x = random.standard_normal((rows, FEATURES), np.float32)
    x[:, CATEGORICAL] = random.integers(0, (6, 20, 50), (rows, 3))
    y = np.sin(x[:, :3] * 7).sum(1) + (x[:, 3:13] * x[:, 13:23]).sum(1) / 2 + x[:, 23:].sum(1)
    if has_gaps:
        x[random.random(x.shape) < 0.05] = np.nan
    return x, y + random.standard_normal(rows)


def lightgbm_model(**options: object) -> onnx.ModelProto:
    import lightgbm
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    model = lightgbm.LGBMRegressor(n_estimators=TREES, verbose=-1)
    model.fit(*table(10000, True), **options)
    inputs = [("x", FloatTensorType([None, FEATURES]))]
    return onnxmltools.convert_lightgbm(model, initial_types=inputs)


def xgboost_model() -> onnx.ModelProto:
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    x, y = table(10000, True)
    model = xgboost.XGBClassifier(n_estimators=TREES // 4).fit(x, np.digitize(y, [-2, 0, 2]))
    inputs = [("x", FloatTensorType([None, FEATURES]))]
    return onnxmltools.convert_xgboost(model, initial_types=inputs)


def random_forest() -> onnx.ModelProto:
    import skl2onnx
    from sklearn.ensemble import RandomForestClassifier

    x, y = table(2000, False)
    model = RandomForestClassifier(TREES, random_state=0).fit(x, np.digitize(y, [-2, 2]))
    inputs = [("x", skl2onnx.common.data_types.FloatTensorType([None, FEATURES]))]
    return skl2onnx.convert_sklearn(model, initial_types=inputs, options={"zipmap": False})


MODELS: dict[str, Callable[[], onnx.ModelProto]] = {
    "lightgbm": cache(lightgbm_model),
    "lightgbm_categories": cache(partial(lightgbm_model, categorical_feature=CATEGORICAL)),
    "xgboost": cache(xgboost_model),
    "random_forest": cache(random_forest),
}


def forest(name: str, rows: int) -> Case:
    return MODELS[name](), {"x": table(rows, name != "random_forest")[0]}


CASES: dict[str, Callable[[], Case]] = {
    f"{name}_{rows}": partial(forest, name, rows) for name in MODELS for rows in (1000, 1)
}
