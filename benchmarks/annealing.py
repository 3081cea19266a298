"""Flat annealed prototypes against neighbours, SVC and the authors' package."""

import contextlib
import io
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.harness import (
    REGRESSION_TABLES,
    Run,
    compare,
    geometric_mean,
    load,
    main,
)
from skgreedy import ODAClassifier, ODARegressor

BUDGETS = {"letter": 800, "satimage": 240, "shuttle": 100, "mnist": 500}
TABLES = ["letter", "satimage", "shuttle", "pima"]


def table(name: str, standardise: bool = True) -> tuple[Any, ...]:
    """Return a set as flat rows. MNIST stays as pixels."""
    X, y, X_test, y_test = load(name, standardise and name != "mnist")
    X, X_test = (rows.reshape(len(rows), -1).astype(np.float32) for rows in (X, X_test))
    return X, y, X_test, y_test


def seeded(model: Any, seed: int) -> Any:
    model = clone(model)
    return model.set_params(**{k: seed for k in model.get_params() if k.endswith("random_state")})


def assess(model: Any, run: Run, X_test: Any, y_test: Any) -> None:
    """Time a fitted model's prediction, and report its quality and size."""
    with run.timing("predict"):
        predicted = model.predict(X_test)
    if is_classifier(model):
        run.report(accuracy=100 * np.mean(predicted == y_test))
    else:
        run.report(rmse=np.sqrt(np.mean((predicted - y_test) ** 2)))
    last = model[-1] if hasattr(model, "steps") else model
    if hasattr(last, "n_prototypes_"):
        run.report(prototypes=last.n_prototypes_)
    if isinstance(last, ODAClassifier | SVC) and hasattr(last, "predict_proba"):
        run.report(log_loss=log_loss(y_test, model.predict_proba(X_test), labels=model.classes_))
    run.report(saved_kB=len(pickle.dumps(model)) / 1e3)


def supervised(model: Any, data: tuple[Any, ...]) -> Callable[[Run], None]:
    def contender(run: Run) -> None:
        with run.timing("fit"):
            fitted = seeded(model, run.seed).fit(*data[:2])
        assess(fitted, run, *data[2:])

    return contender


def budgets() -> None:
    for name, budget in BUDGETS.items():
        compare(
            f"{name}, {budget} prototypes",
            {"ODAClassifier": supervised(ODAClassifier(budget), table(name))},
        )
    X, y, X_test, y_test = load("pima")
    X, y = np.vstack([X, X_test]), np.append(y, y_test)

    def folds(model: Any, run: Run) -> None:
        cv = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=run.seed)
        pipeline = make_pipeline(StandardScaler(), seeded(model, run.seed))
        run.report(accuracy=100 * cross_val_score(pipeline, X, y, cv=cv).mean())

    compare("pima, 3 x 5 folds", {str(m): partial(folds, m) for m in (ODAClassifier(), SVC())})


def units() -> None:
    for name in TABLES:
        X, y, X_test, y_test = raw = table(name, standardise=False)
        factors = np.where(np.arange(X.shape[1]) == 1, 1000, 1).astype(np.float32)
        forms = {"standardised": table(name), "raw": raw}
        forms["raw, one column x 1000"] = (X * factors, y, X_test * factors, y_test)
        compare(name, {form: supervised(ODAClassifier(), data) for form, data in forms.items()})


def _defaults(name: str, *others: Any) -> None:
    models = [ODAClassifier(), KNeighborsClassifier(1), KNeighborsClassifier(5), *others]
    compare(name, {str(model)[:30]: supervised(model, table(name)) for model in models})


def defaults_on_tables() -> None:
    for name in TABLES:
        # libsvm's pairwise calibration gives a lower log loss than CalibratedClassifierCV.
        _defaults(name, SVC(probability=True), SVC(C=10, probability=True))


def defaults_on_mnist() -> None:
    _defaults("mnist")


def svc_on_mnist() -> None:
    """Apart, and with one run, since SVC takes minutes."""
    models = (ODAClassifier(), SVC(C=10, cache_size=2000))
    compare("mnist", {str(model): supervised(model, table("mnist")) for model in models}, 1)


def authors_model(X: Any, y: Any, size: int) -> tuple[Any, dict[str, Any]]:
    """Return the authors' classifier, untrained, and these rows in the form that it takes."""
    from online_deterministic_annealing.oda import ODA

    rows = {
        "train_data_x": [[row] for row in X.astype(float)],
        "train_data_y": [np.zeros(1)] * len(X),
        "train_labels": y.tolist(),
    }
    # Its temperatures and thresholds are meant for data in the unit cube.
    return ODA(**rows, Kmax=[size], error_type=[2], verbose=0), rows


def authors_package() -> None:
    X, y, X_test, y_test = table("satimage")
    order, low, span = (
        np.random.default_rng(0).permutation(len(X)),
        X.min(axis=0),
        np.ptp(X, axis=0),
    )
    X, y, X_test, y_test = data = (X[order] - low) / span, y[order], (X_test - low) / span, y_test

    def theirs(run: Run) -> None:
        with run.timing("fit"), contextlib.redirect_stdout(io.StringIO()):
            model, rows = authors_model(X, y, 60)
            model.fit(**rows)
        predicted = np.ravel(model.predict([[row] for row in X_test.astype(float)])[2])
        run.report(accuracy=100 * np.mean(predicted == y_test))

    compare(
        "satimage, 60 prototypes",
        {"ODAClassifier": supervised(ODAClassifier(60), data), "authors'": theirs},
    )


def regression() -> None:
    ratios = []
    for name in REGRESSION_TABLES:
        models = (ODARegressor(), KNeighborsRegressor())
        ours, theirs = compare(name, {str(m): supervised(m, table(name)) for m in models}).values()
        ratios.append(ours["rmse"] / theirs["rmse"])
    print(f"RMSE / neighbours', geometric mean: {geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main(
        budgets,
        units,
        defaults_on_tables,
        defaults_on_mnist,
        svc_on_mnist,
        authors_package,
        regression,
    )
