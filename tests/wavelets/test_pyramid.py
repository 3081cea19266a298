"""The pyramid against PyWavelets' own multilevel transform."""

import numpy as np
import pytest
import pywt
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from skgreedy import WaveletPyramid

pytestmark = pytest.mark.filterwarnings("ignore:Level value")


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(pywt.wavelist(kind="discrete")),
    st.sampled_from(pywt.Modes.modes),
    st.sampled_from([(151,), (64,), (9, 14), (16, 16), (5, 8, 7)]),
    st.integers(0, 2),
)
def test_equals_wavedecn_and_inverts(wavelet, mode, shape, n_levels):
    X = noise(2, *shape)
    pyramid = WaveletPyramid(wavelet, n_levels=n_levels, mode=mode, shape=shape)
    table = pyramid.fit_transform(X)
    expected = [pywt.ravel_coeffs(pywt.wavedecn(x, wavelet, mode, n_levels))[0] for x in X]
    assert_array_equal(table, expected)
    # dmey only approximates its wavelet, and extrapolation inflates rounding errors.
    if wavelet != "dmey":
        assert_allclose(pyramid.inverse_transform(table), X, rtol=0, atol=1e-9, strict=True)


@pytest.mark.parametrize("wavelet", ["haar", "db3", "bior4.4", pywt.Wavelet("sym4")])
@pytest.mark.parametrize("shape", [(1,), (151,), (129, 255)])
def test_automatic_levels_are_those_of_pywavelets(wavelet, shape):
    X, pyramid = noise(1, *shape), WaveletPyramid(wavelet)
    table = pyramid.fit_transform(X)
    assert_array_equal(
        table[0], pywt.ravel_coeffs(pywt.wavedecn(X[0], wavelet, "periodization"))[0]
    )
    assert_allclose(pyramid.inverse_transform(table), X, rtol=0, atol=1e-9)


@pytest.mark.parametrize("wavelet", ["haar", "db2", "sym4"])
@pytest.mark.parametrize("shape", [(64,), (16, 24), (8, 8, 16)])
def test_first_columns_keep_the_distances_between_projections(wavelet, shape):
    X, pyramid = noise(6, *shape), WaveletPyramid(wavelet, n_levels=3, shape=shape)
    table, axes = pyramid.fit_transform(X), range(1, 1 + len(shape))
    levels = pywt.wavedecn(X, wavelet, "periodization", 3, axes)
    for level, width in enumerate(pyramid.resolutions_):
        silent = [{key: 0 * band for key, band in bands.items()} for bands in levels[level + 1 :]]
        projections = pywt.waverecn(levels[: level + 1] + silent, wavelet, "periodization", axes)
        assert_allclose(pdist(table[:, :width]), pdist(projections.reshape(6, -1)))
        dropped = WaveletPyramid(wavelet, n_levels=3, drop_levels=3 - level, shape=shape)
        assert_allclose(dropped.fit_transform(X), table[:, :width], atol=1e-12)
        assert_allclose(dropped.inverse_transform(table[:, :width]), projections, atol=1e-12)


@pytest.mark.parametrize("channels", ["first", "last"])
@pytest.mark.parametrize("flat", [False, True])
def test_inverse_has_the_form_of_the_input(channels, flat):
    X = noise(4, 3, 9, 11) if channels == "first" else noise(4, 9, 11, 3)
    X = X.reshape(4, -1) if flat else X
    pyramid = WaveletPyramid(shape=(9, 11), channels=channels).set_output(transform="pandas")
    assert_allclose(pyramid.inverse_transform(pyramid.fit_transform(X)), X, atol=1e-12)
    coarse = pyramid.set_params(drop_levels=2).fit_transform(X)
    assert pyramid.inverse_transform(coarse).shape == X.shape
    with pytest.raises(ValueError, match=f"{coarse.shape[1]} coefficients"):
        pyramid.inverse_transform(np.zeros((4, 5)))


def test_names_and_resolutions_run_coarse_to_fine_across_channels():
    X = noise(1, 8, 8, 2)
    pyramid = WaveletPyramid(n_levels=2, channels="last").set_output(transform="pandas")
    row = pyramid.fit_transform(X).iloc[0]
    assert pyramid.resolutions_ == [8, 32, 128]
    assert [name[4:10] for name in row.index] == ["level0"] * 8 + ["level1"] * 24 + ["level2"] * 96
    levels = pywt.wavedecn(X[0, :, :, 1], "haar", level=2)
    assert row["ch1_level0_aa_1_0"] == levels[0][1, 0]
    assert row["ch1_level2_da_2_3"] == levels[2]["da"][2, 3]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_levels": 40}, "n_levels=40 is too many"),
        ({"n_levels": 2, "drop_levels": 3}, "drop_levels=3"),
        ({"n_levels": 5, "mode": "reflect"}, "mode='reflect'"),
        ({"wavelet": "morl"}, "wavelet must be"),
        ({"mode": "mirror"}, "mode must be"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        WaveletPyramid(**parameters).fit(noise(2, 16))
