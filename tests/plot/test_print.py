"""The pictures are fit to print: distinct colours, plain ticks, labels and units."""

import re
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex, to_rgb
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs

from skgreedy import (
    ODAClassifier,
    ODAClusterer,
    ODARegressor,
    ScatteringFeatures,
    TreeODAClusterer,
    WaveletPyramid,
)
from skgreedy.plot import (
    AnnealingDisplay,
    BifurcationDisplay,
    ClusterEvidenceDisplay,
    ConvergenceDisplay,
    DecisionMapDisplay,
    PrototypeCurveDisplay,
    PrototypeImageDisplay,
    PyramidDisplay,
    ScatteringDisplay,
    TreeDisplay,
)

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("figures")]

X, _ = make_blobs(200, random_state=0)
NOISE = np.random.default_rng(0).normal(size=(4, 1024))
LETTERS = np.array(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
PLAIN = r"[-\N{MINUS SIGN}]?[\d,]+(\.\d+)?( [mb]illion| trillion)?|final"


def tick_labels(axis):
    """Return the labels that are drawn, major and minor."""
    axis.figure.canvas.draw()
    low, high = sorted(axis.get_view_interval())
    ticks = [*axis.get_major_ticks(), *axis.get_minor_ticks()]
    labels = [text for t in ticks if low <= t.get_loc() <= high for text in (t.label1, t.label2)]
    return [text for text in labels if text.get_visible() and text.get_text()]


def assert_apart(texts):
    boxes = [text.get_window_extent() for text in texts if text.get_visible()]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def assert_plain(*axes):
    for axis in axes:
        labels = tick_labels(axis)
        texts = [label.get_text() for label in labels]
        assert len(set(texts)) == len(texts) >= 2
        assert all(re.fullmatch(PLAIN, text) for text in texts), texts
        assert not axis.get_offset_text().get_text() and axis.get_label_text()
        assert_apart(labels)


def large_tree(**options):
    """Return a display of 26 nodes with 40 leaves each."""
    parents = np.r_[np.full(26, -1), np.repeat(np.arange(26), 40)]
    codes = np.r_[np.arange(26), parents[26:]]
    weights, levels = np.where(parents < 0, 2000, 50), (parents >= 0).astype(int)
    return TreeDisplay(parents, levels, weights, codes, names=LETTERS[codes], **options).plot()


@pytest.mark.parametrize(("unit", "origin"), [(1e5, 0), (1e-3, 0), (1, 1e6)])
def test_ticks_are_plain_in_any_units(unit, origin):
    points = origin + unit * X
    model = ODARegressor(3, keep_stages=True, random_state=0).fit(points, points[:, 0])
    plane = DecisionMapDisplay.from_estimator(model, points, grid_resolution=9)
    assert_plain(plane.ax_.xaxis, plane.ax_.yaxis, plane.colorbar_.ax.yaxis)
    clusters = ODAClusterer(3, keep_stages=True, random_state=0).fit(points)
    for display in (
        BifurcationDisplay.from_estimator(model),
        AnnealingDisplay.from_estimator(clusters),
        ConvergenceDisplay(origin + unit * np.arange(1.0, 3000) ** -0.5).plot(),
        ClusterEvidenceDisplay(np.arange(1, 9), unit * np.arange(8.0)).plot(),
    ):
        assert_plain(display.ax_.xaxis, display.ax_.yaxis)


@pytest.mark.parametrize("errors", [[3.2, 3.1, 3.05], np.logspace(1, -6, 50)])
def test_a_logarithmic_axis_has_ticks_that_say_where_they_are(errors):
    ax = ConvergenceDisplay(np.array(errors)).plot().ax_
    assert_plain(ax.xaxis, ax.yaxis)
    assert_allclose([float(text.get_text()) for text in tick_labels(ax.yaxis)], ax.get_yticks())
    assert (ax.get_xticks() % 1 == 0).all()


def test_every_line_has_its_own_colour():
    _, ax = plt.subplots()
    for order in range(1, 6):
        ConvergenceDisplay(np.arange(1.0, 9) ** -order, predicted_order=1).plot(ax)
    assert len({to_hex(line.get_color()) for line in ax.lines}) == 15
    curves = PrototypeCurveDisplay(NOISE, ["one panel"] * 4).plot()
    assert len({to_hex(line.get_color()) for line in curves.lines_}) == 4
    annealing = AnnealingDisplay.from_estimator(ODAClusterer(3, random_state=0).fit(X))
    assert annealing.error_line_.get_color() != annealing.size_line_.get_color()


def test_many_classes_have_distinct_colours_in_a_legend_that_fits():
    display = large_tree(classes=LETTERS)
    display.figure_.canvas.draw()
    legend = display.ax_.get_legend()
    assert [text.get_text() for text in legend.get_texts()] == list(LETTERS)
    colours = np.array([to_rgb(handle.get_color()) for handle in legend.legend_handles])
    assert min(np.linalg.norm(a - b) for a, b in combinations(colours, 2)) > 0.15
    for box in (legend.get_window_extent(), display.size_legend_.get_window_extent()):
        assert display.figure_.bbox.count_contains(box.corners()) == 4


def test_a_large_tree_is_labelled():
    display = large_tree(classes=LETTERS, path=np.array([25, 1065]))
    display.figure_.canvas.draw()
    shown = [text.get_text() for text in display.names_ if text.get_visible()]
    assert shown[:2] == ["Z, n = 2,000", "Z, n = 50"] and set(LETTERS[:20]) < set(shown)
    assert_apart(display.names_)
    assert display.size_legend_.get_texts()[-1].get_text() == "1,000 samples"
    area = np.interp(1000, [50, 2000], display.nodes_.get_sizes()[[-1, 0]])
    assert display.size_legend_.legend_handles[-1].get_markersize() ** 2 == pytest.approx(area)
    width, height = display.nodes_.get_paths()[-1].get_extents().size
    assert height > 5 * width


def test_labels_that_would_collide_are_hidden_until_there_is_room():
    display = large_tree(classes=LETTERS)
    counts = []
    for inches in (5, 14):
        display.figure_.set_figwidth(inches)
        display.figure_.canvas.draw()
        assert_apart(display.names_)
        counts.append(sum(text.get_visible() for text in display.names_))
    assert 0 < counts[0] < counts[1] == 26


def test_the_names_of_levels_stand_clear_of_the_curves():
    tree = TreeODAClusterer([2, 6, 12], random_state=0).fit(X)
    display = AnnealingDisplay.from_estimator(tree)
    display.figure_.canvas.draw()
    assert [text.get_text() for text in display.ax_.texts] == ["level 1", "level 2"]
    lowest = min(text.get_window_extent().y0 for text in display.ax_.texts if text.get_visible())
    for line in (display.error_line_, display.size_line_):
        assert line.get_window_extent().y1 < lowest


def test_many_classes_are_named_on_the_map():
    centres = 10 * np.array(np.divmod(np.arange(12), 4)).T
    points, codes = make_blobs(240, centers=centres, random_state=0)
    model = ODAClassifier(12, random_state=0).fit(points, LETTERS[codes])
    display = DecisionMapDisplay.from_estimator(model, points, grid_resolution=9)
    assert [text.get_text() for text in display.names_] == list(LETTERS[:12])
    assert_allclose([text.xy for text in display.names_], centres, atol=1.5)


def test_colour_bars_are_labelled_inside_the_figure():
    images = 1e6 * NOISE.reshape(4, 32, 32)
    displays = [large_tree(), PrototypeImageDisplay(images).plot()]
    for rows in (images, NOISE):
        displays.append(PyramidDisplay.from_estimator(WaveletPyramid().fit(rows), rows))
        displays.append(ScatteringDisplay.from_estimator(ScatteringFeatures().fit(rows), rows))
    for display in displays:
        assert_plain(display.colorbar_.ax.yaxis)
        box = display.colorbar_.ax.yaxis.label.get_window_extent()
        assert display.figure_.bbox.count_contains(box.corners()) == 4


@pytest.mark.parametrize("scaling", [None, "sqrt"])
def test_a_burst_is_drawn_at_its_seconds_and_hertz(scaling):
    times = np.arange(4096) / 2000
    burst = (np.sin(2 * np.pi * 200 * times) * np.exp(-(((times - 1.5) / 0.05) ** 2)))[None]
    model = ScatteringFeatures(7, n_per_octave=8, scaling=scaling).fit(burst)
    display = ScatteringDisplay.from_estimator(model, burst, sampling_rate=2000)
    ax, values = display.ax_, display.image_.get_array()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Time (s)", "Frequency (Hz)")
    assert_plain(ax.xaxis, ax.yaxis)
    row, column = np.unravel_index(values.argmax(), values.shape)
    left, right, *_ = display.image_.get_extent()
    assert left + (right - left) * (column + 0.5) / values.shape[1] == pytest.approx(1.5, abs=0.04)
    places = {text.get_text(): text.get_position()[1] for text in ax.get_yticklabels()}
    assert places["200"] == pytest.approx(row, abs=1)
    assert_allclose(display.signal_line_.get_data(), [times, burst[0]])


@pytest.mark.parametrize("drop_levels", [0, 1])
def test_a_tone_fills_the_level_that_is_labelled_with_its_band(drop_levels):
    tone = np.sin(2 * np.pi * 75 * np.arange(1024) / 800)[None]
    pyramid = WaveletPyramid("db8", n_levels=4, drop_levels=drop_levels).fit(tone)
    display = PyramidDisplay.from_estimator(pyramid, tone, sampling_rate=800)
    loudest = np.argmax([np.square(*bands.values()).sum() for bands in display.levels])
    assert display.ax_.get_yticklabels()[loudest].get_text() == "2: 50 to 100"
    assert display.ax_.get_xlim() == (0, 1.28) and "Hz" in display.ax_.get_ylabel()
    heights = display.lines_[loudest].get_ydata()
    # The axis points down.
    assert np.corrcoef(heights, display.levels[loudest]["d"])[0, 1] == pytest.approx(-1)


@pytest.mark.parametrize("channels", ["first", "last"])
@pytest.mark.parametrize(
    ("kind", "make"), [(PyramidDisplay, WaveletPyramid), (ScatteringDisplay, ScatteringFeatures)]
)
def test_the_signal_on_top_is_the_chosen_channel_of_a_flat_sample(kind, make, channels):
    signals = NOISE.reshape(8, 2, 256)
    rows = (signals if channels == "first" else signals.swapaxes(1, 2)).reshape(8, -1)
    model = make(shape=(256,), channels=channels).fit(rows)
    display = kind.from_estimator(model, rows, row=3, channel=1)
    assert_allclose(display.signal_line_.get_ydata(), signals[3, 1])
    assert display.ax_.get_xlabel() == "Time step"
