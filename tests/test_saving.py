"""Saved models. After raising the format version, run this file to save one more set."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import skgreedy as sg
from skgreedy import _saving

FOLDER = Path(__file__).parent / "saved"
# Not random, so that they are the same under every NumPy.
X = np.sin(np.arange(1, 1201)[:, None] * np.sqrt([2, 3, 5, 7]))
y = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0.5)
MODELS = [
    sg.OrthogonalGreedyRegressor(5, dictionary=sg.RidgeDictionary(2), random_state=0),
    sg.RelaxedGreedyRegressor(5, dictionary=sg.HalfSpaceDictionary(), random_state=0),
    sg.PureGreedyRegressor(5, dictionary="stump", random_state=0),
    sg.ODAClassifier(8, keep_stages=True, random_state=0),
    sg.ODARegressor(4, random_state=0),
    sg.ODAClusterer(4, random_state=0),
    sg.TreeODAClassifier([3, 9], random_state=0),
    sg.TreeODAClusterer([2, 6], random_state=0),
    sg.WaveletPyramid(),
    sg.ScatteringFeatures(),
    sg.make_streaming_pipeline(sg.WaveletPyramid(), sg.ODAClassifier(8, random_state=0)),
]


def answer(model):
    method = next(m for m in ("predict_proba", "predict", "transform") if hasattr(model, m))
    return getattr(model, method)(X[-20:])


def fitted_and_mid_stream(model):
    return [getattr(clone(model), method)(X[:100], y[:100]) for method in ("fit", "partial_fit")]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_pickle_names_no_private_module(model):
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.split(".")[0] in ("numpy", "builtins") or (
                module == "skgreedy" and name in sg.__all__
            )
            return super().find_class(module, name)

    for original in fitted_and_mid_stream(model):
        loaded = Strict(io.BytesIO(pickle.dumps(original))).load()
        np.testing.assert_array_equal(answer(loaded), answer(original))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_newer_format_is_refused(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_saving, "FORMAT_VERSION", _saving.FORMAT_VERSION + 1)
        saved = pickle.dumps(model)
    with pytest.raises(ValueError, match="Upgrade skgreedy"):
        pickle.loads(saved)


@pytest.mark.parametrize("version", range(1, _saving.FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", [type(model).__name__ for model in MODELS])
def test_models_of_every_format_open_and_learn_on(name, version):
    for model, expected in pickle.loads((FOLDER / f"{name}.{version}.pickle").read_bytes()):
        np.testing.assert_allclose(answer(model), expected, rtol=1e-4, atol=1e-5)
        assert np.isfinite(answer(model.partial_fit(X[100:], y[100:]))).all()


@pytest.mark.parametrize("model", MODELS[:8], ids=lambda model: type(model).__name__)
def test_fit_keeps_no_rows_and_a_stream_at_most_4096(model):
    rows = np.random.default_rng(0).normal(size=(12_000, 4))
    labels = (rows[:, 0] > 0).astype(int)

    def n_kept(fitted, among):
        saved = pickle.dumps(fitted)
        return sum(row.tobytes() in saved for row in among)

    assert n_kept(clone(model).fit(rows[:500], labels[:500]), rows[:500]) == 0
    assert n_kept(clone(model).partial_fit(rows, labels), rows) <= 4096


if __name__ == "__main__":
    for model in MODELS:
        path = FOLDER / f"{type(model).__name__}.{_saving.FORMAT_VERSION}.pickle"
        with path.open("xb") as file:
            pickle.dump([(one, answer(one)) for one in fitted_and_mid_stream(model)], file)
