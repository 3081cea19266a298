"""The questions that solvers ask. A new kind of target is a new subclass, and no new solver."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from skgreedy._core.losses import Loss
from skgreedy._core.tracking import LinearView
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded, Scores
from skgreedy.annealing._model.space import Space


class Task(ABC):
    # The key of the error in `history_`.
    error_name: ClassVar[str] = "error"
    # Values this many ranges outside their column's range are clipped. None takes all as they are.
    outlier_reach: ClassVar[float | None] = None
    levels_off: ClassVar[bool] = False

    # Reads, from a level, the prototype that answers for each row.
    winners = staticmethod(Codebook.winners)

    @abstractmethod
    def errors(self, level: Codebook, rows: Embedded) -> tuple[Array, Array]:
        """Return each row's winner, and its error."""

    def outcomes(self, level: Codebook, rows: Embedded) -> tuple[Array, Array]:
        """Return what `errors` does, for a finished level and as the user will see it."""
        return self.errors(level, rows)

    def standardise(self, y: Array, scales: Array | None) -> Array:
        return y

    def error_unit(self, level: Codebook) -> float:
        """Return the factor from `errors` to the units that the user sees."""
        return 1.0

    def mean_error(self, level: Codebook) -> float:
        """Return the mean error that a level has tallied, in the user's units."""
        return float(level.errors.sum() / max(level.masses.sum(), 1e-300) * self.error_unit(level))


class Criterion(NamedTuple):
    """What guides one run of annealing."""

    # (prototypes, each row's cell, its weight) -> (the error, each cell's need for a split)
    measure: Callable[[Codebook, Array, Array], tuple[float, Array]]
    # Gives annealed prototypes whatever else they need in order to predict.
    complete: Callable[[Codebook], Codebook] = lambda level: level


class SupervisedTask(Task):
    """The methods are in the order in which `fit` calls them. The defaults leave things alone."""

    # What judges `raw_outputs` against `as_vectors`.
    loss: Loss
    # Whether the scores are calibrated. The learned metric must then leave their scale alone.
    calibrates: ClassVar[bool] = False

    def output_scales(self, y: Array, weights: Array) -> Array | None:
        """Return what `standardise` needs. A codebook keeps it, as `outputs`."""
        return None

    @abstractmethod
    def as_vectors(self, y: Array) -> Array:
        """Return a vector a row, whose mean over some rows is a prediction for them."""

    @abstractmethod
    def unit_tolerance(self, width: int) -> float:
        """Return by what factor columns' ranges may differ, for their own units to be tried."""

    @abstractmethod
    def labels(self, y: Array) -> Array:
        """Return each row's label. In annealing, a row meets only the prototypes of its label."""

    @abstractmethod
    def criterion(self, rows: Embedded, rng: np.random.Generator) -> Criterion: ...

    @abstractmethod
    def start_tuning(
        self, level: Codebook, sample: Embedded, distance: float
    ) -> tuple[Codebook, dict[str, Any]]:
        """Return the level to tune, and the optimizer's settings. `distance` is a typical row's."""

    @abstractmethod
    def for_batch(self, level: Codebook, optimizer: Any) -> Codebook:
        """Regularise more than a stream does, which sees each row only once."""

    def weighting(self, level: Codebook, held_out: Embedded) -> float:
        """Return a factor on the steps of the columns' weights, for a level not yet tuned."""
        return 1.0

    def sampling_odds(self, errors: Array) -> Array:
        """Return how likely rows with these errors are to be drawn in a pass of fine-tuning."""
        return np.ones_like(errors)

    @abstractmethod
    def gradient(
        self, level: Codebook, scores: Scores, rows: Embedded, by_rows: bool = False
    ) -> tuple[Array, dict[str, Array]]:
        """Turn `scores`, in place, into the slope of minus the loss with respect to them.

        Return each row's error, and the slopes of the task's own fields of the codebook. With
        `by_rows`, add as "rows" any slope in the rows that does not go through the scores.
        """

    @abstractmethod
    def exact_gradient(
        self, level: Codebook, scores: Scores, rows: Embedded
    ) -> tuple[Array, dict[str, Array]]:
        """As `gradient`, but return each row's loss, of which the slopes are the derivatives."""

    @abstractmethod
    def validate(self, level: Codebook, held_out: Embedded) -> tuple[float, float]:
        """Return the factor on the scores that calibrates them, and the loss after it."""

    @abstractmethod
    def raw_outputs(self, level: Codebook, rows: Embedded) -> Array:
        """Return the predictions in the form that `loss` takes."""

    @abstractmethod
    def linear_level(self, space: Space, coef: Array, rows: Embedded) -> Codebook:
        """Return prototypes whose raw outputs are ``rows.Z @ coef``."""

    @abstractmethod
    def finished(
        self, level: Codebook, rows: Embedded, gains: Array, rng: np.random.Generator
    ) -> Codebook:
        """Put the last touch to a tuned level. `gains` tells by output whether it beat a line."""

    @abstractmethod
    def linear_view(self, level: Codebook, rows: Embedded) -> LinearView:
        """Return rows, whose targets are not yet standardised, as a stream's tracker needs them."""

    @abstractmethod
    def tilted(self, level: Codebook, coef: Array) -> Codebook:
        """Return the level whose raw outputs are greater by ``Z @ coef.T``."""

    def untuned(self, level: Codebook, sample: Embedded) -> Codebook:
        """Make annealed prototypes fit to predict without fine-tuning."""
        return level

    @abstractmethod
    def loss_of_one_row(self, mean_loss: float) -> float:
        """Return how much one unlucky held-out row adds to the total loss."""

    def as_metric(self, mean_loss: float) -> float:
        """Turn the loss that `validate` returns into the metric of `loss`."""
        return mean_loss
