"""ScatteringFeatures beside Kymatio, WaveletPyramid beside PyWavelets, and accuracy on defaults."""

import time
from functools import partial

import numpy as np
import pywt
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from benchmarks.harness import compare, load, main
from skgreedy import ODAClassifier, ScatteringFeatures, WaveletPyramid

# The shape of a row, J, L or Q, and the number of rows.
CASES = [
    ((28, 28), 2, 8, 4096),
    ((32, 32), 3, 8, 1024),
    ((128, 128), 3, 8, 128),
    ((512,), 5, 4, 8192),
    ((8192,), 8, 12, 256),
]
SIGNAL_SETS = ["ucr_gunpoint", "ucr_arrowhead", "ucr_osuleaf", "ucr_ecg5000", "ucr_forda"]


def _noise(n_rows, shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal((n_rows, *shape), dtype)


def _kymatio(shape, n_scales, n_filters):
    """Return Kymatio's two CPU back ends, as functions of an array."""
    import torch
    from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D
    from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D
    from kymatio.scattering2d.frontend.numpy_frontend import ScatteringNumPy2D
    from kymatio.scattering2d.frontend.torch_frontend import ScatteringTorch2D

    kinds = [(ScatteringNumPy1D, ScatteringTorch1D), (ScatteringNumPy2D, ScatteringTorch2D)]
    on_numpy, on_torch = (kind(n_scales, shape, n_filters) for kind in kinds[len(shape) - 1])
    torch.set_grad_enabled(False)
    return {"NumPy": on_numpy, "PyTorch": lambda X: on_torch(torch.from_numpy(X)).numpy()}


def _ours(X, n_scales, n_filters, n_jobs=-1):
    model = ScatteringFeatures(n_scales, n_angles=n_filters, n_per_octave=n_filters, n_jobs=n_jobs)
    return model.set_params(scaling=None).fit(X).transform


def _best_batch(transform, X):
    """Double the batch size while that still helps, and return the fastest."""
    seconds, size = {}, 8
    while size <= len(X) and (len(seconds) < 3 or size <= 4 * min(seconds, key=seconds.get)):
        trials = []
        for _ in range(2):
            start = time.perf_counter()
            transform(X[:size])
            trials.append(time.perf_counter() - start)
        seconds[size], size = min(trials) / size, 2 * size
    return min(seconds, key=seconds.get)


def _in_batches(transform, X, size, run):
    transform(X[: min(size, 16)])
    with run.timing("transform"):
        for start in range(0, len(X), size):
            transform(X[start : start + size])
    run.report(rows_a_second=len(X) / run.seconds["transform"])


def _throughput(cases):
    for shape, n_scales, n_filters, n_rows in cases:
        X = _noise(n_rows, shape)
        contenders = {
            f"ours, n_jobs={n_jobs}": partial(
                _in_batches, _ours(X, n_scales, n_filters, n_jobs), X, n_rows
            )
            for n_jobs in (-1, 1)
        }
        for name, peer in _kymatio(shape, n_scales, n_filters).items():
            size = _best_batch(peer, X)
            contenders[f"Kymatio {name}, batch {size}"] = partial(_in_batches, peer, X, size)
        compare(f"{n_rows} rows of {shape}, J={n_scales}, L or Q={n_filters}", contenders)


def images():
    _throughput(case for case in CASES if len(case[0]) == 2)


def signals():
    _throughput(case for case in CASES if len(case[0]) == 1)


def one_row():
    for shape, n_scales, n_filters, _ in CASES:
        X = _noise(10, shape)
        transforms = {"ours": _ours(X, n_scales, n_filters)} | _kymatio(shape, n_scales, n_filters)
        contenders = {name: partial(_in_batches, f, X, 1) for name, f in transforms.items()}
        compare(f"10 rows of {shape}, one at a time", contenders)


def _wavedecn(wavelet, n_levels, X):
    coarse, *levels = pywt.wavedecn(X, wavelet, "periodization", n_levels, range(1, X.ndim))
    bands = [coarse, *(band for level in levels for band in level.values())]
    return np.hstack([band.reshape(len(X), -1) for band in bands])


def pyramid():
    for n_rows, shape, wavelet, n_levels in [
        (60_000, (28, 28), "haar", 2),
        (10_000, (28, 28), "db2", 2),
        (800, (256, 256), "db4", 4),
        (6000, (8192,), "sym8", 6),
        (1500, (32, 32, 32), "db2", 3),
    ]:
        X = _noise(n_rows, shape)
        model = partial(WaveletPyramid, wavelet, n_levels=n_levels, shape=shape)
        transforms = {"pywt.wavedecn": partial(_wavedecn, wavelet, n_levels)}
        transforms |= {f"ours, n_jobs={n}": model(n_jobs=n).fit(X).transform for n in (1, 2)}
        contenders = {name: partial(_in_batches, f, X, n_rows) for name, f in transforms.items()}
        compare(f"{n_rows} rows of {shape}, {wavelet}, {n_levels} levels", contenders)


def _accuracy(name, channels=None):
    """Return the accuracy of the default pipeline, and of 1-NN on the raw rows."""
    X, y, X_test, y_test = load(name)

    def ours(run):
        classifier = ODAClassifier(random_state=run.seed)
        model = make_pipeline(ScatteringFeatures(channels=channels), classifier)
        with run.timing("fit and score"):
            run.report(accuracy=100 * model.fit(X, y).score(X_test, y_test))
        run.report(columns=classifier.n_features_in_, prototypes=classifier.n_prototypes_)

    def nearest(run):
        train, test = (rows.reshape(len(rows), -1).astype(np.float32) for rows in (X, X_test))
        with run.timing("fit and score"):
            run.report(accuracy=100 * KNeighborsClassifier(1).fit(train, y).score(test, y_test))

    results = compare(name, {"ours": ours, "1-NN on raw rows": nearest})
    return [result["accuracy"] for result in results.values()]


def time_series():
    scores = [*map(_accuracy, SIGNAL_SETS), _accuracy("uea_basicmotions", "last")]
    print("\nMean accuracy: ours {:.2f}, 1-NN {:.2f}".format(*np.mean(scores, axis=0)))


def speech():
    _accuracy("fsdd")


def digits():
    _accuracy("mnist")


if __name__ == "__main__":
    main(images, signals, one_row, pyramid, time_series, speech, digits)
