"""Learn an encoder, from all rows at once or from a stream's next chunk."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from skgreedy._core.columns.categorical import more_features
from skgreedy._core.columns.categories import GAP, MAX_CATEGORIES, CategorySums
from skgreedy._core.columns.encoder import EFFECT, FEATURE, MATCH, VALUE, Encoder, new_features
from skgreedy._core.columns.needs import Needs
from skgreedy._core.columns.numeric import RANGE, NumericFitter
from skgreedy._core.columns.projection import Projection, fit_scores, update_scores
from skgreedy._core.columns.values import CATEGORY
from skgreedy._core.moments import Moments
from skgreedy._core.samples import Samples
from skgreedy._core.saving import record
from skgreedy._core.typing import Array, Table

# A sparse matrix is reduced if it would take more than so many numbers when dense, and also more
# than so many times its own entries. A stream is judged as if it had so many rows.
_DENSE_SIZE, _DENSE_FACTOR, _STREAM_ROWS = 1 << 22, 8, 1 << 12


@record
@dataclass(frozen=True)
class ColumnStatistics:
    """What an encoder needs in order to go on learning."""

    # The classes in the order of their first rows, or None for a regression.
    classes: Array | None
    # Outputs are standardised as the first ones were, and weights are relative to the first.
    first_outputs: Moments
    outputs: Moments
    weight_unit: float
    ranges: Array = field(default_factory=lambda: np.empty(0, RANGE))
    categories: dict[int, CategorySums] = field(default_factory=dict)
    # How firmly the weights of a projection's scores are known.
    precisions: Array | None = None

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")  # The solver refuses such targets, by name.
    def of_targets(cls, y: Array, weights: Array) -> ColumnStatistics:
        """Begin with y, which holds class codes or has one column an output."""
        if y.ndim == 1:
            none = Moments.of_nothing(0)
            return cls(np.unique(y), none, none, float(weights.mean()))
        return cls(None, Moments.of(y, weights), Moments.of(y, weights), float(weights.mean()))

    def with_targets(self, y: Array, weights: Array) -> ColumnStatistics:
        if self.classes is None:
            return replace(self, outputs=self.outputs + Moments.of(y, weights))
        counts = np.bincount(y, minlength=self.classes.max() + 1)
        counts[self.classes] = 0
        return replace(self, classes=np.append(self.classes, np.flatnonzero(counts)))

    def keeping(self, encoder: Encoder) -> ColumnStatistics:
        """Return them without the categories that the encoder does not know, which may be IDs."""
        categories = {
            column: sums.take(np.isin(sums.codes, [GAP, *encoder.codes_of(column)]))
            for column, sums in self.categories.items()
        }
        return replace(self, categories=categories | encoder.categories)

    def relabelled(self, new_codes: Array) -> ColumnStatistics:
        return replace(self, classes=new_codes[self.classes])

    def targets(self, y: Array) -> Array:
        """Return standardised outputs, or one column a class."""
        if self.classes is None:
            return (y - self.first_outputs.mean) / self.first_outputs.scale
        return (y[:, None] == self.classes).astype(float)

    def deviations(self, y: Array) -> Array:
        """Return how many standard deviations out each row's target lies. A class lies nowhere."""
        if self.classes is None:
            return (np.abs(y - self.outputs.mean) / self.outputs.scale).max(axis=1)
        return np.zeros(len(y))


def is_wide(table: Table, stream: bool) -> bool:
    """Return whether a table is sparse, and too large to make dense."""
    if not sparse.issparse(table):
        return False
    if stream:
        return _STREAM_ROWS * table.shape[1] > _DENSE_SIZE
    return table.shape[0] * table.shape[1] > max(_DENSE_SIZE, _DENSE_FACTOR * table.nnz)


def _extended(
    encoder: Encoder, stats: ColumnStatistics, rows: Samples, kinds: Array, needs: Needs
) -> tuple[Encoder, ColumnStatistics]:
    """Learn from rows whose table is dense, and whose targets `stats` has met."""
    table, y, weights = rows
    categorical = np.zeros(table.shape[1], bool) if encoder.projection else kinds == CATEGORY
    fitter = NumericFitter(encoder.features, stats.ranges, needs)
    fitter.fit(table, ~categorical, stats.deviations(y))
    parts, categories = [fitter.features], dict(stats.categories)
    baselines = dict(encoder.baselines)
    targets = stats.targets(y) if categorical.any() else np.empty((0, 0))
    # One of two classes says all that the other does.
    links = range(stats.classes is not None and len(stats.classes) == 2, targets.shape[1])
    for column in np.flatnonzero(categorical).tolist():
        sums = CategorySums.of(table[:, column], targets, weights / stats.weight_unit)
        if column in categories:
            sums = categories[column] + sums
            sums = (
                sums.commonest(MAX_CATEGORIES // 2)
                if len(sums.codes) > max(MAX_CATEGORIES, len(categories[column].codes))
                else sums
            )
        elif fitter.is_first and needs.supervised and len(sums.codes) <= 2:
            baselines[column] = float(sums.commonest(1).codes[0])
        categories[column] = sums
        if fitter.can_add:
            own = encoder.features[encoder.features["column"] == column]
            parts.append(more_features(column, own, sums, baselines.get(column), links, needs))
    features = np.concatenate(parts) if len(parts) > 1 else parts[0]
    if not len(features):
        features = new_features(MATCH, [0], low=np.inf)  # Solvers need one, if only of zeros.
    effects = set(features["column"][features["role"] == EFFECT].tolist())
    if effects or features.tobytes() != encoder.features.tobytes():
        used = {column: categories[column] for column in sorted(effects)}
        encoder = Encoder(features, used, baselines, encoder.projection)
    return encoder, replace(stats, ranges=fitter.ranges, categories=categories)


def fit_encoder(
    rows: Samples,
    kinds: Array,
    needs: Needs,
    folds: Callable[[], Array],
    wide: bool,
    projection: Projection | None,
    stream: bool,
) -> tuple[Encoder, ColumnStatistics, Array]:
    """Return an encoder, its statistics, and the rows' features.

    Features that are learned from the targets are cross-fitted, on the `folds`. A `wide` table is
    reduced to scores, unless a `projection` is given.
    """
    table, y, weights = rows
    stats = ColumnStatistics.of_targets(y, weights)
    weights, encoder = (
        weights / stats.weight_unit,
        Encoder(np.empty(0, FEATURE), projection=projection),
    )
    if wide and projection is None:
        projection, table, precisions = fit_scores(
            table, stats.targets(y), weights, folds(), needs.scores, stream
        )
        encoder = replace(encoder, projection=projection)
        stats = replace(stats, precisions=precisions if needs.scores else None)
    else:
        table = encoder.dense(table)
    encoder, stats = _extended(encoder, stats, rows._replace(X=table), kinds, needs)
    X = encoder.encode(table)
    if encoder.categories:
        fold_of, targets = folds(), stats.targets(y)
        for column, sums in encoder.categories.items():
            for held in (fold_of == fold for fold in range(fold_of.max() + 1)):
                others = CategorySums.of(table[:, column], targets, weights * ~held)
                encoder.put_effects(X, held, column, others.effects(table[held, column], sums))
    return encoder, stats, X


def without_levelling(encoder: Encoder, stats: ColumnStatistics) -> Encoder:
    """Lift the limits that `Needs.levels_off` has set, but not those that outliers have."""
    features = encoder.features.copy()
    ranges = stats.ranges[features["column"]]
    numbers = (features["role"] == VALUE) & (features["low"] < features["high"])
    for end, (name, free) in enumerate([("low", -np.inf), ("high", np.inf)]):
        is_margin = np.isinf(ranges["outliers"][:, end]) & (features[name] != ranges[name])
        features[name][numbers & is_margin] = free
    return replace(encoder, features=features)


def update_encoder(
    encoder: Encoder, stats: ColumnStatistics | None, chunk: Samples, kinds: Array, needs: Needs
) -> tuple[Encoder, ColumnStatistics, Array]:
    """As `fit_encoder`, for a stream's next chunk.

    Features that are learned from the targets know only the rows before the chunk.
    """
    table, y, weights = chunk
    stats = stats.with_targets(y, weights) if stats else ColumnStatistics.of_targets(y, weights)
    earlier, dense = stats.categories, encoder.dense(table)
    encoder, stats = _extended(encoder, stats, chunk._replace(X=dense), kinds, needs)
    X = encoder.encode(dense)
    for column, sums in encoder.categories.items():
        effects = np.zeros((len(X), len(sums.mean)))
        if column in earlier:
            effects[:, : len(earlier[column].mean)] = earlier[column].effects(dense[:, column])
        encoder.put_effects(X, slice(None), column, effects)
    if encoder.projection is not None and stats.precisions is not None:
        projection, precisions = update_scores(
            encoder.projection,
            stats.precisions,
            table,
            stats.targets(y),
            weights / stats.weight_unit,
        )
        encoder = replace(encoder, projection=projection)
        stats = replace(stats, precisions=precisions)
    return encoder, stats, X
