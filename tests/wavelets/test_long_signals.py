"""Scattering in segments, against the transform of the whole signal."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D

from skgreedy import ScatteringFeatures, SignalFeatures
from skgreedy.wavelets.scattering import _estimator


def swelling_noise(n_rows, length):
    noise = np.random.default_rng(length).normal(size=(n_rows, length))
    return noise * (1.5 + np.sin(9 * np.arange(length) / length))


def in_segments(model, X, max_scales=11):
    """Fit as if these signals were long."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_estimator, "_MIN_SEGMENTED_LENGTH", 1)
        patch.setattr(_estimator, "MAX_AUTO_SCALES", max_scales)
        assert model.fit(X)._settings_.segmented
    return model


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(length=st.integers(2048, 9000), J=st.integers(2, 5), Q=st.integers(1, 8))
def test_segments_give_kymatios_coefficients(length, J, Q):
    X = swelling_noise(2, length)
    expected = ScatteringNumPy1D(J, length, Q)(X)
    model = in_segments(ScatteringFeatures(J, n_per_octave=Q, scaling=None), X)
    errors = np.abs(model.transform(X).reshape(expected.shape) - expected)
    assert (errors.max(axis=2) < 1e-3 * np.abs(expected).max(axis=2)).all()


@pytest.mark.parametrize("options", [{}, {"pooling": "global", "scaling": None}], ids=str)
def test_segments_give_nearly_the_even_windows_of_the_whole_signal(options):
    X = swelling_noise(6, 3001).astype(np.float32)
    whole = ScatteringFeatures(4, **options)
    expected, model = whole.fit_transform(X), in_segments(ScatteringFeatures(4, **options), X)
    assert list(model.get_feature_names_out()) == list(whole.get_feature_names_out())
    assert np.linalg.norm(model.transform(X) - expected) < 0.06 * np.linalg.norm(expected)


def test_few_wide_windows_remain_when_the_scales_are_capped():
    X = np.random.default_rng(0).normal(size=(10, 5000))
    X[0, 3750:] *= 3
    model = in_segments(ScatteringFeatures(), X, max_scales=4)
    assert (model.n_scales_, model.output_shape_[2]) == (4, 4)
    rise = model.transform(X[:1]).reshape(-1, 4)[1:].mean(axis=0)
    assert (np.diff(rise) > 0).all()


def test_the_scales_of_a_very_long_signal_are_capped():
    X = np.broadcast_to(np.float32(0), (1, 10_000_019))
    assert ScatteringFeatures(pooling="global", scaling=None).fit(X).n_scales_ == 11


@pytest.mark.parametrize(
    "model", [ScatteringFeatures(6, pooling="global"), SignalFeatures()], ids=str
)
def test_a_long_signal_takes_a_few_times_its_own_memory(model):
    X = swelling_noise(1, 1 << 20)
    if isinstance(model, SignalFeatures):
        model.fit(X[:, :2000].reshape(4, -1))
    else:
        model.partial_fit(X)
    tracemalloc.start()
    assert np.isfinite(model.transform(list(X))).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * X.nbytes
