"""Save one set of fixtures with the release that is installed: `python make_fixtures.py FORMAT`.

A file holds, for each history, the pickled model,
its answers, and its score after it has learned more rows.
"""

import copy
import lzma
import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.base import clone

import skgreedy as sg

# Not random, so that they are the same under every NumPy, and coarse, so that they compress.
X = np.round(64 * np.sin(np.arange(1, 30_001)[:, None] * np.sqrt([2, 3, 5, 7]))) / 64
y = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0.5)
QUERIES = np.vstack([X[-200:], 50 * X[:5]])
# The rows given to fit, and then the row at which the stream stops. The long one fills every
# buffer, and leaves rows waiting.
HISTORIES = {"fit": (3000, 0), "short": (0, 100), "long": (0, 20_000), "resumed": (1000, 1700)}
N_MORE_ROWS = 6000
MODELS = {
    "refined": sg.OrthogonalGreedyRegressor(12, random_state=0),
    "mixed": sg.OrthogonalGreedyRegressor(400, cv=2, random_state=0),
    "logistic": sg.OrthogonalGreedyClassifier(
        3, dictionary="features", alpha=0, cv=2, random_state=0
    ),
    "ridges": sg.OrthogonalGreedyRegressor(8, dictionary=sg.RidgeDictionary(2), random_state=0),
    "features": sg.OrthogonalGreedyRegressor(3, dictionary="features", alpha=0, random_state=0),
    "relaxed": sg.RelaxedGreedyRegressor(5, dictionary=sg.HalfSpaceDictionary(), random_state=0),
    "pure": sg.PureGreedyRegressor(5, dictionary="stump", random_state=0),
    "classifier": sg.ODAClassifier(12, keep_stages=True, random_state=0),
    "untuned": sg.ODAClassifier(12, fine_tune=False, half_life=3000, random_state=0),
    "regressor": sg.ODARegressor(8, keep_stages=True, random_state=0),
    "clusterer": sg.ODAClusterer(4, random_state=0),
    "tree": sg.TreeODAClassifier([3, 12], resolutions=[2, 4], beam_width=2, random_state=0),
    "quantiser": sg.TreeODAClusterer([2, 6], random_state=0),
    "pyramid": sg.WaveletPyramid(),
    "scattering": sg.ScatteringFeatures(),
    "signals": sg.SignalFeatures(),
    "pipeline": sg.make_streaming_pipeline(
        sg.WaveletPyramid(), sg.ODAClassifier(8, random_state=0)
    ),
}


def answers(model):
    """Return what each method, and each public fitted attribute, gives."""
    methods = ["predict", "predict_proba", "transform", "score_samples", "apply"]
    found = {name: getattr(model, name)(QUERIES) for name in methods if hasattr(model, name)}
    names = [name for name in dir(model) if name[-1] == "_" and name[0] != "_"]
    return found | {name: getattr(model, name) for name in names if hasattr(model, name)}


def without_waiting_rows(model):
    """Rows that wait are learned after loading, so their effect depends on release and machine."""
    model = copy.deepcopy(model)
    last = model[-1] if hasattr(model, "steps") else model
    if last.__dict__.pop("_preview_", None):
        last._training_.chunker.waiting.clear()
    return model


def learn_on(model, history):
    rows = slice(max(HISTORIES[history]), max(HISTORIES[history]) + N_MORE_ROWS)
    return model.partial_fit(X[rows], y[rows])


def saved(model, history):
    model, (n_fitted, stop) = clone(model), HISTORIES[history]
    if n_fitted:
        model.fit(X[:n_fitted], y[:n_fitted])
    if stop:
        model.partial_fit(X[n_fitted:stop], y[n_fitted:stop])
    state = pickle.dumps(model)
    before, after = answers(without_waiting_rows(pickle.loads(state))), learn_on(model, history)
    return state, before, after.score(X[-2000:], y[-2000:]) if hasattr(after, "score") else None


if __name__ == "__main__":
    folder = Path(__file__).parent / f"format_{sys.argv[1]}"
    folder.mkdir()
    for name, model in MODELS.items():
        with lzma.open(folder / f"{name}.pickle.xz", "wb") as file:
            pickle.dump({history: saved(model, history) for history in HISTORIES}, file)
