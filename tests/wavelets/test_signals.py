"""SignalFeatures: its loops against plain NumPy, what it tells apart, and how it learns."""

import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.pipeline import make_pipeline

from skgreedy import ODAClassifier, SignalFeatures, TreeODAClassifier
from skgreedy.wavelets.signals import _kernels, _model

NAME = re.compile(r"level(\d)_t([\d.]+)-([\d.]+)_((?:ch\d+_)*)(mean|detail)(\d+)_step(\d+)_w(\d+)")


def walks(lengths, n_channels=None, seed=0):
    rng, shape = np.random.default_rng(seed), (n_channels,) if n_channels else ()
    return [rng.normal(size=(*shape, length)).cumsum(axis=-1) for length in lengths]


def held_out_score(X, y, channels=None, learner=None):
    model = make_pipeline(SignalFeatures(channels=channels), learner or RidgeClassifierCV())
    half = len(y) // 2
    return model.fit(X[:half], y[:half]).score(X[half:], y[half:])


def standardised(model, recording):
    units = model._model_.units
    return (recording - units.origins[:, None]) / units.units[:, None]


def plain_occupancies(model, recording):
    """Return each share of time. Only the taps and weights are not read from the column names."""
    signal, occupancy = standardised(model, recording), model._model_.occupancy
    length, found = signal.shape[1], {}
    margin = 3 * model.typical_length_ + 16
    sums = np.pad(signal, [(0, 0), (margin + 1, margin)]).cumsum(axis=1)
    names = [name for name in model.get_feature_names_out() if "order" not in name]
    for bank, filters in enumerate(occupancy.filters.astype(float)):
        _, start, stop, read, band, width, _, _ = NAME.match(names[32 * bank]).groups()
        start, stop, width = (
            *(int(float(end) * length / 100) for end in (start, stop)),
            int(width),
        )
        channels, offsets = occupancy.layout.channels[bank], occupancy.layout.offsets[bank]
        assert set(map(int, re.findall(r"\d+", read))) == set(channels)
        at = margin + np.arange(start, max(stop, start + 1))[:, None] + offsets
        first, second = (
            (sums[channels, t + width] - sums[channels, t]) / width for t in (at, at + width)
        )
        own = (first if band == "mean" else second - first) @ filters[:8] + filters[8]
        responses = np.hstack([own, np.minimum(own, np.roll(own, -1, axis=1))])
        shares = np.clip(responses * filters[9:11].ravel() + filters[11:].ravel(), 0, 1).mean(
            axis=0
        )
        found |= zip(names[32 * bank : 32 * bank + 32], shares, strict=True)
    return found


def unscaled(model, recording):
    values = model.transform([recording])[0] / model._gains_ + model._moments_.mean
    return dict(zip(model.get_feature_names_out(), values, strict=True))


def assert_occupancies_match(model, recording):
    expected, found = plain_occupancies(model, recording), unscaled(model, recording)
    # The inverse of sqrt(p) - sqrt(1 - p).
    roots = np.array([found[name] for name in expected])
    errors = np.abs(0.5 + roots * np.sqrt(2 - roots**2) / 2 - list(expected.values()))
    # A steep ramp magnifies float32's rounding, where a response falls right on it.
    assert np.quantile(errors, 0.99) < 2e-5
    assert errors.max() < 2e-3


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(typical=st.integers(2, 300), length=st.integers(1, 400), n_channels=st.integers(1, 10))
def test_occupancy_equals_plain_numpy(typical, length, n_channels):
    model = SignalFeatures(channels="first").fit(walks([typical] * 70, n_channels))
    assert_occupancies_match(model, *walks([length], n_channels, seed=1))


def test_occupancy_of_a_long_recording_equals_plain_numpy():
    X = np.random.default_rng(0).normal(size=(70, 1, 5))
    recording = np.random.default_rng(1).normal(size=(1, 2 * _kernels._MAX_RUN + 77))
    assert_occupancies_match(SignalFeatures(channels="first").fit(X), recording)


@pytest.mark.parametrize(("length", "tolerance"), [(256, 1e-2), (700, 5e-3), (3000, 1e-3)])
def test_scattering_columns_are_kymatios_coefficients_averaged(length, tolerance):
    """Kymatio gets a long reflection. A recording that fits in one segment gets a short one."""
    rng = np.random.default_rng(0)
    model = SignalFeatures(channels="first").fit(rng.normal(size=(9, 2, 256)))
    recording = rng.normal(size=(2, length)) * np.hanning(length) ** 8 * [[1], [5]]
    found, signal = unscaled(model, recording), standardised(model, recording)[1]
    # Its frames lie at multiples of 32 samples, and ours are centred on the recording.
    count = -(-length // 32)
    before = 1024 - (length - 1 - (count - 1) * 32) // 2
    peer = ScatteringNumPy1D(5, 8192, 4)
    frames = peer(np.pad(signal, (before, 8192 - length - before), "reflect"))[:, 32 : 32 + count]
    samples = frames[:, (np.arange(length) + before - 1024 + 15) // 32]
    orders, frequencies = peer.meta()["order"], peer.meta()["xi"]
    loudness = samples[orders == 1].mean()
    for stretch, part in ("level0_t0-100", samples), ("level1_t50-100", samples[:, length // 2 :]):
        ours = [
            found[f"{stretch}_ch1_order{order}" + "".join(f"_f{f:.5g}" for f in path[:order])]
            for order, path in zip(orders[1:], frequencies[1:], strict=True)
        ]
        assert_allclose(ours, (part[1:].mean(axis=1) / loudness**0.75) ** 0.25, rtol=tolerance)


def test_thresholds_span_the_responses_and_filters_are_whitened():
    """Walks have almost all their variance in one direction, which plain filters would share."""
    X = walks([400] * 64, 1)
    model = SignalFeatures(channels="first").fit(X)
    shares = np.mean([list(plain_occupancies(model, x).values()) for x in X[:8]], axis=0)
    arcsine = np.sin(np.pi / 2 * np.array([0.2, 0.5, 0.8])) ** 2
    assert_allclose(np.quantile(shares, [0.2, 0.5, 0.8]), arcsine, atol=0.05)
    windows = np.lib.stride_tricks.sliding_window_view(standardised(model, np.vstack(X)), 8, axis=1)
    responses = windows.reshape(-1, 8) @ model._model_.occupancy.filters[0, :8]
    assert np.abs(np.corrcoef(responses.T) - np.eye(16)).mean() < 0.4


def test_sensors_in_phase_and_out_of_phase_are_told_apart():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    X = rng.normal(size=(120, 6, 128))
    wave = np.sin(rng.uniform(0.3, 0.6, (120, 1)) * np.arange(128) + rng.uniform(0, 7, (120, 1)))
    X[:, 1] += wave
    X[:, 4] += wave * (1 - 2 * y[:, None])
    assert held_out_score(X, y, "first") == 1
    assert held_out_score(X[:, 4], y) < 0.7


@pytest.mark.parametrize("learner", [RidgeClassifierCV(), ODAClassifier(random_state=0)], ids=str)
def test_the_sign_and_the_place_of_a_bump_are_learned_at_any_length(learner):
    rng, y = np.random.default_rng(0), np.arange(120) % 4
    X = []
    for label, length in zip(y, rng.integers(80, 200, 120), strict=True):
        bump = np.exp(-(((np.linspace(0, 1, length) - 0.35 - 0.3 * (label // 2)) / 0.04) ** 2))
        X.append((-1) ** label * bump + 0.2 * rng.normal(size=length))
    assert held_out_score(X, y, learner=learner) > 0.95


def test_pitch_is_read_in_cycles_a_sample_whatever_the_length():
    rng = np.random.default_rng(0)
    pitches, lengths = rng.uniform(0.3, 0.9, 160), rng.integers(100, 600, 160)
    X = [
        np.sin(f * np.arange(n)) + 0.5 * rng.normal(size=n)
        for f, n in zip(pitches, lengths, strict=True)
    ]
    assert held_out_score(X, pitches, learner=RidgeCV()) > 0.97


def test_names_and_resolutions_go_from_the_whole_to_eighths():
    model = SignalFeatures(channels="first").fit(walks([100] * 4, 3))
    names = model.get_feature_names_out()
    assert len(set(names)) == len(names) == model.resolutions_[-1]
    for level, own in enumerate(np.split(names, model.resolutions_[:-1])):
        found = [re.match(r"level(\d)_t([\d.]+)-([\d.]+)_ch", name).groups() for name in own]
        assert {(int(k), float(b) - float(a)) for k, a, b in found} == {(level, 100 / 2**level)}
        assert 0 < sum("order" in name for name in own) < len(own) / 2


def test_a_tree_takes_the_resolutions():
    X, y = np.array(walks([12] * 80)), np.arange(80) % 2
    features = SignalFeatures()
    table = features.fit_transform(X + 20 * y[:, None])
    tree = TreeODAClassifier(resolutions=features.resolutions_, random_state=0)
    assert tree.fit(table[:40], y[:40]).score(table[40:], y[40:]) > 0.9


def test_every_one_of_many_channels_is_read_and_the_width_stays_in_bounds():
    model = SignalFeatures(channels="first").fit(walks([40] * 3, 300))
    filtered = " ".join(name for name in model.get_feature_names_out() if "order" not in name)
    assert len(set(re.findall(r"ch\d+", filtered))) == 300
    assert model.resolutions_[-1] < 41_000


def test_columns_are_centred_and_scattering_has_its_share():
    table = SignalFeatures().set_output(transform="pandas").fit_transform(walks([90] * 30))
    assert_allclose(table.mean(), 0, atol=1e-6)
    assert table.var(ddof=0).sum() == pytest.approx(32, rel=1e-4)
    assert table.filter(like="order").var(ddof=0).sum() == pytest.approx(0.05 * 32, rel=1e-4)


def assert_close(found, expected):
    assert np.linalg.norm(found - expected) < 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("quantised", [False, True])
@pytest.mark.parametrize(("unit", "origin"), [(1e-12, 0), (1e12, 0), (3, 1e6), ([[1], [1e9]], 0)])
def test_units_and_origins_do_not_matter(unit, origin, quantised):
    X = np.array(walks([60] * 20, 2))
    X = np.round(X / 4) if quantised else X
    expected = SignalFeatures(channels="first").fit_transform(X)
    assert_close(SignalFeatures(channels="first").fit_transform(X * unit + origin), expected)


@pytest.mark.parametrize("factor", [1e3, 1e9, 1e30])
def test_one_wild_recording_leaves_the_occupancies_of_the_rest_alive(factor):
    X = np.array(walks([100] * 30))
    fits = [SignalFeatures().fit([*X, last]) for last in (X[0], X[0] * factor)]
    own = np.array(["_w" in name for name in fits[0].get_feature_names_out()])
    # Before their scaling, in which any unusual recording has a say.
    clean, spoilt = (fit._model_.features(list(X[:, None]))[:, own].var(axis=0) for fit in fits)
    assert np.quantile(spoilt, 0.25) > 0.5 * np.quantile(clean, 0.25) > 0


def test_silence_constants_impulses_and_extremes_give_finite_features():
    odd = np.array([np.zeros(50), np.full(50, 7), np.eye(50)[20], 1.7e308 * np.sin(np.arange(50))])
    for X in odd, odd[:3], odd[[0, 0]], odd[[1, 1]], walks([50] * 9):
        model = SignalFeatures().fit(X)
        assert np.isfinite(model.transform([*odd, [1.0]])).all()


def test_fit_has_no_randomness_and_ignores_the_order_of_the_rows():
    X = walks(np.arange(100) % 30 + 20)
    expected = SignalFeatures().fit_transform(X)
    assert_array_equal(SignalFeatures().fit(X).transform(X), expected)
    assert_allclose(SignalFeatures().fit(X[::-1]).transform(X), expected, atol=1e-6)


def test_a_recording_does_not_depend_on_its_batch():
    X = walks([*range(1, 200, 3), 2500], 2)
    model = SignalFeatures(channels="first").fit(X)
    assert_array_equal(np.vstack([model.transform([x]) for x in X]), model.transform(X))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_weights_count_as_repeats_and_a_weightless_row_not_at_all(method):
    X, weights = walks(range(30, 50)), np.arange(20) % 4
    X[0] = np.full(5000, 1e30)
    repeated = [x for x, weight in zip(X, weights, strict=True) for _ in range(weight)]
    weighted = getattr(SignalFeatures(), method)(X, sample_weight=weights)
    assert_allclose(
        weighted.transform(X[1:]), SignalFeatures().fit(repeated).transform(X[1:]), atol=1e-6
    )


def test_a_stream_equals_fit_until_it_is_warm_and_then_learns_only_the_scaling():
    X, stream = walks(np.arange(600) % 20 + 10), SignalFeatures()
    for start, stop in (0, 1), (1, 40), (40, 260):
        batch = [x.copy() for x in X[start:stop]]
        stream = pickle.loads(pickle.dumps(stream.partial_fit(batch)))
        batch[0][:] = 0
        assert_array_equal(
            stream.transform(X[:9]), SignalFeatures().partial_fit(X[:stop]).transform(X[:9])
        )
    assert_array_equal(stream.transform(X), SignalFeatures().fit(X[:260]).transform(X))
    before, size = unscaled(stream, X[0]), len(pickle.dumps(stream))
    X[260:] = [3 * x for x in X[260:]]
    stream.partial_fit(X[260:261]).partial_fit(X[261:])
    assert_allclose(list(unscaled(stream, X[0]).values()), list(before.values()), atol=1e-5)
    assert_allclose(stream.transform(X).mean(axis=0), 0, atol=1e-5)
    assert len(pickle.dumps(stream)) == pytest.approx(size, abs=100)


def test_a_stream_of_single_rows_is_fitted_afresh_only_as_it_doubles(monkeypatch):
    X, stream, sizes, learn = walks([6] * 40), SignalFeatures(), [], _model.SignalModel.learn
    monkeypatch.setattr(
        _model.SignalModel, "learn", lambda *a: sizes.append(len(a[0])) or learn(*a)
    )
    for recording in X:
        stream.partial_fit([recording])
    assert sizes == [1, 2, 4, 8, 16, 32]
    assert_allclose(stream.transform(X).mean(axis=0), 0, atol=1e-5)


def test_fit_keeps_no_recording():
    X = walks([3000] * 30)
    assert len(pickle.dumps(SignalFeatures().fit(X))) == len(
        pickle.dumps(SignalFeatures().fit(X[:2]))
    )


def test_filters_learn_from_fewer_recordings_when_those_are_long(monkeypatch):
    monkeypatch.setattr(_model, "_MAX_DRAWN_VALUES", 1000)
    for length, count in (300, 3), (5000, 1):
        drawn = _model._draw(walks([length] * 100, 1), np.ones(100))
        assert (len(drawn), len(set(drawn))) == (64, count)
