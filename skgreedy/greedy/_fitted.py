"""What a greedy regressor can do once it is fitted."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from skgreedy._core.base import Estimator
from skgreedy._core.parallel import row_blocks
from skgreedy._core.progress import progress
from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import check_table
from skgreedy.greedy._columns import FeatureDictionary
from skgreedy.greedy._dictionary import Dictionary
from skgreedy.greedy._expansion import Expansion
from skgreedy.greedy._halfspaces import HalfSpaceDictionary, StumpDictionary
from skgreedy.greedy._ridges import RidgeDictionary, SigmoidDictionary, sum_expression

DICTIONARIES: dict[str, Dictionary] = {
    "relu": RidgeDictionary(),
    "heaviside": HalfSpaceDictionary(),
    "sigmoid": SigmoidDictionary(),
    "stump": StumpDictionary(),
    "features": FeatureDictionary(),
}


class GreedyModel(MultiOutputMixin, RegressorMixin, Estimator):
    """A sum of atoms, with its fitted attributes."""

    dictionary: str | Dictionary
    verbose: bool
    _dictionary_: str | Dictionary
    _flat_target_: bool
    clip_limits_: Array

    def _adopt_dictionary(self) -> None:
        # A name is stored as a name, which keeps private classes out of pickles.
        if isinstance(self.dictionary, Dictionary):
            self.dictionary._check_parameters()
        self._dictionary_ = deepcopy(self.dictionary)

    @property
    def _atoms_source(self) -> Dictionary:
        chosen = self._dictionary_
        return DICTIONARIES[chosen] if isinstance(chosen, str) else chosen

    def _like_target(self, values: Array, axis: int = -1) -> Array:
        """Drop the axis of outputs if y had none."""
        return values.squeeze(axis)[()] if self._flat_target_ else values

    def _publish(self, expansion: Expansion, stage_errors: Array, stop_reason: str) -> None:
        self._expansion_ = expansion
        self.atoms_ = expansion.atoms
        self.n_atoms_ = len(expansion.atoms)
        self.atom_coef_ = self._like_target(expansion.coef)
        self.intercept_ = self._like_target(expansion.intercept)
        self.variation_norm_ = self._like_target(np.abs(expansion.coef).sum(axis=0))
        self.residual_norms_ = np.sqrt(stage_errors.mean(axis=1))
        self.stop_reason_ = stop_reason
        if self._dictionary_ == "features":
            self.coef_ = self._like_target(self._gradient(np.zeros((1, self.n_features_in_)))[0], 0)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_expansion_")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit or partial_fit first."
            )

    def _check_rows(self, X: Data) -> Array:
        self._check_fitted()
        return check_table(self, X, reset=False)

    def _clipped(self, X: Array) -> Array:
        return np.clip(X, *self.clip_limits_) if np.isfinite(self.clip_limits_).any() else X

    def predict(self, X: Data) -> Array:
        """Return the model's value on each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        X = self._check_rows(X)
        predicted = np.empty((len(X), len(self._expansion_.y_mean)))
        blocks = row_blocks(len(X), 1, block_bytes=1 << 16)
        for rows in progress(blocks, self.verbose and len(blocks) > 1, "Predicting"):
            predicted[rows] = self._expansion_.predict(self._atoms_source, self._clipped(X[rows]))
        return self._like_target(predicted)

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield the predictions made with the first 1, 2, ... `n_atoms_` of the final atoms.

        Each stage has the coefficients that the rule gives to those atoms alone.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Yields
        ------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        X = self._check_rows(X)
        return map(self._like_target, self._expansion_.stages(self._atoms_source, self._clipped(X)))

    def _gradient(self, X: Array) -> Array:
        atoms, coef = self.atoms_, self._expansion_.coef
        gradient = np.zeros((len(X), coef.shape[1], X.shape[1]))
        for rows in row_blocks(len(X) if len(atoms) else 0, 16 * len(atoms), min_rows=256):
            for output, column in enumerate(coef.T):
                gradient[rows, output] = self._atoms_source.gradient(X[rows], atoms, column)
        return gradient

    def predict_gradient(self, X: Data) -> Array:
        """Return the derivative of the prediction with respect to each column.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features) or (n_samples, n_outputs, n_features)
        """
        X = self._check_rows(X)
        gradient = self._gradient(clipped := self._clipped(X))
        gradient *= (clipped == X)[:, None]
        return self._like_target(gradient, axis=1)

    def to_expression(self) -> str | list[str]:
        """Return the model as a formula that `sympy.sympify` reads.

        Columns are called x0, x1, ..., or ``Symbol('name')`` if X had column names.

        Returns
        -------
        formula : str, or a list with one for each output
        """
        self._check_fitted()
        if hasattr(self, "feature_names_in_"):
            names = [f"Symbol({str(name)!a})" for name in self.feature_names_in_]
        else:
            names = [f"x{column}" for column in range(self.n_features_in_)]
        for function, limits in zip(("Max", "Min"), self.clip_limits_.tolist(), strict=True):
            for column in np.flatnonzero(np.isfinite(limits)):
                names[column] = f"{function}({names[column]}, {limits[column]!r})"
        atoms = [self._atoms_source.expression(atom, names) for atom in self.atoms_]
        table = np.vstack([self._expansion_.intercept, self._expansion_.coef]).T.tolist()
        formulas = [
            sum_expression([repr(intercept), *map("{!r}*({})".format, coef, atoms)])
            for intercept, *coef in table
        ]
        return formulas[0] if self._flat_target_ else formulas
