"""Every form that SignalFeatures takes recordings in, and every form that it refuses."""

import tracemalloc

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skgreedy import SignalFeatures

RNG = np.random.default_rng(0)
SENSORS = [RNG.integers(0, 200, (3, length)).astype(float) for length in RNG.integers(9, 40, 12)]
SIGNALS = [recording[0] for recording in SENSORS]


def padded(recordings, width=40):
    out = np.full((len(recordings), *recordings[0].shape[:-1], width), np.nan)
    for row, recording in zip(out, recordings, strict=True):
        row[..., : recording.shape[-1]] = recording
    return out


def test_every_container_of_unequal_signals_gives_the_same_features():
    expected, table = SignalFeatures().fit_transform(SIGNALS), padded(SIGNALS)
    forms = [
        table,
        padded(SIGNALS, 77).astype(np.float16),
        np.asfortranarray(table),
        list(table),
        np.where(np.isnan(table), None, table).tolist(),
        np.ma.masked_equal(np.nan_to_num(table, nan=-1).astype(int), -1),
        pd.DataFrame(table).astype("Int64"),
        pl.DataFrame(table, orient="row", nan_to_null=True),
        tuple(x.astype(np.uint8) for x in SIGNALS),
        [x.tolist() for x in SIGNALS],
        [pd.Series(x) for x in SIGNALS],
        np.array(SIGNALS, object),
        pd.Series(SIGNALS, index=range(50, 62)),
        pl.Series([x.tolist() for x in SIGNALS]),
    ]
    for index, X in enumerate(forms):
        assert_array_equal(SignalFeatures().fit_transform(X), expected, err_msg=str(index))
    assert_array_equal(table, padded(SIGNALS))


def test_every_container_of_channels_gives_the_same_features():
    expected = SignalFeatures(channels="first").fit_transform(SENSORS)
    assert_array_equal(SignalFeatures(channels="first").fit_transform(padded(SENSORS)), expected)
    for X in (
        padded(SENSORS).transpose(0, 2, 1),
        [x.T.astype(">i2") for x in SENSORS],
        [pd.DataFrame(x.T, columns=list("xyz")).astype("Int64") for x in SENSORS],
        [pl.DataFrame(x.T, orient="row") for x in SENSORS],
    ):
        assert_array_equal(SignalFeatures(channels="last").fit_transform(X), expected)


def test_a_table_fixes_the_length_unless_it_is_padded():
    table = padded(SIGNALS)[:, :9]
    model = SignalFeatures().fit(table)
    with pytest.raises(ValueError, match=r"9 samples, not 8.*as a list"):
        model.transform(table[:, :8])
    assert_array_equal(model.transform(SIGNALS), model.transform(padded(SIGNALS)))
    model.fit(padded(SIGNALS))
    assert_array_equal(model.transform(table), model.transform(list(table)))


def test_padded_frames_may_differ_in_width_but_not_in_order():
    narrow, wide = (pd.DataFrame(padded(SIGNALS, width)).add_prefix("t") for width in (40, 50))
    model = SignalFeatures().fit(narrow)
    assert_array_equal(model.transform(wide), model.transform(narrow))
    with pytest.raises(ValueError, match="same order"):
        model.transform(narrow.iloc[:, ::-1])


def test_a_missing_channel_is_taken_as_its_usual_level():
    X = np.random.default_rng(0).normal(5, 1, (9, 2, 30))
    X[0, 1] = np.nan
    model = SignalFeatures(channels="first").fit(X)
    level = model._model_.units.origins[1]
    assert level == pytest.approx(5, abs=0.2)
    filled = np.nan_to_num(X, nan=level)
    assert_array_equal(model.transform(X), model.transform(filled))
    X[:, 1] = np.nan
    assert np.isfinite(model.fit(X).transform(filled)).all()


BAD = [
    (np.ones((4, 12, 256)), None, "channels='first' if they have 12"),
    ([np.ones((2, 9)), np.ones((2, 7))], None, "channels='first'"),
    (np.ones((4, 30)), "last", "needs an axis"),
    (np.ones((4, 8, 8, 3)), "last", "too many axes"),
    (SENSORS, "last", "Check which axis"),
    (np.ones(30), None, "Reshape"),
    ([1.0, 2.0, 3.0], None, "goes in a list"),
    ([], None, "0 samples"),
    ([[1.0, 2.0], []], None, "Recording 1 .* at least one sample"),
    (np.ones((4, 3, 0)), "first", "empty"),
    ([[1.0, 2.0], [np.nan]], None, "Recording 1 of X is all NaN"),
    (np.array([[1, 2], [3, 4], [np.nan, np.inf]]), None, "Recording 2 .* infinity"),
    ([np.ones(5), np.ones(6) * 1j], None, "Complex"),
    ([["a", "b"], ["c"]], None, "string"),
    ([[[1, 2, 3], [1, 2]]], "first", "Recording 0 .* pad its channels"),
    ([pd.DataFrame({"t": pd.date_range("2020", periods=9), "x": 1.0})], "last", "time stamps"),
    (pd.DataFrame({"x": SIGNALS, "y": SIGNALS}), None, "cells of X hold whole signals"),
    (sparse.csr_array(np.eye(4)), None, "Sparse"),
]


@pytest.mark.parametrize(("X", "channels", "message"), BAD, ids=[case[2] for case in BAD])
def test_bad_input_is_named_and_changes_nothing(X, channels, message):
    good = {None: SIGNALS, "first": SENSORS, "last": [x.T for x in SENSORS]}[channels]
    model = SignalFeatures(channels=channels).partial_fit(good)
    before = joblib.hash(model)
    for method in model.fit, model.partial_fit, model.transform:
        with pytest.raises((ValueError, TypeError), match=message):
            method(X)
    assert joblib.hash(model) == before


def test_named_channels_must_come_in_one_order():
    frames = [pd.DataFrame(x.T, columns=list("xyz")) for x in SENSORS]
    model, swapped = SignalFeatures(channels="last").fit(frames), frames[0][list("yxz")]
    for method, X in (model.transform, [swapped]), (model.fit, [*frames, swapped]):
        with pytest.raises(ValueError, match="same order"):
            method(X)
    assert_array_equal(model.transform([SENSORS[0].T]), model.transform(frames[:1]))


def test_one_recording_as_a_column_is_not_read_as_many():
    with pytest.raises(ValueError, match="put it in a list"):
        SignalFeatures().fit(SIGNALS).transform(SIGNALS[0][:, None])


def test_channels_cannot_change_after_fit():
    model = SignalFeatures(channels="first").fit(SENSORS)
    with pytest.raises(ValueError, match="2 channels, but fit saw 3"):
        model.transform([x[:2] for x in SENSORS])
    with pytest.raises(ValueError, match="channels has changed"):
        model.set_params(channels="last").partial_fit(SENSORS)


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_scaling_is_not_fitted_on_one_recording(method):
    for X, weights in (SIGNALS[:1], None), (SIGNALS[:3], [0, 2, 0]):
        with pytest.raises(ValueError, match=r"scaling.*more recordings"):
            getattr(SignalFeatures(), method)(X, sample_weight=weights)


def test_threads_give_the_same_result():
    X = SIGNALS * 20
    expected = SignalFeatures().fit_transform(X)
    assert_array_equal(SignalFeatures(n_jobs=2).fit_transform(X), expected)


def test_peak_memory_is_the_output_and_a_block():
    X = np.random.default_rng(0).integers(0, 256, (1500, 256), dtype=np.uint8)
    SignalFeatures().fit(X[:20])
    tracemalloc.start()
    size = SignalFeatures().fit_transform(X).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - size < 10e6 < size / 4


def test_a_gap_is_bridged_by_a_line_and_an_open_one_holds_the_nearest_sample():
    model, recording = SignalFeatures(channels="first").fit(SENSORS), SENSORS[0].copy()
    recording[0, :2] = recording[0, 4] = recording[1, 3:7] = recording[2, -3:] = np.nan
    filled = pd.DataFrame(recording.T).interpolate(limit_direction="both").to_numpy().T
    assert_allclose(model.transform([recording]), model.transform([filled]), atol=1e-6)
    assert np.isnan(recording).sum() == 10
