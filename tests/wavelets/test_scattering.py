"""Scattering against Kymatio, and against what the theory promises."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D
from kymatio.scattering2d.frontend.numpy_frontend import ScatteringNumPy2D
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.base import clone

from skgreedy import ScatteringFeatures
from skgreedy.wavelets.scattering import _cascade

pytestmark = pytest.mark.filterwarnings("ignore:::kymatio.scattering1d.filter_bank")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def plain(X, n_scales="auto", **parameters):
    return ScatteringFeatures(n_scales, scaling=None, **parameters).fit_transform(X)


def change(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(a)


def assert_each_path_matches(ours, theirs):
    theirs = theirs.reshape(*theirs.shape[:2], -1)
    assert ours.shape == (len(theirs), theirs[0].size)
    errors = np.linalg.norm(ours.reshape(theirs.shape) - theirs, axis=(0, 2))
    # A tiny grid can leave a path with nothing but rounding error.
    sizes = np.maximum(np.linalg.norm(theirs, axis=(0, 2)), 1e-6 * np.linalg.norm(theirs))
    assert (errors / sizes).max() < 1e-4


@pytest.mark.parametrize(
    ("shape", "J", "L", "order"),
    [
        ((28, 28), 2, 8, 2),
        ((28, 28), 3, 4, 2),
        ((32, 32), 3, 8, 2),
        ((21, 37), 2, 5, 2),
        ((8, 8), 3, 2, 2),
        ((9, 12), 1, 1, 2),
        ((16, 19), 4, 3, 2),
        ((20, 20), 2, 12, 1),
        ((129, 67), 2, 2, 2),
    ],
)
def test_images_match_kymatio(shape, J, L, order):
    X = (noise(5, *shape) + 1).astype(np.float32)
    theirs = ScatteringNumPy2D(J, shape, L, max_order=order)(X)
    assert_each_path_matches(plain(X, J, n_angles=L, max_order=order), theirs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("length", "J", "Q"), [(512, 5, 4), (8192, 8, 12), (151, 7, 1)])
def test_signals_match_kymatio(length, J, Q, dtype):
    X = noise(5, length).astype(dtype)
    assert_each_path_matches(plain(X, J, n_per_octave=Q), ScatteringNumPy1D(J, length, Q)(X))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(2, 700), st.integers(1, 10), st.integers(1, 16))
def test_any_signal_matches_kymatio_or_is_refused_as_there(length, J, Q):
    X = noise(2, length)
    try:
        theirs = ScatteringNumPy1D(J, length, Q)(X)
    except ValueError, IndexError:
        theirs = np.empty(0)
    if theirs.size:
        assert_each_path_matches(plain(X, J, n_per_octave=Q), theirs)
    else:
        with pytest.raises(ValueError, match="n_scales"):
            plain(X, J, n_per_octave=Q)


@pytest.mark.parametrize(("shape", "J"), [((28, 28), 5), ((100, 15), 4), ((64,), 1000)])
def test_too_many_scales(shape, J):
    with pytest.raises(ValueError, match="n_scales"):
        ScatteringFeatures(J, shape=shape).fit(noise(2, *shape))


@pytest.mark.parametrize("shape", [(100,), (16, 20)])
def test_lower_orders_are_the_first_columns(shape):
    X = noise(2, *shape)
    zeroth, first, second = (plain(X, max_order=order) for order in range(3))
    assert zeroth.shape[1] < first.shape[1] < second.shape[1]
    assert_array_equal(second[:, : first.shape[1]], first)
    assert_array_equal(second[:, : zeroth.shape[1]], zeroth)


@pytest.mark.parametrize("shape", [(150,), (251,), (28, 28), (31, 45)])
def test_defaults_cover_the_input_evenly(shape):
    impulses = np.eye(np.prod(shape), dtype=np.float32).reshape(-1, *shape)
    model = ScatteringFeatures(max_order=0).fit(impulses)
    responses = model.transform(impulses) - model.transform(0 * impulses[:1])
    coverage = responses.sum(axis=1).reshape(shape)
    assert_allclose(coverage, np.flip(coverage), atol=0.01 * coverage.max())
    assert coverage.min() > 0.65 * coverage.max()


def texture(size):
    """Return fine detail that fades out toward the edges."""
    rough = noise(size, size)
    detail = ndimage.gaussian_filter(rough, 0.8) - ndimage.gaussian_filter(rough, 1.6)
    return detail * np.outer(np.hanning(size), np.hanning(size))


def test_small_shifts_change_pixels_but_not_scattering():
    for x in texture(64), texture(64)[24:40].ravel():
        pair = np.stack([x, np.roll(x, 1, axis=-1)])
        assert change(*pair) > 0.7
        assert change(*plain(pair)) < 0.06


def test_small_deformations_change_the_fourier_modulus_but_not_scattering():
    time = np.arange(4096) - 2048
    pair = np.stack([np.cos(t) * np.exp(-((t / 500) ** 2)) for t in (time, 1.01 * time)])
    assert change(*np.abs(np.fft.rfft(pair))) > 1
    assert change(*plain(pair, n_per_octave=1)) < 0.03
    image, grid = texture(64), np.mgrid[:64, :64].astype(float)
    pair = np.stack([image, ndimage.map_coordinates(image, grid + np.sin(grid[::-1] / 10))])
    assert change(*np.abs(np.fft.rfft2(pair))) > 0.4
    assert change(*plain(pair)) < 0.1  # The steepest slope of the warp.


@pytest.mark.parametrize(
    ("side", "J", "L"), [(28, 2, 8), (28, 3, 8), (32, 3, 4), (33, 2, 6), (64, 4, 8)]
)
def test_quarter_turn(side, J, L):
    image = ndimage.gaussian_filter(noise(side, side), (3, 0.5))
    pair = np.stack([image, np.rot90(image)])
    assert change(*plain(pair, J, n_angles=L, pooling="global")) > 0.3
    assert change(*plain(pair, J, n_angles=L, pooling="global", rotation_invariant=True)) < 0.02


def test_rotation_invariance_averages_over_the_first_angle():
    X = noise(2, 16, 16)
    full = plain(X, 2, n_angles=4).reshape(2, 25, -1)
    first = full[:, 1:9].reshape(2, 2, 4, -1).mean(axis=2)
    second = full[:, 9:].reshape(2, 4, 4, -1)
    turns = np.mean([np.roll(second[:, k], -k, axis=1) for k in range(4)], axis=0)
    expected = np.concatenate([full[:, :1], first, turns], axis=1).reshape(2, -1)
    assert_allclose(plain(X, 2, n_angles=4, rotation_invariant=True), expected)


def test_global_pooling_is_the_average_over_position():
    X = noise(2, 4096) + 3
    pooled = plain(X, 4, pooling="global")
    assert_allclose(pooled[:, 0], X.mean(axis=1))
    assert_allclose(pooled, plain(X, 4).reshape(*pooled.shape, -1).mean(axis=2), rtol=0.01)


def loudest(x, prefix, **parameters):
    model = ScatteringFeatures(scaling=None, **parameters).set_output(transform="pandas")
    return model.fit_transform(x[None]).filter(regex=f"^{prefix}").iloc[0].idxmax()


@pytest.mark.parametrize("scale", [0, 1, 2])
@pytest.mark.parametrize("angle", [0, 22.5, 90, 135])
def test_grating_excites_the_column_that_names_it(scale, angle):
    y, x = np.mgrid[:64, :64]
    along = y * np.cos(np.radians(angle)) + x * np.sin(np.radians(angle))
    patch = np.cos(0.75 * np.pi / 2**scale * along) * np.exp(-((y - 24) ** 2 + (x - 40) ** 2) / 200)
    image = np.stack([0 * patch, patch], axis=-1)
    name = loudest(image, r"ch\d_order1", n_scales=3, channels="last")
    assert name == f"ch1_order1_j{scale}_a{angle}_y24_x40"


def test_tone_and_its_tremolo_excite_the_columns_that_name_them():
    time = np.arange(8192)
    tone = np.cos(2 * np.pi * 0.2 * time) * (1 + np.cos(2 * np.pi * 0.0055 * time))
    tone *= np.exp(-(((time - 3072) / 600) ** 2))
    name = loudest(tone, "order2", n_scales=9, n_per_octave=8)
    carrier, tremolo, place = map(float, re.fullmatch("order2_f(.*)_f(.*)_t(.*)", name).groups())
    assert (carrier, tremolo, place) == pytest.approx((0.2, 0.0055, 3072), rel=0.05)


def test_stateless_scalings():
    X = noise(3, 100)
    s = plain(X)
    for scaling, size in ("sqrt", np.sqrt(abs(s))), ("log", np.log1p(1e6 * abs(s))):
        assert_allclose(
            ScatteringFeatures(scaling=scaling).fit(9 * X).transform(X), np.sign(s) * size
        )


@pytest.mark.parametrize("shape", [(100,), (16, 16)])
def test_auto_scaling_centres_columns_and_evens_out_paths(shape):
    model, X = ScatteringFeatures(), noise(300, *shape)
    features = model.fit_transform(X)
    assert_array_equal(features, model.transform(X))
    assert_allclose(features.mean(axis=0), 0, atol=1e-9)
    assert_allclose(features.reshape(300, len(model.path_names_), -1).std(axis=(0, 2)), 1)


def test_auto_scaling_keeps_loudness_but_not_rounding_error():
    X = noise(100, 128).astype(np.float32)
    X -= X.mean(axis=1, keepdims=True)
    X[50:] *= 10
    features = ScatteringFeatures(pooling="global").fit_transform(X)
    assert abs(features[:, 0]).max() < 0.01
    assert features[:50].mean(axis=1).max() < features[50:].mean(axis=1).min()


def test_fit_transform_runs_the_cascade_once(monkeypatch):
    counts, scatter = [], _cascade.scatter
    monkeypatch.setattr(_cascade, "scatter", lambda s, x: counts.append(len(x)) or scatter(s, x))
    ScatteringFeatures().fit_transform(noise(70, 64))
    assert sum(counts) == 70


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sets(st.integers(1, 59), max_size=6))
def test_partial_fit_equals_fit(cuts):
    X, model = noise(60, 70), ScatteringFeatures()
    for batch in np.split(X, sorted(cuts)):
        assert np.isfinite(model.partial_fit(batch).transform(X)).all()
    assert_allclose(model.transform(X), clone(model).fit_transform(X), atol=1e-9)


def test_weights_count_as_repeats_and_a_weightless_row_not_at_all():
    X, weights = noise(40, 70), np.arange(40) % 3
    expected = ScatteringFeatures().fit(np.repeat(X, weights, axis=0)).transform(X)
    outliers = np.where(weights[:, None] > 0, X, 1e200 * X)
    model = ScatteringFeatures().fit(outliers, sample_weight=weights)
    assert_allclose(model.partial_fit(outliers, sample_weight=0).transform(X), expected, atol=1e-9)


@pytest.mark.parametrize("factor", [1e-25, 1e-12, 1e12, 1e25])
def test_units_do_not_matter(factor):
    X = noise(20, 2, 100).astype(np.float32)
    assert_allclose(plain(X[:, 0] * factor) / factor, plain(X[:, 0]), atol=1e-6)
    model = ScatteringFeatures(channels="first")
    mixed = X * np.float32([[1], [factor]])
    assert_allclose(model.fit_transform(mixed), model.fit_transform(X), atol=1e-3)


def test_offset_does_not_drown_float32_envelopes():
    X = (noise(20, 12, 12) + 1e4).astype(np.float32)
    assert_allclose(plain(X)[:, 9:], plain(X.astype(float) - 1e4)[:, 9:], rtol=1e-4)


@pytest.mark.parametrize("scaling", ["auto", "log", "sqrt", None])
@pytest.mark.parametrize("shape", [(1,), (3,), (200,), (1, 5), (2, 2), (16, 16)])
def test_silence_constants_and_impulses_give_finite_features(scaling, shape):
    X = np.zeros((3, np.prod(shape)), np.float32)
    X[1], X[2, -1] = 7, 1
    for seen in X, X[:1], X[1:2]:
        model = ScatteringFeatures(scaling=scaling, shape=shape).partial_fit(seen)
        assert np.isfinite(model.transform(X)).all()


@pytest.mark.parametrize("shape", [(300,), (20, 12)])
def test_a_row_does_not_depend_on_its_batch(shape):
    X = noise(37, *shape).astype(np.float32)
    model = ScatteringFeatures().fit(X)
    assert_array_equal(np.vstack([model.transform(row[None]) for row in X]), model.transform(X))


def test_rotation_invariance_needs_images():
    with pytest.raises(ValueError, match="rotation_invariant needs images"):
        ScatteringFeatures(rotation_invariant=True).fit(noise(2, 784))
