"""With `verbose`, a fit shows one bar that only advances, and gives the same model."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, mean_absolute_error, mean_pinball_loss
from sklearn.metrics import mean_poisson_deviance as deviance
from sklearn.metrics import root_mean_squared_error as rmse
from tqdm import tqdm

import skgreedy as sg
from skgreedy._core import progress
from skgreedy._core.losses import named_loss

NOISE = 50.0


def data(model, n_samples=600):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_samples, 3))
    y = 200 * np.abs(X[:, 0]) + rng.normal(0, NOISE, n_samples)
    return X, y > 150 if is_classifier(model) else y


@pytest.fixture
def bars(monkeypatch):
    """Each bar that is opened, as the list of all that it shows."""
    opened = []

    class Recorded(tqdm):
        def __init__(self, *args, **options):
            opened.append(lines := [])
            self.lines = lines
            super().__init__(*args, **options, mininterval=0)

        def display(self, *args, **options):
            self.lines.append(str(self))

    monkeypatch.setattr(progress, "_tqdm", Recorded)
    return opened


def check_steady(lines):
    percentages = [int(line.split("%")[0]) for line in lines]
    assert percentages == sorted(percentages)
    assert len(set(percentages)) > 3
    assert percentages[-1] == 100


def shown(name, line):
    return float(re.search(rf"{name} (\S+)", line)[1])


REGRESSORS = [
    sg.OrthogonalGreedyRegressor(),
    sg.OrthogonalGreedyRegressor(8),
    sg.PureGreedyRegressor(dictionary="stump"),
    sg.RelaxedGreedyRegressor(dictionary="stump"),
    sg.ODARegressor(),
]
CLASSIFIERS = [sg.OrthogonalGreedyClassifier(), sg.ODAClassifier(), sg.TreeODAClassifier([4, 20])]
CLUSTERERS = [sg.ODAClusterer(5), sg.TreeODAClusterer([3, 12])]


@pytest.mark.parametrize("model", REGRESSORS + CLASSIFIERS + CLUSTERERS, ids=repr)
def test_a_fit_shows_one_steady_bar_with_its_size_and_loss(model, bars):
    X, y = data(model)
    quiet = clone(model).set_params(random_state=0).fit(X, y)
    assert not bars
    loud = clone(quiet).set_params(verbose=True).fit(X, y)
    (lines,) = bars
    check_steady(lines)
    assert_array_equal(loud.predict(X), quiet.predict(X))
    assert b"progress" not in pickle.dumps(loud)
    size = loud.n_atoms_ if hasattr(loud, "n_atoms") else loud.n_prototypes_
    assert re.search(rf"done, {size:,} (atom|prototype)", lines[-1])
    if model in REGRESSORS:
        assert 0.85 * NOISE < shown("validation RMSE", lines[-1]) < 1.3 * NOISE
    elif model in CLASSIFIERS:
        assert 0.2 < shown("validation log loss", lines[-1]) < 0.5
    else:
        assert shown("distortion", lines[-1]) == pytest.approx(loud.inertia_ / len(X), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("squared_error", rmse),
        ("huber", mean_absolute_error),
        ("quantile", lambda *args, **options: mean_pinball_loss(*args, alpha=0.8, **options)),
        ("poisson", deviance),
        ("log_loss", log_loss),
    ],
)
def test_the_losses_shown_are_scikit_learns(name, truth):
    rng, loss = np.random.default_rng(0), named_loss(name, 0.8)
    y, raw, weights = rng.integers(0, 2, 50) * 1.0, rng.normal(size=(50, 1)), rng.random(50)
    expected = truth(y, loss.inverse_link(raw)[:, 0], sample_weight=weights)
    assert loss.metric(y[:, None], raw, weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    "model", [sg.PureGreedyRegressor(3), sg.TreeODAClassifier([4, 20]), sg.ODAClusterer()], ids=repr
)
def test_only_a_long_batch_of_a_stream_has_a_bar(model, bars):
    X, y = data(model, 2200)
    model = clone(model).set_params(verbose=True).partial_fit(X[:50], y[:50])
    assert not bars
    model.partial_fit(X[50:], y[50:])
    (lines,) = bars
    check_steady(lines)
    assert not any("annealing" in line for line in lines)


def test_predictions_and_second_passes_inside_a_fit_open_no_bar(bars):
    X = np.random.default_rng(0).normal(size=(3000, 30))
    sg.ODAClusterer(3, n_jobs=2, verbose=True).partial_fit(X)
    wide = sparse.random(300, 20_000, 0.001, "csr", random_state=0)
    sg.ODAClusterer(3, verbose=True).fit(wide)
    assert len(bars) == 2
    check_steady(bars[1])


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_leave_the_bar_to_the_caller(backend, bars):
    model = sg.PureGreedyRegressor(dictionary="stump", random_state=0, verbose=True)
    X, y = data(model, 100)
    model.fit(X, y)
    with parallel_config(backend):
        model.set_params(n_jobs=2).fit(X, y)
    serial, parallel = ([re.sub(r"\d\d:\d\d", "", line) for line in lines] for lines in bars)
    assert serial == parallel


def test_fits_in_threads_keep_to_their_own_bars(bars):
    models = [sg.PureGreedyRegressor(size, verbose=size < 90) for size in (20, 40, 90)]
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda model: model.fit(*data(model)), models))
    sizes = [re.findall(r"(\d+) atom", "".join(lines)) for lines in bars]
    assert sorted(max(map(int, own)) for own in sizes) == [20, 40]


def test_a_fit_that_fails_closes_its_bar_unfinished(bars):
    X, y = data(model := sg.PureGreedyRegressor(3, verbose=True))
    with pytest.raises(ValueError, match="of X"):
        model.fit(X * 1e200, y)
    assert "100%" not in bars[0][-1]
    before = len(bars[0])
    progress.report("later")
    assert len(bars[0]) == before
