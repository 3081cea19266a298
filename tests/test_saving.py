"""Saved models. `saved/make_fixtures.py` adds a set when the format version rises."""

import copy
import inspect
import io
import lzma
import pickle
import runpy
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.base import clone

import skgreedy as sg
from skgreedy._core import saving

FOLDER = Path(__file__).parent / "saved"
FIXTURES = runpy.run_path(str(FOLDER / "make_fixtures.py"))
X, y, MODELS, answers = (FIXTURES[name] for name in ("X", "y", "MODELS", "answers"))
without_waiting_rows = FIXTURES["without_waiting_rows"]
EVERY = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
LEARNERS = {name: m for name, m in MODELS.items() if hasattr(m, "warm_start")}


def assert_same(found, expected, name=""):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_same(found[key], value, key)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, err_msg=name)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=name)


def arrays_in(value):
    """Return every array that a pickle of `value` holds."""
    found = []

    class Collector(pickle.Pickler):
        def persistent_id(self, item):
            if isinstance(item, np.ndarray):
                found.append(item)

    Collector(io.BytesIO()).dump(value)
    return found


@EVERY
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_pickle_names_no_private_module(model, method):
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.split(".")[0] in ("numpy", "builtins") or module == "skgreedy"
            return super().find_class(module, name)

    original = getattr(clone(model), method)(X[:100], y[:100])
    assert_same(answers(Strict(io.BytesIO(pickle.dumps(original))).load()), answers(original))


@pytest.mark.parametrize("name", sg.__all__)
def test_the_source_of_a_public_name_can_be_shown(name):
    assert f" {name}(" in inspect.getsource(getattr(sg, name)).splitlines()[0]


def test_a_users_subclass_is_copied_as_itself():
    class ODAClusterer(sg.ODAClusterer):
        pass

    assert type(copy.deepcopy(ODAClusterer(2).fit(X[:50]))) is ODAClusterer


@EVERY
def test_a_newer_format_is_refused(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saving, "FORMAT_VERSION", saving.FORMAT_VERSION + 1)
        saved = pickle.dumps(model)
    with pytest.raises(ValueError, match="Upgrade skgreedy"):
        pickle.loads(saved)


@pytest.mark.parametrize("history", FIXTURES["HISTORIES"])
@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("format_*/*.xz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_models_of_every_format_open_whole_and_learn_on(path, history):
    with lzma.open(path) as file:
        saved, expected, later_score = pickle.load(file)[history]
    # Saved again, in the present format.
    model = pickle.loads(pickle.dumps(pickle.loads(saved)))
    found = answers(without_waiting_rows(model))
    if "classes_" in expected and "apply" in expected:
        # In format 1, `apply` could name a prototype of another class than `predict`.
        agreed = expected["prototype_labels_"][expected["apply"]] == expected["predict"]
        expected["apply"], found["apply"] = expected["apply"][agreed], found["apply"][agreed]
    assert_same(found, expected)
    FIXTURES["learn_on"](model, history)
    if later_score is not None:
        assert model.score(X[-2000:], y[-2000:]) > later_score - 0.05 * abs(later_score)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.1.pickle")), ids=lambda path: path.name)
def test_small_models_of_format_1_open(path):
    rows = np.sin(np.arange(1181, 1201)[:, None] * np.sqrt([2, 3, 5, 7]))
    for model, expected in pickle.loads(path.read_bytes()):
        method = next(m for m in ("predict_proba", "predict", "transform") if hasattr(model, m))
        assert_same(getattr(without_waiting_rows(model), method)(rows), expected)


@EVERY
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_mapped_model_shares_its_arrays_and_never_writes_to_them(model, mode, tmp_path):
    path = tmp_path / "model"
    joblib.dump(clone(model).partial_fit(X[:5000], y[:5000]), path)
    before, mapped, loaded = path.read_bytes(), joblib.load(path, mode), joblib.load(path)
    assert all(isinstance(array, np.memmap) for array in arrays_in(mapped) if array.size > 1)
    for one in (mapped, loaded):
        one.partial_fit(X[5000:7100], y[5000:7100])
    assert_same(answers(mapped), answers(loaded))
    assert path.read_bytes() == before


def count_kept_rows(model, rows):
    """Count the rows that a saved model holds, in any precision, as they are or rescaled.

    A rescaled copy needs an origin and a unit for each column, which the model must hold too, so
    every saved vector of that length is tried as either.
    """
    width = rows.shape[1]
    arrays = [a.astype(float) for a in arrays_in(model) if a.dtype.kind == "f" and a.ndim in (1, 2)]
    vectors = [array for array in arrays if array.shape == (width,) and np.isfinite(array).all()]
    tables = [a[:, :width] for a in arrays if a.ndim == 2 and a.shape[1] in (width, width + 1)]
    if not tables:
        return 0
    table, search, kept = np.vstack(tables), KDTree(rows), set()
    table = table[np.isfinite(table).all(axis=1)]
    for origin in [0, *vectors]:
        for unit in [1, *vectors, *(1 / vector for vector in vectors if vector.all())]:
            distances, nearest = search.query(origin + unit * table, distance_upper_bound=0.01)
            kept.update(nearest[np.isfinite(distances)])
    return len(kept)


@pytest.mark.parametrize("model", LEARNERS.values(), ids=LEARNERS)
def test_fit_keeps_no_rows_and_a_stream_at_most_4096(model):
    rng = np.random.default_rng(0)
    rows = 100 + rng.normal(size=(12_000, 7)) * np.arange(1, 8)
    # Noisy labels leave single rows of a class among those of another.
    labels = (rows[:, 0] + 0.3 * rng.normal(size=len(rows)) > 100).astype(int)
    assert count_kept_rows(clone(model).fit(rows[:500], labels[:500]), rows[:500]) == 0
    assert count_kept_rows(clone(model).partial_fit(rows, labels), rows) <= 4096


def test_the_search_for_kept_rows_finds_scaled_and_rounded_copies():
    rows = 100 + np.random.default_rng(0).normal(size=(50, 7))
    mean, std = rows.mean(axis=0), rows.std(axis=0)
    assert count_kept_rows([mean, std, ((rows[:9] - mean) / std).astype(np.float16)], rows) == 9
    assert count_kept_rows([rows[:9].astype(np.float32)], rows) == 9
