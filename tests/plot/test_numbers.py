"""The displays draw the model's own numbers."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from skgreedy import (
    HalfSpaceDictionary,
    ODAClassifier,
    ODAClusterer,
    ODARegressor,
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
    RidgeDictionary,
    ScatteringFeatures,
    TreeODAClassifier,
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

X, CODES = make_moons(300, noise=0.15, random_state=0)
Y = np.array(["lower", "upper"])[CODES]
Z = np.sin(3 * X[:, 0]) * X[:, 1]
DIGITS = load_digits(n_class=3)
IMAGES = np.random.default_rng(0).random((3, 16, 24))
CASES = [
    (ConvergenceDisplay, OrthogonalGreedyRegressor(5, refine=False, alpha=0), (X, Z), ()),
    (AnnealingDisplay, TreeODAClusterer([2, 6]), (X,), ()),
    (BifurcationDisplay, ODARegressor(3, keep_stages=True), (X, Z), ()),
    (ClusterEvidenceDisplay, TreeODAClusterer(), (X,), ()),
    (DecisionMapDisplay, ODARegressor(3), (X, Z), (X, Z)),
    (PrototypeImageDisplay, ODAClusterer(3), (DIGITS.data,), ((8, 8),)),
    (PrototypeCurveDisplay, ODAClusterer(3), (DIGITS.data,), ()),
    (TreeDisplay, TreeODAClusterer([2, 6]), (X,), (X,)),
    (PyramidDisplay, WaveletPyramid(), (IMAGES,), (IMAGES,)),
    (ScatteringDisplay, ScatteringFeatures(), (IMAGES,), (IMAGES,)),
]


@pytest.fixture(scope="module")
def flat():
    return ODAClassifier(8, keep_stages=True, random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def tree():
    return TreeODAClassifier([3, 8, 14], resolutions=[1, 2, 2], random_state=0).fit(X, Y)


def has_data(ax):
    return any(axes.has_data() for axes in (ax, *ax.child_axes))


def colours_in_legend(display):
    legend = display.ax_.get_legend()
    pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): handle.get_color() for text, handle in pairs}


def test_only_the_plots_need_matplotlib():
    code = "import sys; sys.modules['matplotlib'] = None; import skgreedy; import skgreedy.plot"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "skgreedy.plot needs matplotlib" in run.stderr.splitlines()[-1]


@pytest.mark.parametrize(("kind", "model", "data", "arguments"), CASES)
def test_display_contract(kind, model, data, arguments):
    with pytest.raises(NotFittedError):
        kind.from_estimator(model, *arguments)
    with pytest.raises(TypeError, match=f"{type(model).__name__}.*given a KMeans"):
        kind.from_estimator(KMeans(), *arguments)
    with pytest.raises(TypeError, match="one step"):
        kind.from_estimator(make_pipeline(model), *arguments)
    assert not plt.get_fignums()

    figure, ax = plt.subplots(figsize=(3, 2))
    display = kind.from_estimator(clone(model).fit(*data), *arguments, ax=ax)
    assert (display.ax_, display.figure_) == (ax, figure)
    assert has_data(ax) and len(plt.get_fignums()) == 1
    figure.canvas.draw()
    assert display.plot() is display
    assert display.figure_ is not figure and has_data(display.ax_)


def test_convergence_recovers_a_power_law():
    errors = 3 * np.arange(1.0, 51) ** -0.8
    errors[:5] = 9
    display = ConvergenceDisplay(errors, predicted_order=1.5).plot()
    assert display.order_ == pytest.approx(0.8)
    assert_allclose(display.fitted_line_.get_xydata(), [[6, errors[5]], [50, errors[49]]])
    run, rise = np.diff(np.log(display.predicted_line_.get_xydata()), axis=0)[0]
    assert rise / run == pytest.approx(-1.5)
    assert ConvergenceDisplay(errors, skip=0).plot().order_ > 1


@pytest.mark.parametrize("errors", [[0.0], [1.0], [1.0, 0.0]])
def test_convergence_fits_no_order_to_one_point(errors):
    display = ConvergenceDisplay(np.array(errors), predicted_order=1).plot()
    display.figure_.canvas.draw()
    assert np.isnan(display.order_) and display.fitted_line_ is None


def test_convergence_draws_the_errors_of_the_stages():
    model = OrthogonalGreedyRegressor(12, refine=False, alpha=0, random_state=0)
    model.fit(X[:200], Z[:200])
    sizes, training = ConvergenceDisplay.from_estimator(model).line_.get_data()
    assert_array_equal(sizes, np.arange(1, 13))
    measured = ConvergenceDisplay.from_estimator(model, X[:200], Z[:200, None])
    assert_allclose(measured.line_.get_ydata(), training, rtol=1e-5)
    held_out = ConvergenceDisplay.from_estimator(model, X[200:], Z[200:]).line_.get_ydata()
    assert held_out[-1] == pytest.approx(np.sqrt(np.mean((model.predict(X) - Z)[200:] ** 2)))
    with pytest.raises(ValueError, match="both X and y"):
        ConvergenceDisplay.from_estimator(model, X)
    with pytest.raises(ValueError, match="y has 2 outputs"):
        ConvergenceDisplay.from_estimator(model, X, X)
    with pytest.raises(ValueError, match="no atoms"):
        ConvergenceDisplay.from_estimator(model.fit(X, np.zeros(len(X))))


@pytest.mark.parametrize(
    ("model", "order"),
    [
        *(
            (OrthogonalGreedyRegressor(3, dictionary=atoms, refine=False, alpha=0), order)
            for atoms, order in [
                ("heaviside", 0.75),
                (HalfSpaceDictionary(exact=False), 0.75),
                ("relu", 1.25),
                (RidgeDictionary(3), 2.25),
                ("auto", 1.25),
                ("stump", None),
                ("sigmoid", None),
            ]
        ),
        # Half-spaces cannot move, so refinement leaves the paper's algorithm as it is.
        (OrthogonalGreedyRegressor(3, dictionary="heaviside", alpha=0), 0.75),
        (OrthogonalGreedyRegressor(3, dictionary="relu", alpha=0), None),
        (OrthogonalGreedyRegressor(3, refine=False, alpha=1e-4), None),
        (OrthogonalGreedyRegressor(3, refine=False, alpha=0, loss="huber"), None),
        (OrthogonalGreedyRegressor(300, random_state=0), None),
        (RelaxedGreedyRegressor(3), None),
        (PureGreedyRegressor(3), None),
    ],
)
def test_predicted_order(model, order):
    display = ConvergenceDisplay.from_estimator(model.fit(X, Z))
    assert display.predicted_order == order
    assert (display.predicted_line_ is None) == (order is None)


def test_no_order_is_predicted_for_other_samples_or_a_stream():
    model = OrthogonalGreedyRegressor(6, refine=False, alpha=0, random_state=0).fit(
        X[:200], Z[:200]
    )
    assert ConvergenceDisplay.from_estimator(model, X[:200], Z[:200]).predicted_order == 1.25
    assert ConvergenceDisplay.from_estimator(model, X[200:], Z[200:]).predicted_line_ is None
    stream = clone(model).partial_fit(X, Z)
    assert ConvergenceDisplay.from_estimator(stream).predicted_line_ is None
    assert ConvergenceDisplay.from_estimator(stream, predicted_order=1).predicted_line_ is not None


def test_a_loss_without_training_errors_asks_for_samples():
    model = OrthogonalGreedyRegressor(3, loss="poisson", random_state=0).fit(X, np.exp(Z))
    with pytest.raises(ValueError, match="Pass X and y"):
        ConvergenceDisplay.from_estimator(model)
    assert ConvergenceDisplay.from_estimator(model, X, np.exp(Z)).predicted_line_ is None


def test_annealing_curve_shows_the_whole_history_from_hot_to_cold(flat):
    display, history = AnnealingDisplay.from_estimator(flat), flat.history_
    assert_array_equal(display.error_line_.get_data(), [history["temperature"], history["error"]])
    assert_array_equal(display.size_line_.get_ydata(), history["n_prototypes"])
    to_axes = display.ax_.transData + display.ax_.transAxes.inverted()
    places = to_axes.transform(display.error_line_.get_xydata())
    assert ((places >= 0) & (places <= 1)).all()
    assert (np.diff(places[:, 0]) > 0).all()


def test_the_evidence_is_drawn_with_its_peak_in_view():
    model = ODAClusterer(random_state=0).fit(
        make_blobs(300, centers=9 * np.eye(4), random_state=0)[0]
    )
    display = ClusterEvidenceDisplay.from_estimator(model)
    assert_array_equal(display.line_.get_data(), list(model.cluster_evidence_.values()))
    ((size, peak),) = display.best_.get_xydata()
    assert size == 4 and display.ax_.get_ylim()[0] < 0 < peak < display.ax_.get_ylim()[1]
    with pytest.raises(ValueError, match="n_clusters='auto'"):
        ClusterEvidenceDisplay.from_estimator(ODAClusterer(2).fit(X))


def test_a_stream_is_drawn_against_its_rows():
    model = ODAClusterer(4, keep_stages=True, random_state=0).partial_fit(X)
    curve = AnnealingDisplay.from_estimator(model).error_line_
    assert_array_equal(curve.get_data(), [2 ** np.arange(9), model.history_["distortion"]])
    assert_array_equal(BifurcationDisplay.from_estimator(model).times, 2 ** np.arange(9))


def test_bifurcation_joins_prototypes_of_one_class_in_successive_stages(flat):
    display = BifurcationDisplay.from_estimator(flat, feature="x1", positions="fitted")
    stages = zip(flat.history_["temperature"], flat.staged_prototypes(), strict=True)
    truth = {
        (temperature, point[1]): (stage, label)
        for stage, (temperature, (points, labels)) in enumerate(stages)
        for point, label in zip(points, labels, strict=True)
    }
    assert set(map(tuple, display.points_.get_offsets().tolist())) == set(truth)
    ends = [tuple(map(tuple, segment)) for segment in display.lines_.get_segments()]
    assert {end for pair in ends for end in pair} == set(truth)
    for start, stop in ends:
        assert truth[stop] == (truth[start][0] + 1, truth[start][1])


def test_two_blobs_part_at_twice_their_variance_along_the_wide_column():
    blobs = np.random.default_rng(0).normal(0, 0.1, (400, 2)) + np.tile([[0, -3], [0, 3]], (200, 1))
    model = ODAClusterer(2, keep_stages=True, random_state=0).fit(blobs)
    display = BifurcationDisplay.from_estimator(model)
    temperature, position = display.points_.get_offsets().T
    assert display.ax_.get_ylabel() == "x1"
    assert_allclose(position[temperature > 18.1], [0], atol=0.05)
    assert_allclose(np.sort(position[temperature == 0]), [-3, 3], atol=0.05)


@pytest.mark.parametrize("stage", [None, 0, -2])
@pytest.mark.parametrize("name", ["flat", "tree"])
def test_each_pixel_of_a_map_has_the_colour_of_its_prediction(name, stage, request):
    model = request.getfixturevalue(name)
    display = DecisionMapDisplay.from_estimator(
        model, X, Y, stage=stage, positions="fitted", grid_resolution=25
    )
    left, right, bottom, top = display.surface_.get_extent()
    centres = (np.arange(25) + 0.5) / 25
    grid = [
        [left + (right - left) * x, bottom + (top - bottom) * y] for y in centres for x in centres
    ]
    predicted = model.predict(grid) if stage is None else list(model.staged_predict(grid))[stage]
    colour_of, surface = colours_in_legend(display), display.surface_
    assert surface.origin == "lower"
    drawn = surface.to_rgba(surface.get_array()).reshape(-1, 4)
    assert_allclose(drawn, [colour_of[label] for label in predicted])
    assert_allclose(display.rows_.to_rgba(display.rows_.get_array()), [colour_of[y] for y in Y])

    points, labels = list(model.staged_prototypes())[-1 if stage is None else stage]
    if np.isnan(points).any():
        assert_allclose([line.get_xdata()[0] for line in display.lines_], points[:, 0])
    else:
        assert_allclose(display.prototypes_.get_offsets(), points)
        assert_allclose(display.prototypes_.get_facecolor(), [colour_of[y] for y in labels])


def test_a_map_stays_inside_the_domain_of_the_divergence():
    positive = np.exp(2 * X)
    model = ODAClusterer(25, divergence="itakura_saito", random_state=0).fit(positive)
    display = DecisionMapDisplay.from_estimator(model, positive, grid_resolution=20)
    assert display.limits.min() > 0
    assert_array_equal(display.rows_.get_array(), model.labels_)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_users_text_stays_text(frame):
    names, classes = [r"$\nonsense{$", "from $5 to $6"], ["$a^$", "_hidden"]
    table, y = frame(dict(zip(names, X.T, strict=True))), np.array(classes)[CODES]
    model = ODAClassifier(4, keep_stages=True, random_state=0).fit(table, y)
    tree = TreeODAClassifier([2, 6], random_state=0).fit(table, y)
    for display, expected in [
        (DecisionMapDisplay.from_estimator(model, table, y, grid_resolution=9), names + classes),
        (BifurcationDisplay.from_estimator(model, feature=names[0]), [names[0], *classes]),
        (PrototypeImageDisplay.from_estimator(model, (1, 2)), classes),
        (PrototypeCurveDisplay.from_estimator(model), [f"Class {name}" for name in classes]),
        (TreeDisplay.from_estimator(tree, table, row=5), classes),
        *((ConvergenceDisplay(np.ones(3), name=name).plot(), [name]) for name in classes),
    ]:
        display.figure_.canvas.draw()
        texts = [text for text in display.figure_.findobj(Text) if text.get_text() in expected]
        assert {t.get_text() for t in texts if not t.get_parse_math()} == set(expected)
    with pytest.raises(ValueError, match="feature names"):
        DecisionMapDisplay.from_estimator(model, table[names[::-1]])


def test_prototype_images_lie_in_the_row_of_their_class():
    model = ODAClassifier(12, fine_tune=False, random_state=0).fit(DIGITS.data, DIGITS.target + 7)
    display = PrototypeImageDisplay.from_estimator(model, (8, 8), positions="fitted")
    picture = display.image_.get_array()
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == ["7", "8", "9"]
    for label, centre in zip(model.classes_, display.ax_.get_yticks(), strict=True):
        # Each pixel is enlarged threefold.
        strip = picture[int(centre) - 11 : int(centre) + 13 : 3].compressed().reshape(8, -1)[:, ::3]
        own = model.prototypes_[model.prototype_labels_ == label]
        assert_allclose(strip, np.hstack(own.reshape(-1, 8, 8)))
    few = PrototypeImageDisplay.from_estimator(model, (8, 8), max_images=3)
    assert_array_equal(few.codes, [0, 1, 2])


def test_a_coarse_level_comes_back_as_the_block_means_of_its_class():
    pyramid = WaveletPyramid(n_levels=1).fit(DIGITS.images)
    tree = TreeODAClassifier([3, 9], resolutions=[16, 64], fine_tune=False, random_state=0)
    tree.fit(pyramid.transform(DIGITS.images), DIGITS.target)
    display = PrototypeImageDisplay.from_estimator(
        tree, (8, 8), positions="fitted", level=0, pyramid=pyramid
    )
    assert len(display.images) == 3
    for digit, image in enumerate(display.images):
        means = DIGITS.images[DIGITS.target == digit].reshape(-1, 4, 2, 4, 2).mean(axis=(0, 2, 4))
        assert_allclose(image, np.kron(means, np.ones((2, 2))), atol=1e-3)


@pytest.mark.parametrize("channels", ["first", "last"])
def test_colour_prototypes_keep_their_channels(channels):
    image = np.random.default_rng(0).random((8, 8, 3))
    rows = np.stack([image if channels == "last" else np.moveaxis(image, -1, 0)] * 2)
    pyramid = WaveletPyramid(channels=channels)
    model = ODAClusterer(1).fit(pyramid.fit_transform(rows))
    display = PrototypeImageDisplay.from_estimator(model, (8, 8, 3), pyramid=pyramid)
    low, high = np.quantile(image, [0.01, 0.99])
    stretched = np.clip((image - low) / (high - low), 0, 1)
    assert_allclose(display.image_.get_array()[:24:3, ::3], stretched, atol=1e-5)


def test_tree_edges_never_cross_and_the_path_ends_at_the_winner(tree):
    display = TreeDisplay.from_estimator(tree, X, row=17)
    places, parents = np.asarray(display.nodes_.get_offsets()), tree.prototype_parents_
    assert_array_equal(places[:, 1], tree.prototype_levels_)
    edges = np.array(display.edges_.get_segments())
    assert_array_equal(edges[:, 1], places)
    assert_array_equal(edges[parents >= 0, 0], places[parents[parents >= 0]])
    for level in range(tree.n_levels_):
        tops, bottoms = edges[places[:, 1] == level, :, 0].T
        assert len(set(bottoms)) == len(bottoms)
        assert (np.diff(tops[np.argsort(bottoms)]) >= 0).all()
    leaf = tree.apply(X)[17]
    path = [parents[parents[leaf]], parents[leaf], leaf]
    assert_array_equal(display.path_line_.get_xydata()[1:], places[path])
    colour_of = colours_in_legend(display)
    assert_allclose(display.nodes_.get_facecolor(), [colour_of[y] for y in tree.prototype_labels_])
    assert np.corrcoef(display.nodes_.get_sizes(), tree.cell_weights_)[0, 1] == pytest.approx(1)
    by_error = TreeDisplay.from_estimator(tree, color="error")
    assert_array_equal(by_error.nodes_.get_array(), tree.cell_errors_)


def test_bad_arguments_name_their_cause(flat, tree):
    plain, wide = ODAClusterer(2).fit(X), ODAClusterer(2).fit(DIGITS.data)
    pyramid, volumes = WaveletPyramid().fit(IMAGES), np.ones((1, 4, 4, 4))
    solid = WaveletPyramid(shape=(4, 4, 4)).fit(volumes)
    shallow = ScatteringFeatures(max_order=1).fit(IMAGES)
    for kind, arguments, options, message in [
        (AnnealingDisplay, (flat,), {"against": "time"}, "against must be"),
        (BifurcationDisplay, (plain,), {}, "keep_stages=True"),
        (BifurcationDisplay, (flat,), {"feature": "age"}, "not a column"),
        (BifurcationDisplay, (flat,), {"feature": 2}, "feature must be"),
        (DecisionMapDisplay, (wide, DIGITS.data), {}, "2 columns"),
        (DecisionMapDisplay, (plain, X), {"stage": 0}, "keep_stages=True"),
        (DecisionMapDisplay, (tree, X), {"stage": 3}, "stage must be"),
        (DecisionMapDisplay, (flat, X, CODES), {}, "not in classes_"),
        (DecisionMapDisplay, (flat, X, Y[:9]), {}, "inconsistent"),
        (DecisionMapDisplay, (ODARegressor(2).fit(X, X), X), {}, "one output"),
        (PrototypeImageDisplay, (wide, (7, 8)), {}, "56 values"),
        (PrototypeImageDisplay, (wide, 64), {}, "shape must be"),
        (PrototypeImageDisplay, (wide, (8, 8)), {"level": 1}, "level must be"),
        (PrototypeImageDisplay, (wide, (16, 24)), {"pyramid": pyramid}, "pyramid's"),
        (PrototypeImageDisplay, (wide, (64,)), {}, "use PrototypeCurveDisplay"),
        (PrototypeImageDisplay, (wide, (8, 8)), {"positions": "mean"}, "positions must be"),
        (PrototypeCurveDisplay, (flat, X), {"positions": "fitted"}, "cannot go with"),
        (PrototypeCurveDisplay, (wide,), {"shape": (7, 8)}, "64 values"),
        (PrototypeCurveDisplay, (wide,), {"shape": (8, 8)}, "set channels"),
        (PrototypeCurveDisplay, (wide,), {"channel": 1}, "channel must be"),
        (PrototypeCurveDisplay, (wide,), {"sampling_rate": 0}, "sampling_rate must be"),
        (PyramidDisplay, (pyramid, IMAGES), {"sampling_rate": 50}, "for signals"),
        (ScatteringDisplay, (shallow, IMAGES), {"sampling_rate": 50}, "for signals"),
        (TreeDisplay, (tree,), {"row": 1}, "pass X"),
        (TreeDisplay, (tree, X), {"row": 300}, "row must be"),
        (PyramidDisplay, (pyramid, IMAGES), {"channel": 1}, "channel must be"),
        (PyramidDisplay, (solid, volumes), {}, "volume"),
        (ScatteringDisplay, (shallow, IMAGES), {"order": 2}, "max_order"),
    ]:
        with pytest.raises(ValueError, match=message):
            kind.from_estimator(*arguments, **options)
    assert not plt.get_fignums()


def test_displays_of_a_raw_table_speak_of_its_columns():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(300), "D")
    table = pd.DataFrame({"day": days, "shop": np.resize(["$a$", "b", None], 300)})
    y = (table.shop == "b") | (np.arange(300) > 150)
    model = ODAClassifier(8, keep_stages=True, random_state=0).fit(table, y)
    display = DecisionMapDisplay.from_estimator(model, table, y, grid_resolution=30)
    display.figure_.canvas.draw()
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == ["$a$", "b", "missing"]
    assert display.ax_.get_xticklabels()[0].get_text().startswith(("2023-1", "2024-0"))
    times = np.linspace(*display.ax_.get_xlim(), 30)
    inside = times.searchsorted([days[k].timestamp() for k in (40, 240)])
    assert_array_equal(display.response[[2, 15, 27]][:, inside], [[0, 1], [1, 1], [0, 1]])
    assert BifurcationDisplay.from_estimator(model).ax_.get_ylabel() == "day"
    with pytest.raises(ValueError, match="no number in column 'shop'"):
        BifurcationDisplay.from_estimator(model, feature="shop")
