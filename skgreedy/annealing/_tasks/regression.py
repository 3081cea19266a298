"""Numbers, predicted by a linear model in each cell. Targets have one column an output."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skgreedy._core.losses import HalfSquaredError, Loss
from skgreedy._core.moments import Moments
from skgreedy._core.tracking import LinearView
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded, Scores, cell_means
from skgreedy.annealing._model.space import Space, by_width
from skgreedy.annealing._tasks.base import Criterion, SupervisedTask

_RIDGE_ROWS = 8192  # Enough for the linear model that annealing starts from.
_PENALTIES = np.logspace(-10, 2, 25)  # Relative to the total variance of the columns.
_ROUNDING_ERROR = 1e-11  # A mean square below this is what float32 leaves of an exact fit.
_UNIT_TOLERANCE = (1, 30)  # Narrow and wide. Only many columns are likely to be of one kind.
_TEMPERATURE = 2.0  # In typical distances to a prototype, so that neighbouring models blend.
_DROPOUT = 0.1  # Keeps a local model from relying on its neighbours.
_BATCH_DROPOUT, _BATCH_HEATING = 0.2, 1.5  # Many passes need more smoothing than one.
_EASY_ERROR = 0.05  # Added to each output's error, or the easiest one would take all prototypes.


def fit_ridge(rows: Embedded) -> Array:
    """Return ridge coefficients on (z, 1), one line an output, by generalised cross-validation."""
    weights = rows.weights / rows.weights.sum()
    z, root = rows.Z[:, :-1].astype(float), np.sqrt(weights)[:, None]
    z_mean, y_mean = weights @ z, weights @ rows.targets
    z, y = (z - z_mean) * root, (rows.targets - y_mean) * root
    if len(z) >= z.shape[1]:
        powers, basis = np.linalg.eigh(z.T @ z)
    else:
        powers, left = np.linalg.eigh(z @ z.T)
        basis = z.T @ left / np.sqrt(np.maximum(powers, 1e-300))
    kept = powers > 1e-12 * powers[-1] + 1e-300
    powers, basis = powers[kept], basis[:, kept]
    moments = basis.T @ (z.T @ y)
    penalties = powers.sum() * _PENALTIES[:, None]
    shrink = powers / (powers + penalties)
    left_over = (y**2).sum(axis=0) - (shrink * (2 - shrink)) @ (moments**2 / powers[:, None])
    freedom = np.maximum(len(z) - 1 - shrink.sum(axis=1), 1e-9)[:, None]
    penalty = penalties[(np.maximum(left_over, 1e-14) / freedom**2).argmin(axis=0), 0]
    slopes = (basis @ (moments / (powers[:, None] + penalty))).T
    return np.column_stack([slopes, y_mean - slopes @ z_mean])


def with_local_models(level: Codebook, rows: Embedded, linear: Array) -> Codebook:
    """Give every prototype the one linear model, shifted to fit the rows of its cell."""
    winners = level.winners(rows.Z)
    weights = rows.weights / rows.weights.mean()
    models = np.tile(linear.astype(rows.Z.dtype), (len(level), 1, 1))
    counts = np.bincount(winners, weights, len(level)) + 1
    for output, residuals in enumerate((rows.targets - rows.Z @ linear.T).T):
        models[:, output, -1] += np.bincount(winners, weights * residuals, len(level)) / counts
    return replace(level, models=models)


@dataclass(frozen=True)
class Regression(SupervisedTask):
    """Annealing places the cells by the squared error. Tuning and validation follow `loss`."""

    loss: Loss = field(default_factory=HalfSquaredError)
    # Local linear models suffer from a far row much sooner than prototypes do.
    outlier_reach = 3
    levels_off = True

    def errors(self, level: Codebook, rows: Embedded) -> tuple[Array, Array]:
        # Doubled, so that the default is the squared error.
        return level.winners(rows.Z), 2 * self.loss(rows.targets, level.blend(rows.Z)).sum(axis=1)

    def output_scales(self, y: Array, weights: Array) -> Array:
        moments = Moments.of(y, weights)
        return np.array([moments.mean, moments.scale])

    def standardise(self, y: Array, scales: Array | None) -> Array:
        assert scales is not None
        return (y - scales[0]) / scales[1]

    def as_vectors(self, y: Array) -> Array:
        return y

    def unit_tolerance(self, width: int) -> float:
        return by_width(width, *_UNIT_TOLERANCE)

    def labels(self, y: Array) -> Array:
        return np.zeros(len(y), np.int32)

    def criterion(self, rows: Embedded, rng: np.random.Generator) -> Criterion:
        """Split the cells that one linear model, shifted in each, fits worst."""
        linear = fit_ridge(rows.take(rng.permutation(len(rows.Z))[:_RIDGE_ROWS]))
        residuals = rows.targets - rows.Z @ linear.T

        def measure(level: Codebook, cells: Array, weights: Array) -> tuple[float, Array]:
            shifts = cell_means(residuals, weights, cells, len(level))[0]
            squares = ((residuals - shifts[cells]) ** 2).mean(axis=1)
            needs = np.bincount(cells, weights * squares, len(level))
            return float(needs.sum()), needs * (needs.sum() > _ROUNDING_ERROR)

        return Criterion(measure, lambda level: with_local_models(level, rows, linear))

    def start_tuning(
        self, level: Codebook, sample: Embedded, distance: float
    ) -> tuple[Codebook, dict[str, Any]]:
        residual = float(np.sqrt(self.errors(level, sample)[1].mean()))
        settings = {"dropout": _DROPOUT, "residual": residual}
        return replace(level, temperature=_TEMPERATURE * distance), settings

    def for_batch(self, level: Codebook, optimizer: Any) -> Codebook:
        optimizer.dropout = _BATCH_DROPOUT
        return level.heated(_BATCH_HEATING)

    def gradient(
        self, level: Codebook, scores: Scores, rows: Embedded, by_rows: bool = False
    ) -> tuple[Array, dict[str, Array]]:
        return self._gradient(level, scores, rows, by_rows, balanced=True)

    def exact_gradient(
        self, level: Codebook, scores: Scores, rows: Embedded
    ) -> tuple[Array, dict[str, Array]]:
        errors, slopes = self._gradient(level, scores, rows, by_rows=False, balanced=False)
        return errors / 2, slopes

    def _gradient(
        self, level: Codebook, scores: Scores, rows: Embedded, by_rows: bool, balanced: bool
    ) -> tuple[Array, dict[str, Array]]:
        shares, values = scores.associate(), level.local_values(rows.Z)
        blended, y = np.einsum("kb,kmb->mb", shares, values), rows.targets.T.astype(shares.dtype)
        pulls, errors = -self.loss.gradient(y, blended) * rows.weights, 2 * self.loss(y, blended)
        if balanced and len(y) > 1:
            # Each output counts by its own error, or a noisy one would place the cells.
            sizes = errors @ rows.weights / rows.weights.sum() + _EASY_ERROR
            pulls *= (sizes.min() / sizes)[:, None]
        by_values = (shares[:, None] * pulls).reshape(-1, len(rows.Z))
        slopes = {"models": (by_values @ rows.Z).reshape(len(level), len(pulls), -1)}
        if by_rows and level.models is not None:
            slopes["rows"] = by_values.T @ level.models.reshape(len(by_values), -1)[:, :-1]
        values -= blended
        shares *= np.einsum("kmb,mb->kb", values, pulls)
        return errors.sum(axis=0), slopes

    def validate(self, level: Codebook, held_out: Embedded) -> tuple[float, float]:
        """The loss is a geometric mean over the outputs, so that each counts by its own error."""
        losses = 2 * self.loss(held_out.targets, level.blend(held_out.Z))
        means = np.average(losses, axis=0, weights=held_out.weights)
        return 1.0, _EASY_ERROR * float(np.expm1(np.log1p(means / _EASY_ERROR).mean()))

    def raw_outputs(self, level: Codebook, rows: Embedded) -> Array:
        return level.blend(rows.Z)

    def linear_view(self, level: Codebook, rows: Embedded) -> LinearView:
        y = self.standardise(rows.targets, level.outputs)
        return LinearView(rows.Z, level.blend(rows.Z), y, np.ones(y.shape))

    def tilted(self, level: Codebook, coef: Array) -> Codebook:
        return level.with_terms(level.models + coef)

    def linear_level(self, space: Space, coef: Array, rows: Embedded) -> Codebook:
        mean, mass = cell_means(rows.Z, rows.weights, np.zeros(len(rows.Z), int), 1)
        level = Codebook.of(space, mean[:, :-1].astype(space.precision), mass, 1.0)
        return replace(level, models=coef.T[None].astype(space.precision, order="C"))

    def finished(
        self, level: Codebook, rows: Embedded, gains: Array, rng: np.random.Generator
    ) -> Codebook:
        """Give the outputs that gain nothing from the cells one model in all of them."""
        if gains.all() or level.models is None:
            return level
        linear = fit_ridge(rows.take(slice(0, None, 1 + len(rows.Z) // _RIDGE_ROWS)))
        models = np.where(gains[:, None], level.models, linear)
        return replace(level, models=models.astype(level.models.dtype))

    def loss_of_one_row(self, mean_loss: float) -> float:
        return 2 * mean_loss

    def as_metric(self, mean_loss: float) -> float:
        return mean_loss**0.5
