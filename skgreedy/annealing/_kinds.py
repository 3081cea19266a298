"""What the supervised estimators share, and what the two classifiers do."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from skgreedy._core.distributed.lazy import lazy_on_dask
from skgreedy._core.distributed.passes import Passes
from skgreedy._core.distributed.refit import refit
from skgreedy._core.samples import Samples
from skgreedy._core.targets import Classifier, Supervised
from skgreedy._core.tracking import LinearView
from skgreedy._core.typing import Array, Data
from skgreedy.annealing._base import AnnealingModel
from skgreedy.annealing._model import readers
from skgreedy.annealing._model.codebook import Codebook, Embedded
from skgreedy.annealing._model.predictor import PrototypeModel, route
from skgreedy.annealing._solvers.online_classes import ClassifierStream
from skgreedy.annealing._solvers.refit import Prototypes
from skgreedy.annealing._tasks.base import SupervisedTask
from skgreedy.annealing._tasks.classification import Classification


class SupervisedModel(Supervised, AnnealingModel):
    _task: ClassVar[SupervisedTask]

    def _refitted(self, level: Codebook, passes: Passes) -> Codebook:
        fine_tune = self._settings(level.width).fine_tune
        return refit(Prototypes(level, self._task, fine_tune, passes.sample), passes)

    def _view(self, rows: Samples) -> LinearView:
        *above, last = self._model_.levels
        Z, beam = last.space.embed(rows.X), route(above, rows.X, self._beam_width())
        return self._task.linear_view(last, Embedded(Z, rows.y, rows.weights, beam))

    def _tilted(self, coef: Array) -> PrototypeModel:
        return self._model_.with_last(self._task.tilted(self._model_.levels[-1], coef))


class PrototypeClassifier(Classifier, SupervisedModel):
    _task = Classification()
    _stream = ClassifierStream

    def _relabelled(self, model: Any, state: Any, new_codes: Array) -> tuple[Any, Any]:
        return model.relabelled(new_codes), state.relabelled(new_codes)

    def _names(self, labels: Array) -> Array:
        return self.classes_[labels]

    @lazy_on_dask
    def predict_proba(self, X: Data) -> Array:
        """Return each class's probability: a sample's soft assignment to that class's prototypes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._apply(self._outputs, X)

    @lazy_on_dask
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

    @lazy_on_dask
    def score_samples(self, X: Data) -> Array:
        """Return a score that is higher for samples like the training data, to detect novelty.

        It is the log density, up to a constant, of a mixture with a component at each prototype.
        Set a threshold from a low quantile of the scores of known samples.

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
