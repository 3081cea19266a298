"""Exported models in ONNX Runtime: agreement with Python, one-row latency and file size."""

import tempfile
import timeit
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import InferenceSession, SessionOptions
from sklearn.base import clone, is_classifier, is_regressor

import skgreedy as sg
from benchmarks.harness import geometric_mean, load, main
from benchmarks.rivals import _catboost, _lightgbm
from benchmarks.tables import CLASSIFIERS, REGRESSORS, chosen, raw_table, table_names
from skgreedy.export import onnx_inputs, to_onnx

CLUSTERERS = [sg.ODAClusterer(20), sg.TreeODAClusterer(100)]


def _session(exported: onnx.ModelProto) -> InferenceSession:
    settings = SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    return InferenceSession(exported.SerializeToString(), settings)


def _cost(exported: onnx.ModelProto, row: dict[str, Any]) -> dict[str, float]:
    session = _session(exported)
    seconds = min(timeit.repeat(lambda: session.run(None, row), number=100, repeat=5)) / 100
    return {"microseconds": 1e6 * seconds, "kB": exported.ByteSize() / 1e3}


def _figures(model: Any, X: Any) -> dict[str, float]:
    """A number's error is relative to the largest number of its output."""
    exported = to_onnx(model, X[:2])
    outputs = _session(exported).run(None, onnx_inputs(exported, X))
    same = 1.0 if is_regressor(model) else np.mean(outputs[0] == model.predict(X))
    method = "predict_proba" if is_classifier(model) else "transform"
    numbers = getattr(model, "predict" if is_regressor(model) else method)(X)
    error = np.abs(outputs[-1] - numbers).max() / np.abs(numbers).max()
    return {"same labels": same, "error": error} | _cost(exported, onnx_inputs(exported, X[:1]))


def _summarise(name: str, results: list[dict[str, float]]) -> None:
    ends = {"same labels": min, "error": max}
    cells = (f"{k} {ends.get(k, geometric_mean)(r[k] for r in results):.5g}" for k in results[0])
    print(f"  {name:<28}" + "  ".join(cells), flush=True)


def raw_tables() -> None:
    print("\nThe worst agreement and error, and geometric means of the costs")
    for model in chosen([*CLASSIFIERS, *REGRESSORS, *CLUSTERERS]):
        results = []
        for X, y, X_test, _ in map(raw_table, table_names(model)):
            results.append(_figures(clone(model).set_params(random_state=0).fit(X, y), X_test))
        _summarise(type(model).__name__, results)


def mnist() -> None:
    X, y, X_test, _ = load("mnist")
    X, X_test = (rows.reshape(len(rows), -1).astype(np.float32) for rows in (X, X_test))
    print("\nMNIST's pixels, as float32")
    for model in chosen([*CLASSIFIERS, *CLUSTERERS]):
        model = clone(model).set_params(random_state=0).fit(X, y)
        _summarise(type(model).__name__, [_figures(model, X_test)])


def _catboost_file(model: Any, X: Any) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(path := str(Path(folder) / "model.onnx"), format="onnx")
        return onnx.load(path)


def _lightgbm_file(model: Any, X: Any) -> onnx.ModelProto:
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("X", FloatTensorType([None, X.shape[1]]))]
    return convert_lightgbm(model, initial_types=inputs, zipmap=False)


def against_boosting() -> None:
    """On each table's numeric columns, as one input: CatBoost exports no categories."""
    peers = {"CatBoost": (_catboost, _catboost_file), "LightGBM": (_lightgbm, _lightgbm_file)}
    pairs = [(sg.OrthogonalGreedyClassifier(), sg.ODAClassifier())]
    for ours in (*pairs, (sg.OrthogonalGreedyRegressor(), sg.ODARegressor())):
        results = defaultdict(list)
        for X, y, _, _ in map(raw_table, table_names(ours[0])):
            if (X := X.select_dtypes("number").astype(np.float32)).shape[1] not in range(3, 101):
                continue
            classes, codes = np.unique(y, return_inverse=True)
            n_classes, y = (len(classes), codes) if is_classifier(ours[0]) else (0, y)
            files, rows = {}, X.to_numpy()
            for model in ours:
                model = clone(model).set_params(random_state=0).fit(rows, y)
                files[type(model).__name__] = to_onnx(model, rows[:1])
            for name, (make, convert) in peers.items():
                files[name] = convert(make(X, n_classes, 0).fit(rows, y), X)
            for name, file in files.items():
                results[name].append(_cost(file, {file.graph.input[0].name: rows[:1].copy()}))
        print(f"\nGeometric means over {len(results['CatBoost'])} tables")
        for name, own in results.items():
            _summarise(name, own)


if __name__ == "__main__":
    main(raw_tables, mnist, against_boosting)
