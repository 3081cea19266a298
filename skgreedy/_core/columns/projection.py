"""Reduce a wide sparse matrix to a few dense columns."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from skgreedy._core.columns.outliers import inspect
from skgreedy._core.compile import kernel
from skgreedy._core.rollback import overwrite
from skgreedy._core.saving import record
from skgreedy._core.typing import Array, Table

# Pairs of a column and a value that stands for "missing" in it.
Codes = tuple[tuple[int, float], ...]
CODE_TOLERANCE = 1e-6  # The same code may come as a float32 and as a float64.

# Beside the linear scores, a model sees the columns that at least this share of rows use, and
# those most correlated with the target; so many of each at most.
_FREQUENT, _MAX_FREQUENT, _MAX_CORRELATED = 0.1, 64, 32
# Without scores, it sees so many columns.
_MAX_COLUMNS = 512
# Ridge penalties to try, from the highest, as multiples of a typical entry's square.
# A lower one must raise the correlation with held-out targets by this share.
_PENALTIES, _MIN_GAIN = 4.0 ** np.arange(5, -5, -1), 1e-3
# A stream's first rows favour a penalty under which later ones would overwrite each other.
_MIN_STREAM_PENALTY = 16
_MAX_STEPS, _TOLERANCE = 40, 1e-2
# Steps of subspace iteration, and sweeps of Hartigan's rule.
_POWER_STEPS, _MAX_SWEEPS = 4, 20


def _finite(X: Table, codes: Codes = ()) -> Table:
    """Return X as a CSR array in which a gap counts as 0, and so does a code for one."""
    X = sparse.csr_array(X)
    gaps = np.isnan(X.data)
    for column, code in codes:
        entries = np.flatnonzero(X.indices == column)
        gaps[entries] |= np.isclose(X.data[entries], code, rtol=CODE_TOLERANCE, atol=0)
    if gaps.any():
        X = sparse.csr_array((np.where(gaps, 0, X.data), X.indices, X.indptr), X.shape)
    return X


def _frequent_columns(X: Table) -> Array:
    counts = np.bincount(X.indices, minlength=X.shape[1])
    frequent = np.argsort(-counts, kind="stable")[:_MAX_FREQUENT]
    return frequent[counts[frequent] >= _FREQUENT * X.shape[0]]


@np.errstate(over="ignore", invalid="ignore")
def _find_codes(X: Table) -> Codes:
    """Look for codes for "missing" in the columns that have enough values to tell."""
    frequent, none = _frequent_columns(X), np.empty(0)
    columns = _finite(X[:, frequent]).toarray().T
    return tuple(
        (column, code)
        for column, values in zip(frequent.tolist(), columns, strict=True)
        for code in inspect(values.astype(float), np.zeros(len(values)), np.inf, none, none).codes
    )


def squared_norms(X: Table) -> Array:
    return _finite(X).astype(float).power(2).sum(axis=1)


@record
@dataclass(frozen=True)
class Projection:
    """Some columns of X as they are, and then X times `weights`.

    For a classifier or regressor, those are a ridge regression's scores. For a clusterer, they are
    an orthonormal basis, so distances within its span are exact.
    """

    kept: Array
    weights: Array
    codes: Codes = ()

    def transform(self, X: Table) -> Array:
        X = sparse.csr_array(X)
        return np.hstack([X[:, self.kept].toarray(), _times(_finite(X, self.codes), self.weights)])

    def pull_back(self, values: Array) -> Array:
        """Multiply by the transpose: (..., projected columns) to (..., columns of X)."""
        result = values[..., len(self.kept) :] @ self.weights.T
        result[..., self.kept] += values[..., : len(self.kept)]
        return result


def _times(X: Table, weights: Array) -> Array:
    """Return X @ weights in the precision of X, converting only the weights that X uses."""
    if X.nnz > len(weights):
        return X @ weights.astype(X.dtype, copy=False)
    X, used = _compact(X)
    return X @ weights[used].astype(X.dtype, copy=False)


def _compact(X: Table) -> tuple[Table, Array]:
    """Return X without its empty columns, and which those that remain are."""
    if X.nnz > X.shape[1]:
        present = np.bincount(X.indices, minlength=X.shape[1]) > 0
        used, indices = np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[X.indices]
    else:
        used, indices = np.unique(X.indices, return_inverse=True)
    return sparse.csr_array((X.data, indices, X.indptr), (X.shape[0], len(used))), used


def _ridge(X: Table, targets: Array, weights: Array, penalties: Array, start: Array) -> Array:
    """Solve a ridge regression with an intercept, by preconditioned conjugate gradients."""
    weights, total = weights[:, None].astype(X.dtype), weights.sum()

    def back(values: Array) -> Array:
        return X.T @ (weights * (values - weights.T @ values / float(total)))

    penalties = penalties[:, None].astype(X.dtype)
    diagonal = X.power(2).T @ weights + penalties
    coef, residual = start.copy(), back(targets.astype(X.dtype))
    enough = _TOLERANCE**2 * (residual**2 / diagonal).sum()
    residual -= back(X @ coef) + penalties * coef
    direction, before = np.zeros_like(coef), np.ones(coef.shape[1], X.dtype)
    for _ in range(_MAX_STEPS):
        solved = residual / diagonal
        if (size := (residual * solved).sum(axis=0)).sum() <= enough:
            break
        direction, before = solved + size / (before + 1e-30) * direction, size
        image = back(X @ direction) + penalties * direction
        step = size / ((direction * image).sum(axis=0) + 1e-30)
        coef += step * direction
        residual -= step * image
    return coef


def _informative_columns(X: Table, targets: Array, weights: Array, scores: bool) -> Array:
    counts = np.bincount(X.indices, minlength=X.shape[1])
    centred = (targets - np.average(targets, axis=0, weights=weights)) * weights[:, None]
    variances = X.power(2).T @ weights - (X.T @ weights) ** 2 / weights.sum()
    evidence = ((X.T @ centred) ** 2 / (centred.var(axis=0) + 1e-300)).max(axis=1)
    evidence /= np.maximum(variances, 1e-300)
    best = np.argsort(-evidence, kind="stable")[: _MAX_CORRELATED if scores else _MAX_COLUMNS]
    if scores:
        # The scores speak for the rare columns, and for any that chance could have picked.
        rare = counts[best] < _FREQUENT * X.shape[0] / 10
        best = best[~rare & (evidence[best] > 2 * np.log(X.shape[1]))]
    return np.union1d(_frequent_columns(X), best)


def fit_scores(
    X: Table, targets: Array, weights: Array, folds: Array, scores: bool, stream: bool
) -> tuple[Projection, Array, Array]:
    """Return a projection that predicts the targets, X under it, and each weight's precision.

    A row's scores come from the other folds, or they would flatter themselves.
    """
    raw, n_scores = sparse.csr_array(X), targets.shape[1] * scores
    codes = _find_codes(raw)
    X, used = _compact(_finite(raw, codes))
    unit = float(np.median(np.abs(X.data[:: 1 + X.nnz // 4096]))) if X.nnz else 1.0
    X = X / (unit or 1.0)
    X.data.clip(-1e12, 1e12, out=X.data)
    kept = used[_informative_columns(X, targets, weights, scores)]
    X, targets = X.astype(np.float32), targets[:, :n_scores]
    coef, penalty = np.zeros((len(used), n_scores), np.float32), _PENALTIES[2]
    crossed = np.zeros((X.shape[0], n_scores))

    def solve(rows: Array, penalty: float) -> Array:
        return _ridge(X, targets, weights * rows, np.full(len(used), penalty), 0 * coef)

    if n_scores and folds.any():
        best, held = -1e30, folds == 0
        for trial in _PENALTIES[stream * _MIN_STREAM_PENALTY <= _PENALTIES]:
            predicted = X[held] @ solve(~held, trial)
            # The model rescales the scores, so only their correlation counts.
            a, b = (v - v.mean(axis=0) for v in (predicted, targets[held]))
            match = np.vdot(a, b) / (np.linalg.norm(a) + 1e-30)
            if match < best + _MIN_GAIN * abs(best) and trial < _PENALTIES[2]:
                break
            best, penalty = max((best, penalty), (match, trial))
        for fold in range(folds.max() + 1):
            crossed[folds == fold] = X[folds == fold] @ solve(folds != fold, penalty)
        coef = solve(folds >= 0, penalty)
        # Each fold has an intercept of its own.
        for fold in range(folds.max() + 1):
            rows = folds == fold
            crossed[rows] += (X[rows] @ coef).mean(axis=0) - crossed[rows].mean(axis=0)
    full = np.zeros((raw.shape[1], n_scores), np.float32)
    full[used] = coef / (unit or 1.0)
    precisions = np.full(raw.shape[1], penalty)
    precisions[used] += X.power(2).T @ weights
    table = np.hstack([raw[:, kept].toarray(), crossed.astype(raw.dtype)])
    return Projection(kept, full, codes), table, precisions * (unit or 1.0) ** 2


def update_scores(
    projection: Projection, precisions: Array, X: Table, targets: Array, weights: Array
) -> tuple[Projection, Array]:
    """Learn from more rows. The earlier ones hold each weight in place by its precision."""
    (X, used), coef = _compact(_finite(X, projection.codes).astype(float)), projection.weights
    if coef.shape[1] < targets.shape[1]:
        coef = np.pad(coef, [(0, 0), (0, targets.shape[1] - coef.shape[1])])
    start = np.zeros((len(used), targets.shape[1]))
    change = _ridge(X, targets - X @ coef[used], weights, precisions[used], start)
    precisions = overwrite(precisions, used, precisions[used] + X.power(2).T @ weights)
    return replace(projection, weights=overwrite(coef, used, coef[used] + change)), precisions


def _basis(vectors: Array, used: Array, width: int, rank: int) -> Projection:
    """Return the leading directions in the span of some vectors, which are columns."""
    scales, axes = np.linalg.eigh(vectors.T.astype(float) @ vectors)
    leading = np.flatnonzero(scales > 1e-10 * scales[-1])[::-1][:rank]
    weights = np.zeros((width, max(len(leading), 1)), np.float32)
    weights[used, : len(leading)] = vectors @ (axes[:, leading] / np.sqrt(scales[leading]))
    return Projection(np.empty(0, int), weights)


def fit_subspace(X: Table, weights: Array, rank: int, rng: np.random.Generator) -> Projection:
    """Return the leading singular vectors of X."""
    width, (X, used) = X.shape[1], _compact(_finite(X))
    X = (sparse.diags_array(np.sqrt(weights)) @ X / np.abs(X.data).max(initial=1e-300)).astype("f4")
    vectors = X.T @ rng.standard_normal((X.shape[0], rank), np.float32)
    for _ in range(_POWER_STEPS):
        vectors = X.T @ (X @ _basis(vectors, np.arange(len(used)), len(used), rank).weights)
    return _basis(vectors, used, width, rank)


@kernel
def _sweep(
    data: Array, indices: Array, starts: Array, weights: Array, labels: Array, sums: Array
) -> float:
    """Move rows between clusters by Hartigan's rule, and return how much the inertia fell."""
    n_clusters = sums.shape[1]
    masses, squares, dots = np.zeros(n_clusters), np.zeros(n_clusters), np.zeros(n_clusters)
    for i in range(len(labels)):
        masses[labels[i]] += weights[i]
    for j in range(len(sums)):
        for k in range(n_clusters):
            squares[k] += sums[j, k] ** 2
    gain = 0.0
    for i in range(len(labels)):
        home, weight, length = labels[i], weights[i], 0.0
        if masses[home] <= 1.000001 * weight:
            continue
        for k in range(n_clusters):
            dots[k] = 0
        for entry in range(starts[i], starts[i + 1]):
            value, line = weight * data[entry], sums[indices[entry]]
            length += value * value
            for k in range(n_clusters):
                dots[k] += value * line[k]
        without = squares[home] - 2 * dots[home] + length
        loss = squares[home] / masses[home] - without / (masses[home] - weight)
        best, most = home, loss
        for k in range(n_clusters):
            rise = (squares[k] + 2 * dots[k] + length) / (masses[k] + weight)
            if k != home and masses[k] > 0 and rise - squares[k] / masses[k] > most:
                best, most = k, rise - squares[k] / masses[k]
        if best != home:
            gain += most - loss
            squares[home], squares[best] = without, squares[best] + 2 * dots[best] + length
            masses[home], masses[best], labels[i] = (
                masses[home] - weight,
                masses[best] + weight,
                best,
            )
            for entry in range(starts[i], starts[i + 1]):
                sums[indices[entry], home] -= weight * data[entry]
                sums[indices[entry], best] += weight * data[entry]
    return gain


def refit_subspace(X: Table, weights: Array, labels: Array, rank: int) -> Projection:
    """Settle clusters on all the columns of X, and return the span of their centres."""
    width, (X, used) = X.shape[1], _compact(_finite(X).astype(float))
    labels, total = labels.astype(np.intp), weights @ squared_norms(X)
    members = sparse.csr_array((weights, labels, np.arange(len(labels) + 1)))
    sums = (X.T @ members).toarray(order="C")
    for _ in range(_MAX_SWEEPS):
        if _sweep(X.data, X.indices, X.indptr, weights, labels, sums) <= 1e-6 * total:
            break
    return _basis(sums / np.sqrt(np.bincount(labels, weights) + 1e-300), used, width, rank)
