"""The methods and fitted attributes that the greedy regressors share."""

from collections.abc import Iterator

import numpy as np

from skgreedy._core.distributed.lazy import lazy_on_dask
from skgreedy._core.targets import Regressor
from skgreedy._core.typing import Array, Data
from skgreedy.greedy._base import GreedyEstimator
from skgreedy.greedy.rules._pure import PureRule
from skgreedy.greedy.solvers._rule import RuleSolver


class GreedyRegressor(GreedyEstimator, Regressor):
    @property
    def _takes_any_outputs(self) -> bool:
        return isinstance(self._solver(), RuleSolver)

    def _start_or_resume(self, resume: bool) -> None:
        super()._start_or_resume(resume)
        # Here too, since a stream's waiting rows reach the solver only later. Small sizes, which
        # always pass, are spared the time to make a solver.
        is_large = (self._size or 0) > PureRule.size_limit
        if is_large and isinstance(solver := self._solver(), RuleSolver):
            solver.check_size(n_rows=0)

    @property
    def atom_coef_(self) -> Array:
        return self._like_target(self._model.coef)

    @property
    def intercept_(self) -> Array:
        return self._like_target(self._model.intercept)

    def _by_column(self, slopes: Array) -> Array:
        return self._like_target(self._encoder.slopes(slopes, self.n_features_in_), axis=0)

    @property
    def coef_(self) -> Array:
        if getattr(self._model, "dictionary", None) != "features":
            raise AttributeError(
                "coef_ exists only with dictionary='features' and the squared error."
            )
        return self._by_column(self._model.gradient(np.zeros((1, len(self._encoder.features))))[0])

    @property
    def variation_norm_(self) -> Array:
        return np.abs(self.atom_coef_).sum(axis=0)

    @property
    def residual_norms_(self) -> Array:
        return self._model.residual_norms

    @lazy_on_dask
    def predict(self, X: Data) -> Array:
        """Predict the target of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._like_target(self._apply(self._outputs, X))

    def _outputs(self, X: Array) -> Array:
        return self._in_blocks(self._model.predict, X)

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield the predictions made with the first 1, 2, ... `n_atoms_` of the final atoms.

        With one dictionary and the squared error, each stage has coefficients fitted for its own
        atoms. Otherwise every stage uses the final model's coefficients.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Yields
        ------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        X = self._read(X)
        return map(self._like_target, self._model.stages(X))

    @lazy_on_dask
    def predict_gradient(self, X: Data) -> Array:
        """Return the derivative of the prediction with respect to each feature.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features) or (n_samples, n_outputs, n_features)
        """
        table, encoder = self._read_table(X), self._encoder
        gradient = self._model.gradient(encoder.transform(table)) * encoder.follows(table)[:, None]
        return self._like_target(encoder.slopes(gradient, self.n_features_in_), axis=1)

    def to_expression(self) -> str | list[str]:
        """Return the model as a formula that `sympy.sympify` reads.

        Columns are called x0, x1, ..., or ``Symbol('name')`` if X had column names. A
        symbol such as ``Symbol('city=Oslo')`` or ``Symbol('age is missing')`` stands for 0 or 1.

        Returns
        -------
        formula : str, or a list with one for each output
        """
        formulas = self._formulas()
        return formulas if self._output_shape_ else formulas[0]
