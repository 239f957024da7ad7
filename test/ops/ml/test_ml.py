"""The ops of ai.onnx.ml, and TfIdfVectorizer."""

import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference
from onnx.numpy_helper import from_array

ML = {"domain": "ai.onnx.ml"}
MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]


def floats(count, seed=0):
    return noise(count, seed=seed).tolist()


def features(rows=300, gaps=False):
    x = np.round(noise(rows, 4) * 3)
    return np.where(noise(rows, 4, seed=1) > 0.8, np.nan, x) if gaps else x


def check(g, outputs, *arrays, version=3):
    proto = g.model(*outputs)
    for opset in proto.opset_import[1:]:
        opset.version = version
    model = stepwell.compile(proto)
    for x in arrays:
        assert_close(model.run({"x0": x}).values(), reference(proto, {"x0": x}))
    assert all(len(y) == 0 for y in model.run({"x0": arrays[0][:0]}).values())


def forest(prefix, targets, modes=MODES, least=-1.0):
    """Six full trees of 15 nodes. Each leaf votes for each target."""
    rng = np.random.default_rng(0)
    nodes = [(tree, n) for tree in range(6) for n in range(15)]
    votes = [(*node, target) for target in targets for node in nodes if node[1] >= 7]
    return ML | {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [n for _, n in nodes],
        "nodes_modes": [str(rng.choice(modes)) if n < 7 else "LEAF" for _, n in nodes],
        "nodes_featureids": rng.integers(4, size=90),
        "nodes_values": np.round(noise(90) * 2),
        "nodes_truenodeids": [(2 * n + 1) * (n < 7) for _, n in nodes],
        "nodes_falsenodeids": [(2 * n + 2) * (n < 7) for _, n in nodes],
        "nodes_missing_value_tracks_true": rng.integers(min(len(modes), 2), size=90),
        f"{prefix}_treeids": [vote[0] for vote in votes],
        f"{prefix}_nodeids": [vote[1] for vote in votes],
        f"{prefix}_ids": [vote[2] for vote in votes],
        f"{prefix}_weights": rng.uniform(least, 1, len(votes)) / 6,
    }


def test_tree_regressors():
    g = Graph()
    x, trees = g.input("n", 4), forest("target", [0, 2]) | {"n_targets": 3}
    forms = [{"aggregate_function": name} for name in ("AVERAGE", "MIN", "MAX")]
    forms += [{"post_transform": "SOFTMAX_ZERO"}]
    forms += [forest("target", [0, 1, 2]) | {"post_transform": "PROBIT", "base_values": [0.5] * 3}]
    outputs = [g.TreeEnsembleRegressor(x, **(trees | form)) for form in forms]
    check(g, outputs, features(gaps=True))


def test_tree_classifiers():
    g = Graph()
    x, two = g.input("n", 4), {"classlabels_int64s": [5, 3]}
    forms = [
        forest("class", [0, 1, 2]) | {"classlabels_int64s": [7, 1, 4], "post_transform": "SOFTMAX"},
        forest("class", [0], MODES[:1], least=0) | two,
        forest("class", [0], MODES[1:2]) | two,
        forest("class", [0]) | two | {"post_transform": "LOGISTIC", "base_values": [0.1]},
    ]
    outputs = [y for form in forms for y in g.TreeEnsembleClassifier(x, outputs=2, **form)]
    check(g, outputs, features(gaps=True))


def test_tree_ensemble_with_stored_tables():
    g, rng, count = Graph(), np.random.default_rng(0), 70
    modes = rng.integers(7, size=count).astype(np.uint8)
    members = [[n % 3, -1, np.nan] for n in range((modes == 6).sum())]
    y = g.TreeEnsemble(
        g.input("n", 4),
        n_targets=2,
        tree_roots=range(0, count, 2),
        nodes_modes=from_array(modes),
        nodes_splits=from_array(np.round(noise(count) * 2)),
        nodes_featureids=rng.integers(4, size=count),
        nodes_truenodeids=[n + 1 if n % 2 == 0 else count + n for n in range(count)],
        nodes_trueleafs=[n % 2 for n in range(count)],
        nodes_falsenodeids=range(count),
        nodes_falseleafs=[1] * count,
        membership_values=from_array(np.float32(members).ravel()),
        leaf_targetids=rng.integers(2, size=2 * count),
        leaf_weights=from_array(noise(2 * count)),
        **ML,
    )
    check(g, [y], features(gaps=True), version=5)


def test_linear_models_and_support_vector_machines():
    g = Graph()
    x, three = g.input("n", 4), {"classlabels_ints": [4, 2, 9], **ML}
    vectors = {"support_vectors": floats(24), "kernel_params": [0.1, 0.5, 2.0]}
    duels = {"vectors_per_class": [2, 1, 3], "coefficients": floats(12, 1), "rho": floats(3)}
    chances = {"prob_a": floats(3, 2), "prob_b": floats(3, 3)}
    single = {"coefficients": floats(6), "rho": [0.1], **vectors, **ML}
    one_score = {"coefficients": floats(4), "intercepts": [0.2], "classlabels_ints": [3, 8], **ML}
    outputs = [
        g.LinearRegressor(x, coefficients=floats(8), intercepts=floats(2), targets=2, **ML),
        *g.LinearClassifier(x, coefficients=floats(12), intercepts=floats(3), outputs=2, **three),
        *g.LinearClassifier(x, outputs=2, **one_score),
        *g.SVMClassifier(x, kernel_type="RBF", outputs=2, **three, **vectors, **duels),
        *g.SVMClassifier(x, kernel_type="POLY", outputs=2, **three, **vectors, **duels, **chances),
        *g.SVMClassifier(x, vectors_per_class=[2, 4], classlabels_ints=[1, 6], outputs=2, **single),
        g.SVMRegressor(x, n_supports=6, kernel_type="SIGMOID", **single),
        g.SVMRegressor(x, n_supports=6, kernel_type="RBF", one_class=1, **single),
    ]
    check(g, outputs, features(50))


def test_features():
    g = Graph()
    raw = g.input("n", 4)
    x = g.Imputer(raw, imputed_value_floats=[1.0, 0.0, 2.0, 3.0], replaced_value_float=np.nan, **ML)
    whole, keys = g.Cast(x, to=7), list(range(200, -200, -3))
    outputs = [
        g.Scaler(whole, offset=floats(4), scale=floats(4, 1), **ML),
        *(g.Normalizer(x, norm=norm, **ML) for norm in ("MAX", "L1", "L2")),
        g.Binarizer(x, threshold=1.0, **ML),
        g.OneHotEncoder(x, cats_int64s=[2, -1, 0], **ML),
        g.ArrayFeatureExtractor(x, [3, 0], **ML),
        g.FeatureVectorizer(x, x, inputdimensions=[2, 6], **ML),
        g.LabelEncoder(whole, keys_int64s=keys, values_floats=floats(len(keys)), **ML),
        g.LabelEncoder(raw, keys_floats=[1.0, np.nan, -2.0], values_int64s=[5, 6, 7], **ML),
    ]
    check(g, outputs, features(40, gaps=True), version=4)


@pytest.mark.parametrize("mode", ["IDF", "TFIDF"])
def test_tf_idf(mode):
    g = Graph()
    pool = {"pool_int64s": [1, 2, 0, 1, 1, 1, 0, 1, 2, 2, 2, 0], "ngram_counts": [0, 2, 6]}
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    columns = {"ngram_indexes": [3, 0, 5, 1, 2, 4], "weights": floats(6)}
    y = g.TfIdfVectorizer(
        g.input("n", "m", dtype=np.int32), mode=mode, **pool, **lengths, **columns
    )
    words = np.random.default_rng(0).integers(4, size=(3, 40), dtype=np.int32)
    check(g, [y], words, words[:, :2].copy())


TREES = forest("target", [0]) | {"n_targets": 1}


@pytest.mark.parametrize(
    ("op_type", "attributes", "message"),
    [
        ("ZipMap", {"classlabels_int64s": [0]}, "has size 4, but must have 1"),
        ("OneHotEncoder", {"cats_strings": ["a"]}, "must be a tensor of strings"),
        ("OneHotEncoder", {"cats_int64s": [1], "zeros": 0}, "none of the categories"),
        ("Scaler", {"scale": 2.0}, "must be a list of numbers"),
        ("Scaler", {"scale": [2.0, 1.0]}, "2 values instead of 4"),
        ("TreeEnsembleRegressor", TREES | {"nodes_featureids": [4] * 90}, "need 5 features"),
        ("TreeEnsembleRegressor", TREES | {"nodes_truenodeids": [99] * 90}, "no node 99"),
        ("TreeEnsembleRegressor", TREES | {"nodes_truenodeids": [0] * 90}, "cycle"),
    ],
)
def test_errors(op_type, attributes, message):
    g = Graph()
    y = g.node(op_type, g.input("n", 4), **(ML | attributes))
    with pytest.raises(stepwell.Error, match=message):
        stepwell.compile(g.model(y)).run({"x0": features()})


def ragged_forest(trees, targets):
    """Trees of any depth, with chains of equality tests as sets make. Each leaf has one vote."""
    rng = np.random.default_rng(trees)
    nodes, votes = [], []

    def grow(tree, numbers, depth, feature=None):
        number = next(numbers)
        node = [tree, number, "LEAF", 0, 0.0, 0, 0, 0]
        nodes.append(node)
        if depth == 0 or (feature is None and rng.random() < 0.2):
            votes.append((tree, number, targets(tree, rng), rng.uniform(-1, 1)))
            return number
        is_set = feature is not None or rng.random() < 0.3
        feature = rng.integers(4) if feature is None else feature
        split = rng.integers(-20, 20) / (1 if is_set else 4)
        node[2:5] = "BRANCH_EQ" if is_set else str(rng.choice(MODES)), feature, split
        node[5] = grow(tree, numbers, depth - 1)
        node[6] = grow(tree, numbers, depth - 1, feature if is_set and rng.random() < 0.6 else None)
        node[7] = rng.integers(2)
        return number

    for tree in range(trees):
        grow(tree, iter(range(10**6)), tree % 9)
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in (*names.split(), "missing_value_tracks_true")]
    names += [f"target_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return ML | {name: np.array(x).tolist() for name, x in zip(names, columns, strict=True)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "targets",
    [lambda tree, _: tree % 3, lambda _, rng: rng.integers(3), lambda _, rng: rng.integers(40)],
    ids=["one for each tree", "few", "many"],
)
def test_ragged_forests_with_sets_and_gaps(targets):
    g = Graph()
    y = g.TreeEnsembleRegressor(g.input("n", 4), n_targets=40, **ragged_forest(43, targets))
    x = np.round(noise(300, 4, seed=2) * 20)
    x[::7, 1], x[3::11, 2], x[5::13, 0], x[6::17, 3] = np.nan, np.inf, -np.inf, -0.0
    check(g, [y], x, x[:1], features(gaps=True))
