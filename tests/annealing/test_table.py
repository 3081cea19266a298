"""prototype_table, against a group-by of the training rows."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

from skgreedy import ODAClassifier, ODAClusterer, ODARegressor, TreeODAClassifier, TreeODAClusterer

MODELS = [
    ODAClassifier(9, random_state=0),
    TreeODAClassifier([3, 9], random_state=0),
    ODARegressor(6, random_state=0),
    ODAClusterer(3, random_state=0),
    TreeODAClusterer([2, 5], random_state=0),
]
EVERY = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def people(n_rows):
    """Return three groups of rows, in columns of every type, some with gaps, and their groups."""
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=n_rows)
    shifted = np.where(rng.random(n_rows) < 0.8, group, rng.integers(3, size=n_rows))
    seconds = pd.to_timedelta(rng.normal(10 * group), "s")
    X = pd.DataFrame(
        {
            "age": rng.normal(30 + 12 * group),
            "weight": rng.normal(size=n_rows),
            "city": np.array(["Lyon", "Oslo", "Pune"])[shifted],
            "born": pd.Timestamp("2020-01-01") + seconds,
            "wait": seconds,
        }
    )
    return X.mask((rng.random(X.shape) < 0.1) & X.columns.isin(["weight", "city"])), group


def target(model, group):
    return np.array(["a", "b", "c"])[group] if is_classifier(model) else 10.0 * group


def members(model, X):
    """Return which rows lie under each prototype."""
    if hasattr(model, "decision_path"):
        return model.decision_path(X).toarray().T > 0
    return np.arange(model.n_prototypes_)[:, None] == model.apply(X)


@EVERY
def test_a_fit_describes_the_rows_that_each_prototype_wins(model):
    (X, group), rng = people(900), np.random.default_rng(1)
    y, weights = target(model, (group + (rng.random(900) < 0.1)) % 3), rng.integers(3, size=900)
    X.loc[::50, "born"] = pd.NaT
    model = clone(model).fit(X, y, sample_weight=weights)
    table = pd.DataFrame(model.prototype_table())
    assert list(table.columns[1:]) == ["weight", "purity", "age", "weight_", "city", "born", "wait"]
    won = members(model, X) * weights
    assert_allclose(table["weight"], won.sum(axis=1))
    # Leaves of one row are not described, so their ancestors lack that row.
    sizes = (won > 0).sum(axis=1)
    shown = won * ~(won[sizes == 1].any(axis=0) & (not hasattr(model, "labels_")))
    for line, copies, all_copies in zip(table.to_dict("records"), shown, won, strict=True):
        if not copies.any():
            assert pd.isna([line["age"], line["city"], line["born"]]).all()
            continue
        rows, own = X.loc[X.index.repeat(copies)], np.repeat(y, all_copies)
        assert_allclose([line["age"], line["weight_"]], rows[["age", "weight"]].mean())
        modes = set(rows["city"].mode())
        assert line["city"] in modes if modes else pd.isna(line["city"])
        for name in ("born", "wait"):
            gap = line[name] - rows[name].mean()
            assert (
                pd.isna(line[name]) if rows[name].isna().all() else abs(gap.total_seconds()) < 1e-3
            )
        if is_classifier(model):
            assert line["purity"] == pytest.approx(np.mean(own == line["class"]))
        elif is_regressor(model):
            assert line["target"] == pytest.approx(own.mean())
            assert line["purity"] == pytest.approx(
                max(1 - own.var() / np.repeat(y, weights).var(), 0)
            )


@pytest.mark.parametrize("model", MODELS[3:])
def test_a_clusters_purity_is_the_share_of_variance_that_it_lacks(model):
    X = make_blobs(600, cluster_std=[0.5, 1, 2], random_state=1)[0]
    model = clone(model).fit(X)
    expected = [1 - X[rows].var(axis=0).sum() / X.var(axis=0).sum() for rows in members(model, X)]
    table = model.prototype_table()
    assert_allclose(table["purity"], expected, atol=0.02)
    assert_array_equal(table["cluster"][model.apply(X)], model.labels_)


@EVERY
@pytest.mark.parametrize("n_fitted", [0, 500])
def test_a_stream_counts_every_row_however_it_is_cut(model, n_fitted):
    X, group = people(4200)
    y, tables = target(model, group), []
    model = clone(model).fit(X[:n_fitted], y[:n_fitted]) if n_fitted else clone(model)
    for cuts in [n_fitted, 4200], [n_fitted, 501, 2500, 4200]:
        stream = pickle.loads(pickle.dumps(model))
        for rows in map(slice, cuts[:-1], cuts[1:], strict=True):
            table = pd.DataFrame(stream.partial_fit(X[rows], y[rows]).prototype_table())
        tables.append(table)
    pd.testing.assert_frame_equal(*tables)
    leaves = table[
        getattr(stream, "prototype_levels_", np.zeros(len(table)))
        == getattr(stream, "n_levels_", 1) - 1
    ]
    assert leaves["weight"].sum() == pytest.approx(4200)
    if not is_regressor(model):  # Its cells may move across the groups.
        ages = table["age"][stream.apply(X)].to_numpy()
        assert np.mean(np.abs(ages - X["age"]) < 6) > 0.8


def test_rows_follow_their_prototypes_as_classes_arrive_and_others_are_dropped():
    X, y = make_blobs(8000, centers=9 * np.eye(4), cluster_std=2.5, shuffle=False, random_state=0)
    model = ODAClassifier(24, fine_tune=False, random_state=0).partial_fit(X, 3 - y)
    table = pd.DataFrame(model.partial_fit([[50, 50, 50, 50]], [-1]).prototype_table())
    assert_array_equal(table["class"], model.prototype_labels_)
    assert table.loc[table["class"] == -1, ["weight", "purity", "x0"]].values.tolist() == [
        [1, 1, 50]
    ]
    busy = table[table["weight"] > 1]
    # A new class's first rows go to the prototypes of others.
    right = 3 - busy.iloc[:, 3:].to_numpy().argmax(axis=1) == busy["class"]
    for share in right, busy["purity"]:
        assert np.average(share, weights=busy["weight"]) > 0.8


def test_a_half_life_fades_old_rows():
    X = np.random.default_rng(0).normal(size=(8192, 1)) + np.repeat([0, 5], 4096)[:, None]
    table = ODAClusterer(1, half_life=500).partial_fit(X).prototype_table()
    assert table["x0"] == pytest.approx(5, abs=0.2)
    assert table["weight"] == pytest.approx(500 / np.log(2), rel=0.25)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[3]])
@pytest.mark.parametrize("width", [30, 9000])
def test_sparse_columns_have_their_means(model, width):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=2500)
    X = sparse.csr_array(
        (rng.random(2500), (range(2500), rng.integers(width, size=2500))), (2500, width)
    )
    X += sparse.csr_array((np.full(2500, 3.0), (range(2500), width - 1 - y)), X.shape)
    model = clone(model).fit(X, y)
    table, won = pd.DataFrame(model.prototype_table()).iloc[:, 3:], members(model, X)
    columns, busy = [int(name[1:]) for name in table], won.sum(axis=1) > 1
    assert len(columns) == min(width, 1024) and columns[-1] == width - 1
    means = won[busy] / won[busy].sum(axis=1, keepdims=True) @ X[:, columns]
    assert_allclose(table[busy], means, atol=1e-12)


def test_ids_and_single_rows_are_left_out():
    X, group = people(600)
    X = X.assign(id=[f"p{k}" for k in range(600)])
    group[1] = 3
    X.loc[1, "weight"] = 30
    table = pd.DataFrame(ODAClassifier(4, fine_tune=False).fit(X, group).prototype_table())
    assert_allclose(table["age"], [30, 42, 54, np.nan], atol=1.5)
    assert table["id"].isna().all()


def test_each_output_has_a_column():
    X = np.random.default_rng(0).normal(size=(200, 2))
    table = ODARegressor(3, random_state=0).fit(X, X * [1, 10]).prototype_table()
    busy = table["weight"] > 1
    assert_allclose(table["target_1"][busy], 10 * table["x1"][busy])


def test_a_model_without_a_census_says_why():
    with pytest.raises(NotFittedError):
        ODAClusterer().prototype_table()
    with lzma.open(Path(__file__).parents[1] / "saved/format_1/clusterer.pickle.xz") as file:
        model = pickle.loads(pickle.load(file)["fit"][0])
    with pytest.raises(ValueError, match="Fit it again"):
        model.prototype_table()
