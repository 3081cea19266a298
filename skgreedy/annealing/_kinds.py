"""What the flat classifier and the tree share: the task, and the answers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skgreedy._core.chunks import concatenate
from skgreedy._core.samples import Samples
from skgreedy._core.targets import Classifier
from skgreedy._core.typing import Array, Data, Table
from skgreedy.annealing._base import AnnealingModel
from skgreedy.annealing._model import readers
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._solvers.online_classes import ClassifierStream
from skgreedy.annealing._tasks.classification import Classification


class PrototypeClassifier(Classifier, AnnealingModel):
    _task = Classification()
    _stream = ClassifierStream

    def _relabelled(self, model: Any, state: Any, new_codes: Array) -> tuple[Any, Any]:
        return model.relabelled(new_codes), state.relabelled(new_codes)

    def _finish_call(self, table: Table, weights: Array) -> None:
        """Make a class predictable from its first row on, though that row waits for its chunk."""
        waiting, stream = self._training_.chunker.waiting, self._training_.solver
        if not waiting:
            return
        *above, last = self._levels
        labels = waiting[-1][1]
        known = np.bincount(last.labels, minlength=len(self.classes_))[labels].all()
        if not known or len(last) > len(stream.levels[-1]):
            rows = Samples(*concatenate(waiting))
            rows = rows._replace(X=self._encoder_.transform(rows.X))
            last = stream.with_waiting_classes(rows, self._settings(rows.X.shape[1]))
            self._model_ = replace(self._model_, levels=[*above, last])

    def _names(self, labels: Array) -> Array:
        return self.classes_[labels]

    def predict_proba(self, X: Data) -> Array:
        """Return each class's probability: the association, summed over its prototypes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return self._apply(self._outputs, X)

    def predict_log_proba(self, X: Data) -> Array:
        """Return the logarithm of `predict_proba`, which is never 0.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.log(self.predict_proba(X))

    def score_samples(self, X: Data) -> Array:
        """Return a score that is higher for rows like the training rows, to detect novelty.

        It is the log density of the prototypes' mixture under the learned metric, but for a
        constant. Set a threshold from a low quantile of the scores of known rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._apply(partial(self._answer, readers.familiarity), X)

    def _outputs(self, X: Array) -> Array:
        return self._answer(partial(readers.posterior, len(self.classes_)), X)

    def _predict(self, X: Array, levels: list[Codebook]) -> Array:
        return self.classes_[
            self._answer(partial(readers.likeliest_class, len(self.classes_)), X, levels)
        ]
