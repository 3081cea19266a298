"""Raw tables: column types, gaps, categories, codes for "missing", and labels."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence
from sklearn.metrics import adjusted_rand_score, log_loss

import skgreedy as sg

CLASSIFIERS = [sg.ODAClassifier(random_state=0), sg.TreeODAClassifier(random_state=0)]
REGRESSORS = [
    sg.ODARegressor(random_state=0),
    sg.OrthogonalGreedyRegressor(16, random_state=0),
    sg.RelaxedGreedyRegressor(40, dictionary="stump", random_state=0),
    sg.PureGreedyRegressor(40, dictionary="stump", random_state=0),
]
CLUSTERERS = [sg.ODAClusterer(4, random_state=0), sg.TreeODAClusterer(4, random_state=0)]
# For tests that compare answers, and so need no search for a good size.
SMALL = [
    sg.ODAClassifier(8, random_state=0),
    sg.TreeODAClassifier([3, 9], random_state=0),
    sg.ODARegressor(4, random_state=0),
    sg.OrthogonalGreedyRegressor(3, alpha=0.01, random_state=0),
    sg.RelaxedGreedyRegressor(10, dictionary="stump", random_state=0),
    sg.PureGreedyRegressor(10, dictionary="stump", random_state=0),
]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


SUPERVISED, EVERY = each(CLASSIFIERS + REGRESSORS), each(CLASSIFIERS + REGRESSORS + CLUSTERERS)
METHODS = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def target(model, signal):
    return signal > 0 if is_classifier(model) else signal


def learn(model, method, X, signal, **options):
    return getattr(clone(model), method)(X, target(model, signal), **options)


def score(model, X, signal):
    return model.score(X, target(model, signal))


def answer(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def customers(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows),
            "city": rng.choice(["Lyon", "Oslo", "Quito", None], n_rows),
            "income": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(5e4, 1e4, n_rows)),
            "member": rng.random(n_rows) < 0.5,
            "noise": rng.normal(size=n_rows),
        }
    )
    signal = (frame.age - 49) / 20 + 2 * (frame.city == "Oslo") - 2 * frame.income.isna()
    return frame, signal.to_numpy(float)


@SUPERVISED
@METHODS
def test_text_and_gaps_are_learned_from(model, method):
    assert score(learn(model, method, *customers(2048)), *customers(500, 1)) > 0.93


# Each kind of column, as Python values, and the types in which pandas may hold it.
DAYS = [dt.datetime(2024, 1, 1) + dt.timedelta(days=k) for k in range(9)]
COLUMNS = {
    "float": ([k / 4 for k in range(9)], ["float32", "Float64", "double[pyarrow]", object]),
    "integer": (list(range(9)), ["float64", "Int8", "UInt64", "int32[pyarrow]", object]),
    "decimal": ([Decimal(k) / 4 for k in range(9)], [object, "float64"]),
    "flag": ([True, False], ["boolean", "bool[pyarrow]", "float64", object]),
    "text": (list("abc€"), [object, "string", "category", pd.CategoricalDtype(list("€cbaz"))]),
    "date": (DAYS, ["M8[s]", "M8[ns]", "datetime64[us, UTC]", "timestamp[ms][pyarrow]", object]),
    "duration": ([day - DAYS[0] for day in DAYS], ["m8[s]", "m8[ns]", object]),
}


@each(SMALL + CLUSTERERS)
@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(
    kinds=st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=4, unique=True),
    gaps=st.sampled_from([0, 0.2]),
    method=st.sampled_from(["fit", "partial_fit"]),
    seed=st.integers(0, 99),
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_value_means_the_same_in_any_type_and_library(model, kinds, gaps, method, seed):
    rng = np.random.default_rng(seed)
    picks = {kind: rng.integers(len(COLUMNS[kind][0]), size=130) for kind in kinds}
    values = {
        kind: [None if rng.random() < gaps else COLUMNS[kind][0][k] for k in picks[kind]]
        for kind in kinds
    }
    signal = sum(picks.values()) % 5 - 1.5

    def typed():
        types = {kind: COLUMNS[kind][1][rng.integers(len(COLUMNS[kind][1]))] for kind in kinds}
        frame = pd.DataFrame(values, dtype=object).astype(types)
        # A table of nothing but float32 is learned in that precision.
        return frame.astype(float) if types == {"float": "float32"} else frame

    forms = [typed(), typed(), pl.DataFrame(values), pa.table(values)]
    expected = answer(learn(model, method, forms[0], signal), forms[0])
    for fitted_on, asked in zip(forms[1:], forms[2:] + forms[:1], strict=True):
        assert_array_equal(answer(learn(model, method, fitted_on, signal), asked), expected)


def test_an_instant_is_the_same_in_any_zone_and_as_iso_text():
    times = pd.DataFrame({"t": pd.date_range("2024-03-01", periods=200, freq="7h", tz="UTC")})
    model = sg.OrthogonalGreedyRegressor(random_state=0).fit(times, np.arange(200.0))
    local = times.t.dt.tz_convert("Asia/Tokyo").to_frame()
    for form in (local, local.astype(str), pl.from_pandas(local), pa.Table.from_pandas(local)):
        assert_allclose(model.predict(form), np.arange(200), atol=0.1)
    assert model.predict_gradient(times[99:100])[0, 0] == pytest.approx(1 / 7 / 3600, rel=0.01)
    with pytest.raises(ValueError, match=r"'t' holds .* among dates"):
        model.predict(pd.DataFrame({"t": [3.5]}))


@pytest.mark.parametrize("listed", [[1], ["shop"], [False, True]])
def test_codes_may_be_declared_as_categories(listed):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "shop": rng.integers(12, size=600)})
    y = rng.normal(size=12)[X.shop]
    model = sg.OrthogonalGreedyRegressor(categorical_features=listed, random_state=0).fit(X, y)
    assert list(model.categories_[1]) == sorted(map(str, range(12)))
    for same in (X.astype(float), X.astype({"shop": str}), X.astype({"shop": "category"})):
        assert_allclose(model.predict(same), y, atol=0.02)


@pytest.mark.parametrize("listed", [[2], [-1], ["shop"], [True], [0.5]])
def test_categorical_features_must_be_columns(listed):
    with pytest.raises(ValueError, match="categorical_features"):
        sg.ODAClusterer(categorical_features=listed).fit(np.eye(2))


def test_lists_and_object_arrays_may_mix_text_and_numbers():
    frame, signal = customers(300)
    expected = learn(REGRESSORS[0], "fit", frame, signal).predict(frame)
    for rows in (frame.to_numpy(object), frame.to_numpy(object).tolist()):
        assert_array_equal(learn(REGRESSORS[0], "fit", rows, signal).predict(rows), expected)


@EVERY
@METHODS
def test_what_training_never_saw_is_answered(model, method):
    frame, signal = customers(512)
    fitted, odd = learn(model, method, frame, signal), frame[:50].assign(city="Accra", noise=None)
    assert np.isfinite(answer(fitted, odd)).all()
    # A gap where there was none counts as a typical value.
    typical = odd.assign(noise=frame.noise.median())
    assert np.abs(answer(fitted, odd) - answer(fitted, typical)).mean() < 0.02


@SUPERVISED
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_a_stream_learns_a_late_category_a_late_gap_and_a_late_column(model, first):
    def rows(count, seed, late):
        rng = np.random.default_rng(seed)
        x, z, kind = *rng.normal(size=(2, count)), rng.choice(list("abcd"[: 3 + late]), count)
        lost = late & (rng.random(count) < 0.3)
        frame = pd.DataFrame({"x": x, "kind": kind, "w": np.where(lost, np.nan, rng.random(count))})
        signal = x + 3 * (kind == "d") - 3 * lost + 2 * z * late
        return frame.assign(z=1e6 + 1e3 * z if late else None), signal

    fitted, (later, signal) = learn(model, first, *rows(2560, 0, False)), rows(9216, 1, True)
    assert score(fitted.partial_fit(later, target(model, signal)), *rows(1000, 2, True)) > 0.85


@each([CLASSIFIERS[0], *REGRESSORS[:2]])
@METHODS
def test_thousands_of_categories_are_learned(model, method):
    rng = np.random.default_rng(0)
    shops, effects = rng.integers(2000, size=18_000), rng.normal(size=2000)
    X = pd.DataFrame({"shop": [f"s{k}" for k in shops], "x": rng.normal(size=len(shops))})
    signal = effects[shops] + 0.5 * X.x.to_numpy()
    fitted = learn(model, method, X[:16_384], signal[:16_384])
    assert len(fitted.encoded_features_) < 40
    # A target encoder and a linear model score 0.93. A stream's early rows met poorer means.
    assert score(fitted, X[16_384:], signal[16_384:]) > (0.91 if method == "fit" else 0.85)


@each(SMALL + CLUSTERERS)
@METHODS
def test_a_row_id_changes_nothing(model, method):
    frame, signal = customers(1024)
    with_id = frame.assign(id=[f"customer-{k}" for k in range(1024)])
    fitted = learn(model, method, with_id, signal)
    assert_array_equal(answer(fitted, with_id), answer(learn(model, method, frame, signal), frame))
    assert method == "partial_fit" or b"customer-" not in pickle.dumps(fitted)


def test_a_stream_of_ids_takes_bounded_memory():
    model, sizes = sg.ODAClusterer(2, random_state=0), []
    for start in range(0, 160_000, 40_000):
        ids = np.arange(start, start + 40_000)
        model.partial_fit(pd.DataFrame({"id": [f"r{k}" for k in ids], "x": ids % 2}))
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes) < 1.5e6


@each([CLASSIFIERS[0], REGRESSORS[1]])
def test_mean_targets_do_not_leak_a_rows_own_target(model):
    rng = np.random.default_rng(0)
    shops, signal = rng.integers(600, size=3000), rng.normal(size=3000)
    # A faint true effect, so that the mean targets are used at all.
    signal += 0.5 * rng.normal(size=600)[shops]
    X = pd.DataFrame({"shop": shops}, dtype="category")
    fitted = learn(model, "fit", X[:2000], signal[:2000])
    assert "shop: effect" in " ".join(fitted.encoded_features_)
    assert score(fitted, X[2000:], signal[2000:]) > (0.54 if is_classifier(model) else 0.04)


@each(SMALL + CLUSTERERS)
@settings(max_examples=2, deadline=None, derandomize=True, database=None)
@given(cuts=st.lists(st.integers(1, 2599), min_size=3, max_size=8, unique=True))
def test_cutting_and_saving_do_not_change_a_stream_of_a_raw_table(model, cuts):
    frame, signal = customers(2600)
    frame["shop"] = [f"s{k}" for k in frame.age * 3 + np.arange(2600) % 3]
    frame.loc[2200:, "city"], frame.loc[300::40, "noise"] = "Accra", -9999
    y = np.digitize(signal + np.linspace(0, 1, 2600), [0, 4.3]) if is_classifier(model) else signal
    cut = clone(model)
    for rows in np.split(np.arange(2600), sorted([1, *set(cuts) - {1}])):
        cut = pickle.loads(pickle.dumps(cut.partial_fit(frame.iloc[rows], y[rows])))
    assert_array_equal(answer(cut, frame), answer(clone(model).partial_fit(frame, y), frame))


@METHODS
@pytest.mark.parametrize("odd", [" ", "", "n/a", "1,250.00"])
@pytest.mark.parametrize("form", ["{:.2f}", "{:.0f}"])
@pytest.mark.filterwarnings("error")
def test_numbers_that_came_as_text_are_refused_by_name(method, odd, form):
    prices = [form.format(price) for price in np.random.default_rng(0).lognormal(6, size=200)]
    prices[77] = odd
    with pytest.raises(ValueError, match=f"'price' .* holds {odd!r}.*to_numeric"):
        getattr(sg.ODAClusterer(2), method)(pd.DataFrame({"price": prices}))
    # Repeated, since a value that comes once is an ID and not a category.
    model = sg.ODAClusterer(2, categorical_features=["price"], random_state=0)
    assert prices[70] in model.fit(pd.DataFrame({"price": prices[70:80] * 9})).categories_[0]


@pytest.mark.parametrize("values", [["0", "1", "2", "3+"], [*map(str, range(10_001, 10_099)), "?"]])
def test_text_that_only_resembles_numbers_is_categories(values):
    assert sg.ODAClusterer(2).fit(pd.DataFrame({"a": values * 9})).categories_[0] is not None


@pytest.mark.parametrize("value", [np.inf, "dear", [1], 1j, dt.date(2024, 1, 1)])
def test_an_error_about_a_value_names_its_column(value):
    frame, signal = customers(64)
    model, bad = learn(REGRESSORS[0], "fit", frame, signal), frame.astype({"income": object})
    bad.at[5, "income"] = value
    for call in (model.predict, lambda X: model.partial_fit(X, signal)):
        with pytest.raises((ValueError, TypeError), match="'income'"):
            call(bad)


@pytest.mark.parametrize("code", [-9999, 9.96921e36])
def test_a_code_is_found_beyond_a_second_population(code):
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.3
    X = rng.normal(size=(2000, 2)) + np.outer(y, [30 * np.sign(code), 0])
    coded = np.where(rng.random(X.shape) < [0.02, 0], code, X)
    model = sg.ODAClassifier(random_state=0).fit(coded, y)
    assert len(model.encoded_features_) == 3
    assert model.score(X, y) == 1


def test_a_prototype_regressor_levels_off_far_from_its_rows():
    X = np.random.default_rng(0).random((500, 1))
    model = sg.ODARegressor(random_state=0).fit(X, np.abs(X[:, 0] - 0.5))
    near, far, farther = model.predict([[2], [10], [1e6]])
    assert 0.5 < near < far == farther


def curve(n_rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    return X, np.tanh(2 * X[:, 0]) + X[:, 1]


@each([sg.ODAClassifier(40, random_state=0), sg.ODARegressor(12, random_state=0), *REGRESSORS[1:3]])
@METHODS
@pytest.mark.parametrize(("code", "share"), [(99, 0.3), (-9999, 0.001), (9.96921e36, 0.02)])
def test_a_code_for_missing_does_no_more_harm_than_a_gap(model, method, code, share):
    (X, signal), clean, scores = curve(4096), curve(4000, 2), []
    for value in (code, np.nan):
        X[np.random.default_rng(1).random(len(X)) < share, 0] = value
        fitted, updates = clone(model), []
        # A stream's score varies by a point from one update to the next, so take a mean.
        for rows in np.split(np.arange(len(X)), [3328, 3584, 3840] * (method == "partial_fit")):
            getattr(fitted, method)(X[rows], target(model, signal[rows]))
            updates.append(score(fitted, *clean))
        scores.append(np.mean(updates))
    assert scores[0] > scores[1] - 0.01


@each([CLASSIFIERS[0], REGRESSORS[1]])
@pytest.mark.parametrize("coded", [slice(3000), slice(3000, None, 9), slice(0, None, 2)], ids=str)
def test_a_stream_may_meet_its_codes_first_or_late(model, coded):
    X, signal = curve(12_288)
    X[coded, 0], X[5::50, 0] = -9999, -9999 if coded.step is None else 8888
    assert score(learn(model, "partial_fit", X, signal), *curve(2000, 2)) > 0.93


def test_a_rare_late_code_does_not_cost_a_stream_its_tuning():
    X, y = make_classification(6096, 20, n_informative=8, n_classes=4, random_state=0)
    coded, losses = X.copy(), []
    coded[[2500, 3500], 0] = 9.96921e36
    for rows in (coded, X):
        models = [
            sg.ODAClassifier(random_state=s).partial_fit(rows[:4096], y[:4096]) for s in (0, 1)
        ]
        losses.append(np.mean([log_loss(y[4096:], m.predict_proba(X[4096:])) for m in models]))
        assert len(models[0].encoded_features_) == 20 + (rows is coded)
    assert losses[0] < 1.1 * losses[1]


def test_a_code_can_carry_information_and_come_in_another_precision():
    X, y = curve(2000)
    X[::10, 0], y[::10] = 9.96921e36, 7
    model = sg.OrthogonalGreedyRegressor(16, random_state=0).fit(X, y)
    assert model.score(X.astype(np.float32), y) > 0.99


@each(REGRESSORS[:2])
@METHODS
def test_a_heavy_tail_that_the_target_follows_is_kept(model, method):
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(0, 2, 4096), rng.normal(size=4096)]
    tail = X[np.argsort(X[:, 0])[-5:]]
    assert_allclose(learn(model, method, X, X @ [2, 1]).predict(tail), tail @ [2, 1], rtol=0.1)


def test_doses_by_decades_are_not_codes():
    doses = np.repeat([0.1, 1, 10, 100, 1000], 40)[:, None]
    assert len(sg.ODARegressor().fit(doses, np.log(doses[:, 0])).encoded_features_) == 1


@each(SMALL)
@METHODS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_of_rounding_noise_is_constant(model, method, dtype):
    (X, signal), shares = curve(512), np.random.default_rng(1).random((512, 5), dtype)
    X[:, 2] = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
    fitted = learn(model, method, X, signal)
    assert_array_equal(answer(fitted, X + np.array([0, 0, 1e-6])), answer(fitted, X))


@each(CLUSTERERS)
@METHODS
@pytest.mark.parametrize("fill", [np.finfo("f4").max, -1e20, -9999])
@pytest.mark.parametrize("share", [0.02, 0.7])
def test_a_fill_value_is_a_cluster_and_numbers_keep_their_units(model, method, fill, share):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(2048) < share, 3, rng.integers(3, size=2048))
    X = (np.array([[0, 0], [12, 0], [0, 12], [0, 0]])[y] + rng.normal(size=(2048, 2))).astype("f4")
    y[: int(1000 * share)] = 3  # As on the border of a map.
    X[y == 3] = fill
    fitted = getattr(clone(model), method)(X)
    assert adjusted_rand_score(y, fitted.predict(X)) == 1
    means = [X[y == k].mean(axis=0, dtype=float) for k in range(4)]
    assert_allclose(fitted.cluster_centers_[fitted.predict(means)], means, rtol=1e-6, atol=0.1)
    assert fitted.inertia_ == pytest.approx(2 * np.sum(y < 3), rel=0.1)
    assert fitted.transform([[0, 0]]).max() == pytest.approx(np.sqrt(2) * abs(float(fill)))


@each(CLASSIFIERS)
@METHODS
@pytest.mark.parametrize(
    "labels",
    [
        pd.array([2**60, 2**60 + 1], "Int64"),
        pd.array([True, False], "boolean"),
        np.array(["no", "a label of more than fifteen bytes"], "T"),
    ],
    ids=["Int64", "boolean", "StringDType"],
)
def test_labels_keep_their_type(model, method, labels):
    X, y = np.arange(64.0)[:, None] % 2, labels[np.arange(64) % 2]
    fitted = getattr(clone(model), method)(X, y).partial_fit(X, y)
    assert_array_equal(fitted.predict(X), np.asarray(y), strict=True)
    assert fitted.score(X, y) == 1


@pytest.mark.parametrize("y", [["a", None], pd.array([1, None], "Int64"), pd.array(["a", None])])
def test_a_missing_label_is_refused(y):
    with pytest.raises(ValueError, match=r"missing labels|NaN"):
        sg.ODAClassifier().fit([[0], [1]], y)


@SUPERVISED
@METHODS
def test_importances_pick_the_columns_that_matter(model, method):
    frame, signal = customers(2048)
    fitted = learn(model, method, frame, signal)
    importances = fitted.feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[:3].min() > 2 * importances[3:].max()
    assert list(SelectFromModel(fitted, prefit=True).get_support(indices=True)) == [0, 1, 2]


def test_importances_of_a_linear_model_are_its_standardised_slopes():
    X = np.random.default_rng(0).normal(size=(4000, 3)) * [1, 100, 0.01]
    model = sg.OrthogonalGreedyRegressor(3, dictionary="features", alpha=0, random_state=0)
    assert_allclose(
        model.fit(X, X @ [5, 0.03, 200]).feature_importances_, [0.5, 0.3, 0.2], atol=0.02
    )


def test_the_formula_the_gradient_and_partial_dependence_speak_of_the_users_columns():
    frame, signal = customers(1500)
    frame["shop"] = [f"it's {k}" for k in np.arange(1500) % 40]
    signal = signal + np.arange(1500) % 40 / 10
    frame.loc[::7, "noise"] = -9999
    model = sg.OrthogonalGreedyRegressor(8, random_state=0).fit(frame, signal)
    formula = sympy.sympify(model.to_expression())
    for (_, row), predicted in zip(frame[:15].iterrows(), model.predict(frame), strict=False):
        known = {f"{name} is missing": int(pd.isna(value)) for name, value in row.items()}
        known |= {f"{name}={row[name]}": 1 for name in ("city", "shop")}
        known |= row.drop(["city", "shop"]).astype(float).fillna(0).to_dict()
        point = {s: sympy.Float(known.get(s.name, 0)) for s in formula.free_symbols}
        assert float(formula.xreplace(point)) == pytest.approx(predicted, abs=1e-6)
    gradient = model.predict_gradient(frame)
    older = model.predict(frame.assign(age=frame.age + 1e-6)) - model.predict(frame)
    assert_allclose(gradient[:, 0], older / 1e-6, atol=1e-5)
    assert not (gradient[::7, 4].any() or gradient[:, [1, 5]].any())
    effects = partial_dependence(model, frame.dropna(), ["city"], categorical_features=["city"])
    assert_allclose(np.diff(effects["average"][0]), [2, -2], atol=0.1)


@each([CLASSIFIERS[0], REGRESSORS[0], *CLUSTERERS])
def test_prototypes_have_the_columns_of_the_table(model):
    frame, signal = customers(300)
    prototypes = learn(model, "fit", frame, signal).prototypes_
    assert_array_equal(np.isnan(prototypes).all(axis=0), [False, True, False, False, False])
    assert is_regressor(model) or 2e4 < np.median(prototypes[:, 2]) < 8e4


@each([REGRESSORS[0], REGRESSORS[1], CLASSIFIERS[1]])
def test_a_warm_start_may_meet_other_categories(model):
    (frame, signal), (later, later_signal) = customers(600), customers(600, 1)
    later["city"] = later.city.replace({"Lyon": "Accra"})
    fitted = learn(clone(model).set_params(warm_start=True), "fit", frame, signal)
    assert score(fitted.fit(later, target(model, later_signal)), later, later_signal) > 0.95


def test_a_resolution_picks_a_column_with_all_its_features():
    frame, signal = customers(1000)
    tree = sg.TreeODAClassifier([8, 40], resolutions=["city", 5], random_state=0)
    coarse, fine = tree.fit(frame, signal > 0).staged_predict(frame)
    assert pd.Series(coarse).groupby(frame.city).nunique().max() == 1
    assert coarse[frame.city == "Oslo"].all() and not coarse[frame.city == "Lyon"].any()
    assert np.mean(fine == (signal > 0)) > 0.9


@each([sg.ODAClusterer(random_state=0), sg.TreeODAClusterer(random_state=0)])
@METHODS
@pytest.mark.parametrize("fill", [1e6, 9.96921e36])
def test_a_fill_value_does_not_hide_the_number_of_clusters(model, method, fill):
    rng = np.random.default_rng(0)
    labels, clean = rng.integers(3, size=2048), rng.random(2048) > 0.02
    X = np.array([[0, 0], [12, 0], [0, 12]])[labels] + rng.normal(size=(2048, 2))
    X[~clean, 0] = fill
    found = getattr(clone(model), method)(X).predict(X[clean])
    assert len(set(found)) == len(set(zip(found, labels[clean], strict=True))) == 3


def test_a_huge_column_does_not_scatter_a_young_streams_prototypes():
    def accuracy(seed, unit):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"x": rng.normal(size=2000), "kind": rng.choice(list("abcd"), 2000)})
        X["time"], y = unit * rng.random(2000), X.x + 2 * (X.kind == "a") > 0.5
        model = sg.ODAClassifier(random_state=0).partial_fit(X[:1024], y[:1024])
        return model.score(X[1024:], y[1024:])

    huge, plain = (np.mean([accuracy(seed, unit) for seed in range(10)]) for unit in (1e12, 1))
    assert huge > plain - 0.015 > 0.9


DAYS = pd.to_timedelta([1, 2], "D")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([False, True], [0.0, 1.0]),
        (["False", "True"], [False, True]),
        (DAYS.as_unit("s"), DAYS.as_unit("ns")),
        (["2020-01-01", "2020-01-01 12:00:00"], pd.to_datetime([0, 12], unit="h", origin="2020")),
        (pd.cut([1, 2], 2), pd.cut([1, 2], 2).astype(str)),
    ],
)
def test_a_category_is_the_same_in_another_type(before, after):
    rows, model = np.arange(60) % 2, sg.ODAClassifier(categorical_features=["kind"])
    model.fit(pd.DataFrame({"kind": before}).iloc[rows], rows)
    assert model.predict(pd.DataFrame({"kind": after})).tolist() == [0, 1]


def test_a_null_in_an_arrow_dictionary_is_missing():
    frame, y = pd.DataFrame({"kind": pd.Categorical(["a", "b", None] * 20)}), [0, 1, 2] * 20
    assert sg.ODAClassifier().fit(frame, y).score(pa.Table.from_pandas(frame), y) == 1


@pytest.mark.parametrize("odd", ["unknown", "0000-00-00", "2021-02-30"])
def test_text_that_is_nearly_all_dates_is_refused(odd):
    dates = [odd, *pd.date_range("2020", periods=2000).strftime("%Y-%m-%d")]
    with pytest.raises(ValueError, match=f"'day' holds '{odd}' among dates"):
        sg.ODAClusterer(2).fit(pd.DataFrame({"day": dates}))


def test_prices_that_begin_with_a_whole_number_are_not_streamed_as_categories():
    frame = pd.DataFrame({"price": ["100", *(f"{k}.5" for k in range(99))]})
    model = sg.ODAClusterer(2).partial_fit(frame[:1])
    with pytest.raises(ValueError, match="'price' is text that began like categories"):
        model.partial_fit(frame[1:])


def test_a_column_of_records_is_refused():
    with pytest.raises(TypeError, match="'pair'"):
        sg.ODAClusterer(2).fit(pl.DataFrame({"pair": [{"a": 1, "b": 2}] * 9}))


def test_a_code_is_found_among_thousands_of_columns():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(100, 3000))
    X[::10, 7] = -9999
    model = sg.ODAClassifier(random_state=0).fit(X, X[:, 0] > 1)
    assert any("-9999" in name for name in model.encoded_features_)
