"""Prototypes are drawn as the means of the samples that they win."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skgreedy import ODAClassifier, ODAClusterer, ODARegressor, TreeODAClassifier, WaveletPyramid
from skgreedy.plot import (
    BifurcationDisplay,
    DecisionMapDisplay,
    PrototypeCurveDisplay,
    PrototypeImageDisplay,
)

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("figures")]

X, Y = make_moons(300, noise=0.15, random_state=0)
DIGITS = load_digits(n_class=3)
KINDS = np.arange(90) % 3
SIGNALS = np.random.default_rng(0).normal(np.sin(np.outer(KINDS + 1, np.linspace(0, 6, 32))), 0.2)


def means_by_winner(winners, values):
    """Return the means of the groups that have two samples or more, and their sizes."""
    groups = [values[winners == k] for k in np.unique(winners) if np.sum(winners == k) > 1]
    return np.array([group.mean(axis=0) for group in groups]), [len(group) for group in groups]


def assert_same_rows(drawn, expected):
    drawn, expected = (np.reshape(rows, (len(rows), -1)) for rows in (drawn, expected))
    assert drawn.shape == expected.shape
    gaps = np.abs(drawn[:, None] - expected).max(axis=2)
    assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 1e-4


def test_images_are_means_with_the_most_samples_first():
    model = ODAClassifier(9, random_state=0).fit(DIGITS.data, DIGITS.target)
    means, sizes = means_by_winner(model.apply(DIGITS.data), DIGITS.data)
    display = PrototypeImageDisplay.from_estimator(model, (8, 8))
    assert_same_rows(display.images, means)
    counts = np.array([int(text.get_text()) for text in display.captions_])
    assert sorted(counts) == sorted(sizes)
    assert (np.diff(counts)[np.diff(display.codes) == 0] <= 0).all()
    fitted = PrototypeImageDisplay.from_estimator(model, (8, 8), positions="fitted")
    assert_same_rows(fitted.images, model.prototypes_)
    labels = [each.colorbar_.ax.get_ylabel() for each in (display, fitted)]
    assert labels == ["Mean value", "Fitted value"]


def test_images_of_clusters_carry_their_numbers():
    model = ODAClusterer(4, random_state=0).fit(DIGITS.data)
    display = PrototypeImageDisplay.from_estimator(model, (8, 8))
    assert [text.get_text() for text in display.captions_] == ["0", "1", "2", "3"]
    means, _ = means_by_winner(model.labels_, DIGITS.data)
    assert_allclose(display.images.reshape(4, -1), means, atol=1e-4)


@pytest.mark.parametrize("given", [None, X])
def test_an_upper_level_has_the_means_of_all_features(given):
    tree = TreeODAClassifier([3, 9], resolutions=[1, 2], random_state=0).fit(X, Y)
    leaves = tree.apply(X)
    counted = np.bincount(leaves)[leaves] > (given is None)
    means, _ = means_by_winner(tree.prototype_parents_[leaves][counted], X[counted])
    assert_same_rows(PrototypeCurveDisplay.from_estimator(tree, given, level=0).curves, means)
    if given is None:
        display = DecisionMapDisplay.from_estimator(tree, X, stage=0, grid_resolution=9)
        assert_same_rows(display.prototypes_.get_offsets(), means)


def test_the_map_and_the_last_stage_show_means_even_of_a_feature_called_weight():
    frame = pd.DataFrame(X, columns=["weight", "purity"])
    model = ODAClassifier(6, keep_stages=True, random_state=0).fit(frame, Y)
    means, _ = means_by_winner(model.apply(frame), X)
    for stage in (None, -1):
        display = DecisionMapDisplay.from_estimator(model, frame, stage=stage, grid_resolution=9)
        assert_same_rows(display.prototypes_.get_offsets(), means)
    first = DecisionMapDisplay.from_estimator(model, frame, stage=0, grid_resolution=9)
    assert_allclose(first.prototypes, next(model.staged_prototypes())[0])
    last = BifurcationDisplay.from_estimator(model, feature="purity").positions[-1]
    assert_same_rows(last[~np.isnan(last)], means[:, 1])


def test_a_prototype_lies_at_its_commonest_category_and_its_mean_date():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(100), "D")
    frame = pd.DataFrame({"day": days, "shop": np.repeat(["b", "a"], 50)})
    model = ODAClassifier(2, random_state=0).fit(frame, frame.shop)
    display = DecisionMapDisplay.from_estimator(model, frame, grid_resolution=9)
    expected = [[days[50:].mean().timestamp(), 0], [days[:50].mean().timestamp(), 1]]
    assert_allclose(display.prototypes_.get_offsets(), expected, rtol=1e-6)


def test_a_class_without_a_mean_is_left_out_with_a_warning():
    signals, kinds = np.vstack([SIGNALS, np.full(32, 2.0)]), np.r_[KINDS, 7]
    model = ODAClassifier(4, fine_tune=False, random_state=0).fit(signals, kinds)
    with pytest.warns(UserWarning, match="1 of the classes, such as 7"):
        assert len(PrototypeCurveDisplay.from_estimator(model).lines_) == 3
    assert len(PrototypeCurveDisplay.from_estimator(model, positions="fitted").lines_) == 4


def test_a_model_saved_without_means_is_drawn_as_fitted():
    path = Path(__file__).parents[1] / "saved" / "format_1" / "classifier.pickle.xz"
    (saved, *_), *_ = pickle.loads(lzma.decompress(path.read_bytes())).values()
    model = pickle.loads(saved)
    with pytest.warns(UserWarning, match="kept no means"):
        display = PrototypeImageDisplay.from_estimator(model, (1, model.n_features_in_))
    assert_same_rows(display.images, model.prototypes_)


def test_means_of_sparse_images_lie_at_their_pixels():
    pixels = np.zeros((60, 6400))
    pixels[:30, 100:110], pixels[30:, 6000:6010] = 1, 2
    model = ODAClusterer(2, random_state=0).fit(sparse.csr_array(pixels))
    display = PrototypeImageDisplay.from_estimator(model, (80, 80))
    assert_same_rows(np.nan_to_num(display.images), pixels[[0, -1]])


def test_signals_are_curves_in_the_panel_of_their_class():
    model = ODAClassifier(3, random_state=0).fit(SIGNALS, np.array(list("abc"))[KINDS])
    display = PrototypeCurveDisplay.from_estimator(model, sampling_rate=16)
    for kind, panel in enumerate(display.axes_):
        (line,) = panel.lines
        assert panel.texts[0].get_text() == f"Class {'abc'[kind]}"
        assert panel.get_legend().get_texts()[0].get_text() == "n = 30"
        assert_allclose(line.get_ydata(), SIGNALS[kind::3].mean(axis=0), atol=1e-5)
        assert_array_equal(line.get_xdata(), np.arange(32) / 16)
    assert [panel.get_xlabel() for panel in display.axes_] == ["", "", "Time (s)"]
    assert PrototypeCurveDisplay.from_estimator(model).axes_[-1].get_xlabel() == "Time step"


def test_a_regressors_curves_are_in_the_order_of_their_targets():
    model = ODARegressor(3, random_state=0).fit(SIGNALS, np.array([5.0, -1, 2])[KINDS])
    names = PrototypeCurveDisplay.from_estimator(model).panels
    targets = [float(name.removeprefix("Mean target ")) for name in names]
    assert targets == sorted(targets) and targets[0] >= -1 and targets[-1] <= 5


def test_a_pipeline_is_drawn_by_its_raw_signals_without_their_gaps():
    gappy = SIGNALS.copy()
    gappy[:9, 20:] = np.nan
    spectrum = FunctionTransformer(lambda rows: np.abs(np.fft.rfft(np.nan_to_num(rows))))
    pipeline = make_pipeline(spectrum, ODAClassifier(3, random_state=0)).fit(gappy, KINDS)
    display = PrototypeCurveDisplay.from_estimator(pipeline, gappy)
    assert_allclose(display.curves, [np.nanmean(gappy[kind::3], axis=0) for kind in range(3)])


@pytest.mark.parametrize("channels", ["first", "last"])
def test_a_curve_is_of_the_chosen_channel(channels):
    both = np.stack([SIGNALS, 5 - SIGNALS], axis=1 if channels == "first" else 2)
    pyramid, mean = WaveletPyramid(channels=channels), [5 - SIGNALS.mean(axis=0)]
    for features, options in [
        (both.reshape(90, -1), {"shape": both.shape[1:], "channels": channels}),
        (pyramid.fit_transform(both), {"pyramid": pyramid}),
    ]:
        model = ODAClusterer(1).fit(features)
        display = PrototypeCurveDisplay.from_estimator(model, channel=1, **options)
        assert_allclose(display.curves, mean, atol=1e-4)
