"""Every form of input, and every way to run, for the pyramid and for scattering."""

import pickle
import tracemalloc

import joblib
import numba
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context

from skgreedy import ScatteringFeatures, WaveletPyramid
from skgreedy.wavelets._lanes import LANES, load, store

IMAGES = np.random.default_rng(0).integers(0, 256, (20, 12, 16), dtype=np.uint8)
FLAT = IMAGES.reshape(20, -1)


@pytest.fixture(params=[WaveletPyramid, ScatteringFeatures])
def kind(request):
    return request.param


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "bool", "float16", ">f4"])
def test_small_and_integer_types_become_float32(kind, dtype):
    X = IMAGES.astype(dtype)
    result = kind().fit_transform(X)
    assert result.dtype == np.float32
    assert_array_equal(result, kind().fit_transform(X.astype(np.float32)))


def test_memory_layout_does_not_matter_and_input_is_not_written(kind, tmp_path):
    for X in IMAGES.astype(float), FLAT.astype(float):
        np.save(tmp_path / f"{X.ndim}.npy", X)
        expected = kind().fit_transform(X)
        assert_array_equal(X.ravel(), IMAGES.ravel())
        mapped = np.load(tmp_path / f"{X.ndim}.npy", mmap_mode="r")
        strided = np.repeat(X, 2, axis=-1)[..., ::2]
        for form in mapped, strided, np.asfortranarray(X), X.tolist(), list(X), X.astype(object):
            assert_array_equal(kind().fit_transform(form), expected)


def test_flat_rows_and_frames_with_shape(kind):
    expected = kind().fit_transform(IMAGES.astype(float))
    table = FLAT.astype(float)
    for form in table, pd.DataFrame(table), pd.DataFrame(table).astype("Float64"):
        assert_array_equal(kind(shape=(12, 16)).fit_transform(form), expected)
    assert_array_equal(kind(shape=[12, 16]).fit_transform(pl.DataFrame(table)), expected)
    assert_array_equal(kind(shape=(12, 16)).fit(table).transform(IMAGES.astype(float)), expected)


@pytest.mark.parametrize("shape", [(30,), (12, 9)])
def test_channels_are_transformed_separately(kind, shape):
    first = np.random.default_rng(0).normal(size=(6, 3, *shape))
    last = np.moveaxis(first, 1, -1)
    table = kind(channels="first").set_output(transform="pandas").fit_transform(first)
    assert table.columns.is_unique
    alone = kind().fit_transform(first[:, 1])
    np.testing.assert_allclose(table.filter(regex="^ch1_"), alone, atol=1e-12)
    assert_array_equal(kind(channels="last").fit_transform(last), table)
    for given in shape, (*shape, 3):
        for X in last, last.reshape(6, -1):
            assert_array_equal(kind(channels="last", shape=given).fit_transform(X), table)


@pytest.mark.parametrize(
    ("shape", "parameters", "message"),
    [
        ((4, 16, 16, 3), {}, "channels"),
        ((4, 100, 6), {}, "channels"),
        ((4, 6, 100), {}, "channels"),
        ((4, 16, 16, 16), {}, r"shape=\(16, 16, 16\)"),
        ((4, 100), {"channels": "last"}, "needs an axis"),
        ((4, 100), {"shape": (9, 9)}, "do not fit shape"),
        ((4, 12, 16), {"shape": (16, 12)}, "do not fit shape"),
        ((4, 2, 2, 2, 2, 2), {"channels": "last"}, "dimensions"),
        ((4, 100), {"shape": 100}, "shape must be"),
        ((4, 100), {"channels": -1}, "channels must be"),
        ((4, 16, 0), {}, "empty"),
        ((0, 16, 16), {}, "0 sample"),
    ],
)
def test_nothing_is_guessed(kind, shape, parameters, message):
    with pytest.raises(ValueError, match=message):
        kind(**parameters).fit(np.zeros(shape))


@pytest.mark.parametrize("method", ["transform", "partial_fit"])
def test_bad_rows_are_refused_and_change_nothing(kind, method):
    model = kind().fit(IMAGES)
    before = joblib.hash(model)
    for X, message in [
        (IMAGES[:, :, :10], r"\(12, 10\).*\(12, 16\)"),
        (IMAGES.transpose(0, 2, 1), r"\(16, 12\).*\(12, 16\)"),
        (FLAT, r"\(192,\).*\(12, 16\)"),
        (np.where(IMAGES > 250, np.nan, 0), "NaN"),
        (np.where(IMAGES > 250, np.inf, 0), "infinity"),
        (np.where(IMAGES > 250, None, 0).tolist(), "NaN"),
        (IMAGES * 1j, "Complex"),
    ]:
        with pytest.raises(ValueError, match=message):
            getattr(model, method)(X)
    with pytest.raises(TypeError, match="Sparse"):
        model.fit(sparse.csr_array(FLAT))
    assert joblib.hash(model) == before


def test_output_that_cannot_fit_is_refused_at_once(kind):
    endless = np.broadcast_to(IMAGES[0], (10**10, 12, 16))
    with pytest.raises(MemoryError, match=r"GB.*(n_scales|drop_levels)"):
        kind().fit_transform(endless)


@pytest.fixture(scope="module")
def many():
    return np.random.default_rng(0).integers(0, 256, (20_000, 256), dtype=np.uint8)


def test_peak_memory_is_the_output_and_a_block(kind, many):
    kind().fit(many[:100])
    tracemalloc.start()
    size = kind().fit_transform(many).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - size < 10e6 < many.size * 4


def test_threads_give_the_same_result_behind_a_progress_bar(kind, many, capsys):
    expected = kind().fit_transform(many[:5000])
    assert not capsys.readouterr().err
    assert_array_equal(kind(n_jobs=2, verbose=True).fit_transform(many[:5000]), expected)
    assert "100%" in capsys.readouterr().err


def test_pickle_holds_no_filters_and_no_private_paths(kind):
    X = np.random.default_rng(0).normal(size=(2, 64, 64))
    model = (
        kind().set_params(**({"pooling": "global"} if kind is ScatteringFeatures else {})).fit(X)
    )
    saved = pickle.dumps(model)
    assert len(saved) < 30_000
    assert b"skgreedy.wavelets" not in saved
    assert_array_equal(pickle.loads(saved).transform(X), model.transform(X))


@pytest.mark.parametrize("make", [WaveletPyramid, ScatteringFeatures])
def test_ragged_rows_and_ambiguous_channels_are_refused_with_a_cure(make):
    ragged = [np.ones(64), np.ones(70)]
    for X in ragged, np.array(ragged, object), pd.Series(ragged):
        with pytest.raises(ValueError, match=r"Pad or crop.*SignalFeatures"):
            make().fit(X)
    with pytest.raises(ValueError, match=r"NaN.*SignalFeatures"):
        make().fit([[1.0, 2.0, np.nan], [1.0, 2.0, 3.0]])
    with pytest.raises(ValueError, match="channels=None"):
        make(shape=(16, 16), channels="last").fit(np.ones((2, 256)))


def test_elongated_rows_need_shape_or_channels(kind):
    leads = np.random.default_rng(0).normal(size=(3, 12, 49))
    for X in leads, leads.transpose(0, 2, 1):
        with pytest.raises(ValueError, match=r"channels='first'.*shape="):
            kind().fit(X)
    kind().fit(leads[:, :, :48])
    kind(shape=(12, 49)).fit(leads)
    assert kind(channels="first").fit(leads).get_feature_names_out()[-1].startswith("ch11_")


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_scaling_is_not_fitted_on_one_recording(method):
    for X, weights in (FLAT[:1], None), (FLAT[:3], [0, 2, 0]):
        with pytest.raises(ValueError, match="scaling"):
            getattr(ScatteringFeatures(), method)(X, sample_weight=weights)
    assert ScatteringFeatures(scaling="log").fit_transform(FLAT[:1]).any()
    assert ScatteringFeatures().partial_fit(FLAT[:1]).partial_fit(FLAT[1:2]).transform(FLAT).any()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_inverse_checks_column_names(frame):
    pyramid = WaveletPyramid().fit(FLAT)
    table = pyramid.transform(FLAT.astype(float))
    columns = list(zip(pyramid.get_feature_names_out(), table.T, strict=True))
    for X in frame(dict(columns)), pd.DataFrame(table):
        assert_array_equal(pyramid.inverse_transform(X), pyramid.inverse_transform(table))
    for wrong in columns[::-1], [("other", table[:, 0]), *columns[1:]]:
        with pytest.raises(ValueError, match="same order"):
            pyramid.inverse_transform(frame(dict(wrong)))


CHANGES = {
    "wavelet": "db2",
    "n_levels": 1,
    "drop_levels": 1,
    "mode": "zero",
    "n_scales": 1,
    "n_angles": 2,
    "n_per_octave": 3,
    "max_order": 1,
    "pooling": "global",
    "rotation_invariant": True,
    "scaling": None,
    "shape": (12, 16),
    "channels": "first",
}


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_parameter_changed_in_mid_stream_is_refused(kind, method):
    for name in kind().get_params().keys() - {"n_jobs", "verbose"}:
        model = getattr(kind(), method)(IMAGES).set_params(n_jobs=2).partial_fit(IMAGES)
        with pytest.raises(ValueError, match=f"{name} has changed"):
            model.set_params(**{name: CHANGES[name]}).partial_fit(IMAGES)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("shape", [(1,), (7,), (151,), (1, 5), (13, 22)])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, np.finfo(float).max])
def test_unchecked_values_spoil_only_their_own_row(kind, shape, value):
    """With NUMBA_BOUNDSCHECK=1, this also shows that no value steers an index."""
    X = np.random.default_rng(0).normal(size=(18, *shape))
    model = kind(shape=shape).fit(X)
    expected = model.transform(X)
    X[[0, -1], ..., 0] = value
    with config_context(assume_finite=True):
        assert_array_equal(model.transform(X)[1:-1], expected[1:-1])
        assert kind(shape=shape).fit_transform(X).shape == expected.shape


def test_the_lanes_obey_numbas_bounds_check():
    read = numba.njit(boundscheck=True)(lambda array, i: store(array, 0, load(array, i)))
    for array in np.zeros(4), np.zeros((4, LANES)):
        read(array, 3)
        with pytest.raises(IndexError):
            read(array, 4)
