"""The greedy models in ONNX. As in Python, they work in double precision."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import numpy_helper

from skgreedy._core.typing import Array
from skgreedy.export._graph import Tensor, concatenate
from skgreedy.greedy._expansion import GreedyModel
from skgreedy.greedy.dictionaries import (
    BoxDictionary,
    FeatureDictionary,
    HalfSpaceDictionary,
    RidgeDictionary,
    SigmoidDictionary,
    StumpDictionary,
    resolve,
)
from skgreedy.greedy.mixed._bends import FARTHEST, SOFT_LIMIT
from skgreedy.greedy.mixed._boxes import BoxTerm


def _project(X: Tensor, atoms: Array) -> Tensor:
    return X @ atoms[:, :-1].T + atoms[:, -1]


def _rectified(X: Tensor, atoms: Array, dictionary: RidgeDictionary) -> Tensor:
    values = _project(X, atoms).clip(0)
    return values.apply("Pow", dictionary.power) if dictionary.power > 1 else values


def _boxes(X: Tensor, atoms: Array, _: Any) -> Tensor:
    columns, cuts, sides = atoms.reshape(len(atoms), -1, 3).T
    met = (X.take(columns) > np.where(sides, cuts, -np.inf)).equals(sides >= 0)
    return met.astype(np.float32).reduce("Min", 1)


# By exact class, since a user's subclass may evaluate its atoms in another way.
_DICTIONARIES: dict[type, Callable[[Tensor, Array, Any], Tensor]] = {
    RidgeDictionary: _rectified,
    SigmoidDictionary: lambda X, atoms, _: _project(X, atoms).apply("Sigmoid"),
    HalfSpaceDictionary: lambda X, atoms, _: _project(X, atoms) >= 0,
    StumpDictionary: lambda X, atoms, _: (X.take(atoms[:, 0]) - atoms[:, 1]) * atoms[:, 2] >= 0,
    FeatureDictionary: lambda X, atoms, _: X.take(atoms[:, 0]) * atoms[:, 1],
    BoxDictionary: _boxes,
}


def _atoms(X: Tensor, atoms: Array, name: Any) -> Tensor:
    if type(dictionary := resolve(name)) not in _DICTIONARIES:
        raise TypeError(
            f"The dictionary {type(dictionary).__name__} is Python code, which ONNX cannot hold. "
            "Fit with one of skgreedy's own dictionaries, or save the model with pickle."
        )
    return _DICTIONARIES[type(dictionary)](X, atoms, dictionary).astype(float)


def _bends(X: Tensor, bends: Array) -> Tensor:
    reach = np.where(bends["is_ramp"], 1, FARTHEST)
    t = ((X.take(bends["column"]) - bends["origin"]) * bends["gain"]).clip(-reach, reach)
    return t / (t * t * np.where(bends["is_ramp"], 0, SOFT_LIMIT**-2) + 1).apply("Sqrt")


def _soft_ridges(X: Tensor, term: Any) -> Tensor:
    t = _bends(X, term.bends) @ term.directions.T + term.offsets
    return t * (t / (t * t + 1).apply("Sqrt") + 1) * 0.5


def _waves(X: Tensor, term: Any) -> Tensor:
    phases = ((X - term.centre) * term.gain) @ term.frequencies.T
    # ONNX Runtime long had a sine in double precision, but no cosine.
    return concatenate([phases + np.pi / 2, phases]).apply("Sin")


_TERMS: dict[str, Callable[[Tensor, Any], Tensor]] = {
    "linear": lambda X, term: _project(X, term.atoms),
    "bend": lambda X, term: _bends(X, term.bends),
    "ridge": _soft_ridges,
    "wave": _waves,
    "dictionary": lambda X, term: _atoms(X, term.atoms, term.dictionary),
}


def _forest(X: Tensor, term: BoxTerm) -> Tensor:
    """Return the sum of the boxes, as the trees in which they were found."""
    starts, links, columns, cuts = term._trees
    sizes, values = np.diff(starts), term.leaf_values
    trees = np.arange(len(sizes))
    # A tree has a root, and two more nodes for each split.
    roots, counts = 2 * starts[:-1] + trees, 2 * sizes + 1
    features, below = np.zeros((2, counts.sum()), int)
    thresholds, leaves = np.zeros(counts.sum()), []
    for start, size, root in zip(starts.tolist(), sizes.tolist(), roots.tolist(), strict=False):
        node_of = [0]
        for split in range(start, start + size):
            parent, above = divmod(int(links[split]), 2)
            node, child = root + node_of[parent], 2 * len(node_of) - 1
            features[node], thresholds[node], below[node] = columns[split], cuts[split], child
            node_of[parent] = child + 1 - above
            node_of.append(child + above)
        leaves += node_of
    n_outputs = values.shape[1]
    fields = {
        "nodes_treeids": trees.repeat(counts),
        "nodes_nodeids": np.arange(counts.sum()) - roots.repeat(counts),
        "nodes_featureids": features,
        "nodes_modes": np.where(below, "BRANCH_LEQ", "LEAF"),
        "nodes_truenodeids": below,
        "nodes_falsenodeids": below + (below > 0),
        "target_treeids": trees.repeat((sizes + 1) * n_outputs),
        "target_nodeids": np.repeat(leaves, n_outputs),
        "target_ids": np.tile(np.arange(n_outputs), len(leaves)),
        "target_weights": values.ravel(),
    }
    return X.apply(
        "TreeEnsembleRegressor",
        dtype=np.float32,
        op_domain="ai.onnx.ml",
        op_version=3,
        n_targets=n_outputs,
        nodes_values_as_tensor=numpy_helper.from_array(thresholds),
        **{name: field.tolist() for name, field in fields.items()},
    ).astype(float)


def raw_outputs(model: Any, X: Tensor) -> Tensor:
    """Return a `GreedyModel`'s predictions, or a `MixedModel`'s before their link function."""
    if not model.n_atoms:
        return X.filled(0, len(model.intercept)) + model.intercept
    if isinstance(model, GreedyModel):
        return _atoms(X, model.expansion.atoms, model.dictionary) @ model.coef + model.intercept
    first, *others = (
        _forest(X, term) if term.kind == "box" else _TERMS[term.kind](X, term) @ term.coef
        for term in model.terms
        if len(term.coef)
    )
    return sum(others, first) * model.units + model.intercept


def predictions(estimator: Any, X: Tensor, _: np.dtype) -> Tensor:
    raw = raw_outputs(model := estimator._model, X)
    if getattr(model, "loss", None) == "poisson":
        return raw.clip(high=np.log(np.finfo(float).max) / 2).apply("Exp")
    return raw


def probabilities(estimator: Any, X: Tensor, _: np.dtype) -> Tensor:
    logits = raw_outputs(estimator._model, X)
    if (n_classes := len(estimator.classes_)) <= 2:
        logits = logits @ np.arange(n_classes)[None]
    return logits.apply("Softmax")
