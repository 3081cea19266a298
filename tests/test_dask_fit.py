"""Fits and lazy answers on Dask collections, with a sample far smaller than the data."""

import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold

import skgreedy as sg
from skgreedy._core.distributed import learner, sampling
from skgreedy._core.distributed.refit import _Client
from skgreedy.plot import ConvergenceDisplay

N, SAMPLE, BLOCK = 30_000, 2000, 4000
SUPERVISED = [
    sg.OrthogonalGreedyRegressor(random_state=0),
    sg.OrthogonalGreedyRegressor(30, random_state=0),
    sg.RelaxedGreedyRegressor(30, random_state=0),
    sg.PureGreedyRegressor(30, random_state=0),
    sg.OrthogonalGreedyClassifier(random_state=0),
    sg.ODARegressor(random_state=0),
    sg.ODAClassifier(random_state=0),
]
DEFAULTS = [SUPERVISED[0], *SUPERVISED[-3:]]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda m: repr(m).split(",")[0])


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sampling, "sample_size", lambda width: SAMPLE)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def made(monkeypatch):
    """The `Passes` of each fit so far."""
    made, start = [], learner.Passes
    monkeypatch.setattr(learner, "Passes", lambda *args: made.append(start(*args)) or made[-1])
    return made


@pytest.fixture
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster) as client,
        dask.config.set(scheduler=client.get),
    ):
        yield client


def problem(model, n_rows=N, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    y = np.abs(X[:, 0] + X[:, 1]) + np.sin(2 * X[:, 2]) + X[:, 3] + rng.normal(size=n_rows)
    return X, np.digitize(y, [0.5, 2]) if is_classifier(model) else y


def in_blocks(*arrays):
    return [da.from_array(array, (BLOCK, *array.shape[1:])) for array in arrays]


def loss(model, X, y):
    if is_regressor(model):
        return mean_squared_error(y, model.predict(X))
    return log_loss(y, model.predict_proba(X))


def without_passes(model, *data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(model), "_refit", lambda self, passes: None)
        return clone(model).fit(*data)


@each(SUPERVISED)
def test_all_rows_do_better_than_the_sample(model):
    data, test = in_blocks(*problem(model)), problem(model, seed=1)
    assert loss(clone(model).fit(*data), *test) < loss(without_passes(model, *data), *test)


@each(DEFAULTS[:3])
@pytest.mark.parametrize("n_rows, n_copies", [(2400, 1), (3000, 3), (500, 20)])
def test_passes_over_few_new_rows_do_not_overfit(model, n_rows, n_copies):
    X, y = problem(model, n_rows)
    data, test = in_blocks(np.tile(X, (n_copies, 1)), np.tile(y, n_copies)), problem(model, seed=1)
    assert loss(clone(model).fit(*data), *test) < 1.005 * loss(without_passes(model, *data), *test)


def test_held_out_rows_carry_the_weight_of_their_copies_in_all_blocks(made):
    X, y = problem(SUPERVISED[1], 3000)
    clone(SUPERVISED[1]).fit(*in_blocks(np.tile(X, (3, 1)), np.tile(y, 3)))
    (_, held_out, seen_weight), searched = made[0].validation(), made[0].sample.y
    assert set(held_out.y.ravel()) == set(made[0].held.y.ravel()) - set(searched.ravel())
    np.testing.assert_array_equal(held_out.weights, 3)
    assert seen_weight == 3 * len(np.unique(searched))


def test_coefficients_are_those_of_least_squares_on_all_rows():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(N, 3)) * [1, 100, 0.01], rng.exponential(size=N)
    y = X @ [1, 0.02, -50] + 7 + rng.normal(size=N)
    design, root = np.column_stack([X, np.ones(N)]), np.sqrt(weights)
    exact = design @ np.linalg.lstsq(design * root[:, None], y * root)[0]
    model = sg.ODARegressor(max_prototypes=1, random_state=0).fit(*in_blocks(X, y, weights))
    # The sample alone would miss by about 0.05.
    assert np.sqrt(np.mean((model.predict(X) - exact) ** 2)) < 0.005


def test_centres_are_the_means_of_all_rows():
    rng = np.random.default_rng(0)
    labels = np.sort(rng.integers(4, size=N))
    X = rng.normal(size=(N, 4)) + 20 * np.eye(4)[labels]
    model = sg.ODAClusterer(4, random_state=0).fit(*in_blocks(X))
    found = model.labels_.compute()
    means = np.array([X[found == k].mean(axis=0) for k in range(4)])
    assert len(set(zip(labels, found, strict=True))) == 4
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-3)
    assert model.inertia_ == pytest.approx(((X - means[found]) ** 2).sum(), rel=1e-3)
    assert model.score(*in_blocks(X)) == pytest.approx(model.score(X))
    assert len(pickle.dumps(model)) < X.nbytes / 10


@each([*SUPERVISED, sg.OrthogonalGreedyRegressor(loss="huber", random_state=0)])
def test_the_gradient_is_that_of_the_loss(model, monkeypatch):
    clients, start = [], _Client.__init__
    monkeypatch.setattr(_Client, "__init__", lambda *a: (start(*a), clients.append(a[0]))[0])
    clone(model).fit(*in_blocks(*problem(model, 6000)))
    (client,) = clients
    point = -0.01 * client.first_gradient / client.curvature
    point += 1e-3 * np.random.default_rng(0).normal(size=len(point))
    gradient = client.mean(point, client.sample)[1:]
    step = gradient * (1e-3 / np.linalg.norm(gradient))
    higher, lower = (client.mean(point + sign * step, client.sample)[0] for sign in (1, -1))
    assert (higher - lower) / 2 == pytest.approx(gradient @ step, rel=0.05)


@each([SUPERVISED[0], SUPERVISED[-2]])
def test_far_rows_that_the_sample_lacks_never_raise_the_loss(model, monkeypatch):
    monkeypatch.setattr(sampling, "_FAR", np.inf)
    rng = np.random.default_rng(0)
    X = rng.standard_t(2.5, size=(N, 8))
    y = np.sin(X[:, 0]) * X[:, 1] + X[:, 2] * X[:, 3] / 2 + rng.normal(size=N)
    before = loss(without_passes(model, *in_blocks(X, y)), X, y)
    assert loss(clone(model).fit(*in_blocks(X, y)), X, y) <= 1.001 * before


def raw_frame(n_rows, seed):
    rng = np.random.default_rng(seed)
    shop, age = np.sort(rng.integers(400, size=n_rows)), rng.uniform(18, 80, n_rows)
    plan = rng.choice(np.array(["basic", "pro", None]), n_rows)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n_rows), "D")
    y = np.sin(shop**2) + (plan == "pro") + age / 40 + rng.normal(0, 0.5, n_rows)
    age[rng.random(n_rows) < 0.05] = np.nan
    shops = [f"shop {number}" for number in shop]
    return pd.DataFrame({"shop": shops, "plan": plan, "age": age, "day": day}), pd.Series(y)


@each(DEFAULTS)
def test_a_sorted_raw_frame_is_learned_nearly_as_well_as_in_memory(model):
    (X, y), (X_test, y_test) = raw_frame(N, 0), raw_frame(5000, 1)
    if is_classifier(model):
        y, y_test = (values.gt(1.5).map({True: "yes", False: "no"}) for values in (y, y_test))
    frame = dd.from_pandas(X.assign(target=y), npartitions=7)
    fitted = clone(model).fit(frame.drop(columns="target"), frame["target"])
    assert loss(fitted, X_test, y_test) < 1.08 * loss(clone(model).fit(X, y), X_test, y_test)
    answer = fitted.predict_proba if is_classifier(model) else fitted.predict
    lazy = answer(dd.from_pandas(X_test, npartitions=3))
    np.testing.assert_allclose(lazy.compute(), answer(X_test), rtol=1e-9)


@each([model for model in DEFAULTS if is_classifier(model)])
def test_rare_classes_are_found_and_balanced_over_all_blocks(model):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [N - 1501, 1500, 1])
    X = rng.normal(size=(N, 2)) + np.array([[0, 0], [2, 0], [0, 3]])[y]
    plain = clone(model).fit(*in_blocks(X, y))
    assert plain.classes_.tolist() == [0, 1, 2]
    assert plain.predict_proba(X)[:, 1].mean() == pytest.approx(0.05, abs=0.005)
    balanced = clone(model).set_params(class_weight="balanced").fit(*in_blocks(X[:-1], y[:-1]))
    assert balanced.predict_proba([[1.0, 0.0]])[0, 1] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("n_rows", [1500, 9000])
@pytest.mark.parametrize(
    "how", ["merge", "shuffle", "sort", "index", "parquet", "parquet and array"]
)
def test_columns_of_one_frame_stay_in_step(how, n_rows, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("uvwx"))
    rows = rows.assign(id=np.arange(n_rows) % 300, y=3 * rows["u"])
    frame = dd.from_pandas(rows, npartitions=5)
    frame.to_parquet(tmp_path)
    frame = {
        "merge": frame.merge(dd.from_pandas(pd.DataFrame({"id": range(300)}), npartitions=3)),
        "shuffle": frame.shuffle("id"),
        "sort": frame.sort_values("id"),
        "index": frame.set_index("id"),
    }.get(how, dd.read_parquet(tmp_path))
    X, y, local = frame[["u", "v", "w"]], frame["y"], rows[["u", "v", "w"]]
    if how == "parquet and array":
        X = da.from_array(local := local.to_numpy(), (700, 3))
    with dask.config.set(scheduler="threads"):
        model = sg.ODARegressor(random_state=0).fit(X, y)
        assert model.score(local, rows["y"]) > 0.999
        assert model.score(X, y) > 0.999
        np.testing.assert_array_equal(*(model.predict(X).compute() for _ in range(2)))


def test_target_encoding_does_not_leak_when_blocks_are_reordered_at_each_pass(made):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": rng.integers(400, size=N).astype(str), "u": rng.normal(size=N)})
    rows["y"] = rows["u"] + np.sin(rows["id"].astype(int) ** 2) + rng.normal(size=N)
    known, new = rows[:-6000], rows[-6000:]
    steady = dd.from_pandas(known, npartitions=4)
    # Each block has its own generator, since Dask may take the blocks in any order.
    own = {first: np.random.default_rng(first) for first in steady.divisions[:-1]}
    restless = steady.map_partitions(
        lambda part: part.iloc[own[part.index[0]].permutation(len(part))], meta=steady
    )
    fits = (
        clone(SUPERVISED[0]).fit(frame[["id", "u"]], frame["y"]) for frame in (steady, restless)
    )
    expected, found = (loss(model, new[["id", "u"]], new["y"]) for model in fits)
    assert found == pytest.approx(expected, rel=0.02)
    assert made[-1]._reader.others, "no column is target-encoded"
    # A row that changed its fold would meet sums that hold its own target.
    first, second = (made[-1].sum(lambda rows, _: rows.X.T @ rows.y) for _ in range(2))
    np.testing.assert_allclose(first, second, rtol=1e-6)


def test_copies_of_a_row_do_not_leak_through_target_encoding():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": rng.integers(2000, size=12_000), "u": rng.normal(size=12_000)})
    y = rows["u"] + 0.5 * np.sin(rows["id"] ** 2) + rng.normal(size=12_000)
    rows = rows.astype({"id": str})
    thrice = pd.concat([rows.assign(y=y)[:5000]] * 3, ignore_index=True)
    found, expected = (
        loss(clone(SUPERVISED[0]).fit(frame[["id", "u"]], frame["y"]), rows[5000:], y[5000:])
        for frame in (dd.from_pandas(thrice, npartitions=4), thrice)
    )
    assert found < 1.03 * expected


def test_rows_that_repeat_by_nature_still_teach_their_category():
    rng = np.random.default_rng(0)
    ids = rng.integers(300, size=N)
    rows = pd.DataFrame({"id": ids.astype(str), "y": rng.random(N) < 0.1 + 0.8 * (ids % 2)})
    frame = dd.from_pandas(rows, npartitions=4)
    model = clone(SUPERVISED[4]).fit(frame[["id"]], frame["y"])
    assert model.score(rows[["id"]], ids % 2 == 1) > 0.99


def test_rows_without_weight_do_not_count():
    model = SUPERVISED[1]
    X, y = problem(model)
    weights = (np.arange(N) >= 2 * BLOCK + 10).astype(float)
    spoiled = clone(model).fit(*in_blocks(X, np.where(weights, y, 1e6), weights))
    clean = clone(model).fit(*in_blocks(X, y, weights))
    np.testing.assert_array_equal(spoiled.predict(X), clean.predict(X))


def test_targets_may_be_cut_elsewhere_and_blocks_may_be_empty():
    model = SUPERVISED[1]
    X, y = problem(model)
    rows = da.from_array(X, ((10_000, 0, 20_000), 2))
    same = clone(model).fit(rows, da.from_array(y, rows.chunks[:1])).predict(X)
    for targets in (da.from_array(y, 7000), y, y.tolist()):
        np.testing.assert_array_equal(clone(model).fit(rows, targets).predict(X), same)
    with pytest.raises(ValueError, match="30,000 rows, but y has 29,999"):
        clone(model).fit(rows, y[1:])


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_labels_may_be_local_text(dtype):
    X = problem(SUPERVISED[-1], 600)[0]
    y = pd.Series(np.where(X[:, 0] > 0, "yes", "no"), dtype=dtype)
    assert clone(SUPERVISED[-1]).fit(da.from_array(X, (200, 5)), y).score(X, y) > 0.95


@each([*DEFAULTS, sg.TreeODAClassifier(random_state=0)])
def test_small_data_is_fitted_as_in_memory(model):
    X, y = problem(model, 600)
    gathered = clone(model).fit(da.from_array(X, (200, 5)), da.from_array(y, 200))
    np.testing.assert_array_equal(gathered.predict(X), clone(model).fit(X, y).predict(X))


@each(DEFAULTS)
def test_the_model_can_be_saved_scored_and_streamed_on(model):
    X, y = problem(model, 10_000)
    fitted = clone(model).fit(*in_blocks(X, y))
    loaded = pickle.loads(pickle.dumps(fitted))
    assert loaded.score(*in_blocks(X, y)) == pytest.approx(fitted.score(X, y))
    loaded.partial_fit(*problem(model, 2000, seed=2))
    test = problem(model, 10_000, seed=1)
    assert loss(loaded, *test) < 1.03 * loss(fitted, *test)


def test_no_order_of_convergence_is_predicted_for_atoms_from_a_sample(figures):
    model = sg.OrthogonalGreedyRegressor(6, refine=False, alpha=0, random_state=0)
    X, y = problem(model)
    model.fit(*in_blocks(X, y))
    assert model.n_search_samples_ == pytest.approx(0.8 * SAMPLE, rel=0.1)
    assert ConvergenceDisplay.from_estimator(model).predicted_order is None
    assert ConvergenceDisplay.from_estimator(model.fit(X[:200], y[:200])).predicted_order == 0.8


def test_the_table_counts_all_rows():
    X, y = problem(SUPERVISED[-1])
    table = clone(SUPERVISED[-1]).fit(*in_blocks(X, y)).prototype_table()
    assert np.sum(table["weight"]) == pytest.approx(N)


@pytest.mark.parametrize(
    "model, extra, cause",
    [
        (sg.TreeODAClassifier(), {}, "TreeODAClassifier cannot"),
        (sg.ODAClassifier(), {"groups": np.arange(N) % 9}, "groups"),
        (sg.ODAClassifier(cv=KFold(3)), {}, "splitter"),
    ],
)
def test_what_needs_all_rows_is_refused(model, extra, cause):
    with pytest.raises(ValueError, match=f"30,000 rows.*{cause}.*partial_fit"):
        model.fit(*in_blocks(*problem(model)), **extra)


def test_a_bad_row_outside_the_sample_raises_and_keeps_the_model():
    model = clone(SUPERVISED[1])
    X, y = problem(model)
    before = model.fit(X[:500], y[:500]).predict(X[:9])
    y[12_345] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(*in_blocks(X, y))
    np.testing.assert_array_equal(model.predict(X[:9]), before)


@pytest.mark.parametrize(
    "model, methods",
    [
        (sg.OrthogonalGreedyRegressor(5), ["predict", "predict_gradient"]),
        (sg.OrthogonalGreedyClassifier(5), ["predict", "predict_proba", "decision_function"]),
        (sg.TreeODAClassifier([4, 9]), ["predict", "predict_proba", "apply", "score_samples"]),
        (sg.ODAClusterer(3), ["predict", "transform"]),
        (sg.WaveletPyramid(), ["transform"]),
        (sg.ScatteringFeatures(), ["transform"]),
        (sg.SignalFeatures(), ["transform"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_answers_are_lazy(model, methods):
    X, reads = np.random.default_rng(0).normal(size=(200, 32)), []
    model.fit(X, (X[:, 0] > 0).astype(int))
    rows = da.from_array(X, (70, 32)).map_blocks(lambda b: reads.append(1) or b, meta=X[:0])
    answers = {name: getattr(model, name)(rows) for name in methods}
    assert not reads
    for name, lazy in answers.items():
        expected = getattr(model, name)(X)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(lazy.compute(), expected, rtol=1e-4, atol=1e-5)


def test_a_fit_survives_the_loss_of_a_worker(client, tmp_path, monkeypatch):
    model, trigger = SUPERVISED[1], tmp_path / "die"

    def read(block):
        try:
            trigger.unlink()
        except FileNotFoundError:
            return block
        os._exit(1)

    X, y = problem(model)
    rows, targets = in_blocks(X, y)
    rows = rows.map_blocks(read, meta=X[:0])
    expected = clone(model).fit(rows, targets).predict(X)
    workers, passes = set(client.nthreads()), learner.Passes
    monkeypatch.setattr(learner, "Passes", lambda *args: trigger.touch() or passes(*args))
    np.testing.assert_array_equal(clone(model).fit(rows, targets).predict(X), expected)
    assert not trigger.exists() and workers - set(client.nthreads())
