"""A set of prototypes and the one rule that associates rows with them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from skgreedy._core.parallel import row_blocks
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._model import kernels
from skgreedy.annealing._model.space import Space

# The share of every posterior that is spread evenly, since an outlier may be of any class.
SMOOTHING = 5e-4
# What a place in a beam costs the others of its class, so that rival classes get one too.
REPEAT_PENALTY = 3.0
# Rows with a smaller share, of the largest, are left out of a sum if that makes it sparse.
_NEGLIGIBLE_SHARE = 1e-3
_ALL = np.zeros((0, 0), np.int32)


class Scores(NamedTuple):
    """Log association, up to a constant a row, of shape (candidates, rows)."""

    values: Array
    # The prototype behind each value. Empty when every row meets every prototype, in order.
    prototypes: Array = _ALL

    def per_candidate(self, attribute: Array) -> Array:
        """Spread one value a prototype so that it broadcasts against `values`."""
        return attribute.take(self.prototypes) if self.prototypes.size else attribute[:, None]

    def winners(self) -> Array:
        best = kernels.best_of(self.values)[0]
        return self.prototypes[best, np.arange(len(best))] if self.prototypes.size else best

    def of_class(self, labels: Array, targets: Array, rows: Array | slice = slice(None)) -> Scores:
        """Return the scores of these rows, with the candidates of other classes absent."""
        prototypes = self.prototypes[:, rows] if self.prototypes.size else _ALL
        part = Scores(self.values[:, rows], prototypes)
        own = part.per_candidate(labels) == targets[rows]
        return Scores(np.ascontiguousarray(np.where(own, part.values, kernels.ABSENT)), prototypes)

    def best(self, count: int, classes: Array | None = None) -> Array:
        """Return each row's `count` best prototypes, padded with -1. This spoils `values`.

        Given their `classes`, each pick counts against its class, so that rivals get a place too.
        """
        kinds = _ALL
        if classes is not None and count > 1:
            kinds = np.require(
                np.broadcast_to(self.per_candidate(classes), self.values.shape), None, ["C", "W"]
            )
        beam = np.empty((min(count, len(self.values)), self.values.shape[1]), np.int32)
        kernels.take_best(self.values, self.prototypes, kinds, REPEAT_PENALTY, beam)
        return beam

    def associate(self, weights: Array | None = None) -> Array:
        """Turn `values`, in place, into each candidate's share of each row, and return them."""
        if weights is None:
            weights = np.ones(self.values.shape[1], self.values.dtype)
        kernels.associate(self.values, weights)
        return self.values

    def sum_rows(self, Z: Array, n_prototypes: int) -> Array:
        """Return, for each prototype, the sum of the rows weighted by `values`."""
        if not self.prototypes.size and Z.shape[1] < 256:
            return self.values @ Z
        sizes = np.abs(self.values)
        floor = _NEGLIGIBLE_SHARE * float(sizes.max())
        if not self.prototypes.size and np.count_nonzero(sizes > floor) > sizes.size / 10:
            return self.values @ Z
        sums = np.zeros((n_prototypes, Z.shape[1]), Z.dtype)
        kernels.add_rows(self.values, self.prototypes, Z, floor, sums)
        return sums


@record
@dataclass(frozen=True)
class Codebook:
    """Prototypes, associated with a row x in proportion to exp(bias - d(x, mu) / temperature).

    A flat model is one codebook. A tree has one a level, sorted by parent.
    """

    space: Space
    points: Array
    labels: Array
    parents: Array
    # The weight of the rows that each prototype stands for.
    masses: Array
    # The weighted error, or distortion, of those rows.
    errors: Array
    bias: Array
    temperature: float
    # What fine-tuning learned of the metric: a log weight a column, and a matrix that mixes them.
    log_weights: Array | None = None
    mixing: Array | None = None
    # For regression: a linear function of (z, 1) for each prototype and standardised output,
    # and the outputs' means and standard deviations, in two lines.
    models: Array | None = None
    outputs: Array | None = None
    # Whether a class has the share of its best prototype alone, so that the nearest one decides.
    nearest_only: bool = False
    # Whether the scores are those of a fine-tuned class posterior.
    tuned_classes: bool = False
    smoothing: float = SMOOTHING
    # In a stream: a linear function of (z, 1) for each class, that is added to its scores.
    tilt: Array | None = None

    @classmethod
    def of(
        cls,
        space: Space,
        points: Array,
        masses: Array,
        temperature: float,
        labels: Array | None = None,
    ) -> Codebook:
        """Return prototypes with no parent and no bias."""
        zeros = np.zeros(len(points), np.int32)
        labels = zeros if labels is None else labels.astype(np.int32)
        errors, bias = np.zeros(len(points)), np.zeros(len(points), points.dtype)
        masses = masses.astype(float)
        return cls(space, points, labels, zeros, masses, errors, bias, float(temperature))

    def __len__(self) -> int:
        return len(self.points)

    @property
    def width(self) -> int:
        return self.points.shape[1]

    def widened(self, columns: Array) -> Codebook:
        """Take on the last of these columns, in which the prototypes and models are 0."""
        width, new = self.width, (0, len(columns) - self.width)
        fields: dict[str, Any] = {"points": np.pad(self.points, [(0, 0), new])}
        if self.log_weights is not None:
            fields["log_weights"] = np.pad(self.log_weights, new)
        if self.mixing is not None:
            fields["mixing"] = block_diag(self.mixing, np.eye(new[1], dtype=self.mixing.dtype))
        if self.models is not None:
            fields["models"] = np.insert(self.models, [width] * new[1], 0, axis=2)
        return replace(self, space=self.space.widened(columns), **fields) if new[1] else self

    def moved_to(self, space: Space) -> Codebook:
        """Return the same prototypes in other coordinates, without what fine-tuning learned."""
        points = space.locate(self.space.restore(self.points))
        bare = Codebook.of(space, points, self.masses, self.temperature, self.labels)
        return replace(bare, parents=self.parents, errors=self.errors)

    def take(self, chosen: Array) -> Codebook:
        names = ["points", "labels", "parents", "masses", "errors", "bias"]
        names += ["models"] * (self.models is not None)
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    def with_terms(self, models: Array | None, tilt: Array | None = None) -> Codebook:
        """Replace two fields. This keeps the lines, and so is fast enough to do for each row."""
        other, lines = object.__new__(Codebook), self._lines.copy()
        if tilt is not None:
            lines = {k: (own + tilt[self.labels]).astype(k) for k, own in lines.items()}
        other.__dict__.update(self.__dict__, _lines=lines, models=models, tilt=tilt)
        return other

    def numbered(self) -> Codebook:
        """Label each prototype with its own index, as for clusters."""
        return replace(self, labels=np.arange(len(self), dtype=np.int32))

    def relabelled(self, new_labels: Array) -> Codebook:
        return replace(self, labels=new_labels[self.labels])

    def scaled(self, factor: float) -> Codebook:
        """Multiply the weight of all past rows."""
        return replace(self, masses=self.masses * factor, errors=self.errors * factor)

    def sharpened(self, factor: float) -> Codebook:
        """Multiply every score by `factor`, which leaves each row's winner as it is."""
        bias = self.bias * float(factor)
        return replace(self, temperature=self.temperature / float(factor), bias=bias)

    def heated(self, factor: float) -> Codebook:
        """Multiply the temperature. In the heat, the biases count for more, as priors should."""
        if factor < 1:
            return self.sharpened(1 / factor)
        return replace(self, temperature=self.temperature * float(factor))

    def stretch(self) -> Array | None:
        """Return the matrix, or the diagonal, whose square is the learned metric."""
        if self.log_weights is None:
            return None
        diagonal = np.exp(self.log_weights / 2)
        return diagonal if self.mixing is None else diagonal[:, None] * self.mixing

    @cached_property
    def metric(self) -> Array | None:
        if (stretch := self.stretch()) is None:
            return None
        return stretch @ stretch.T if stretch.ndim == 2 else stretch * stretch

    @cached_property
    def starts(self) -> Array:
        """The children of parent p are prototypes starts[p] to starts[p + 1] - 1."""
        return np.searchsorted(self.parents, np.arange(self.parents[-1] + 2))

    def new_lines(self, dtype: np.dtype) -> Array:
        """Return the lines whose products with (z, 1) are the scores."""
        points = self.points.astype(dtype, copy=False)
        lines = self.space.affine(points, self.metric, 1 / self.temperature)
        lines[:, -1] += self.bias
        if self.tilt is not None:
            lines += self.tilt[self.labels]
        return lines

    @cached_property
    def _lines(self) -> dict[np.dtype, Array]:
        return {}

    def score(self, Z: Array, beam: Array | None = None, lines: Array | None = None) -> Scores:
        """Score rows against the children of the parents in their `beam`, or against all."""
        if lines is None and (lines := self._lines.get(Z.dtype)) is None:
            lines = self._lines[Z.dtype] = self.new_lines(Z.dtype)
        if beam is None:
            return Scores(lines @ Z.T)
        counts = np.append(np.diff(self.starts), 0)[beam]
        ends = counts.cumsum(axis=0)
        shape = (max(ends[-1].max(), 1), len(Z))
        scores = Scores(np.full(shape, kernels.ABSENT, Z.dtype), np.zeros(shape, np.int32))
        order = np.argsort(beam, axis=None)
        kernels.score_children(Z, lines, self.starts, beam, ends - counts, order, *scores)
        return scores

    def blocks(self, n_rows: int) -> list[slice]:
        """Cut rows into blocks whose scores stay in cache, yet that make a product worthwhile."""
        min_rows = 512 if self.width > 64 else 128
        return row_blocks(n_rows, 8 * (len(self) + self.width), min_rows=min_rows)

    def winners(self, Z: Array, beam: Array | None = None) -> Array:
        blocks = self.blocks(len(Z))
        return np.concatenate([self.score(Z[b], beam_of(beam, b)).winners() for b in blocks])

    def posterior(self, scores: Scores, n_classes: int, smoothing: float | None = None) -> Array:
        """Return the association summed by class, as (rows, classes). This spoils `scores`."""
        smoothing = self.smoothing if smoothing is None else smoothing
        sums = np.zeros((n_classes, scores.values.shape[1]), scores.values.dtype)
        shares = scores.associate()
        kernels.pool_by_label(shares, scores.prototypes, self.labels, not self.nearest_only, sums)
        return (
            sums.T * ((1 - smoothing) / sums.sum(axis=0, dtype=float))[:, None]
            + smoothing / n_classes
        )

    def deciders(self, Z: Array, beam: Array | None = None) -> Array:
        """Return each row's best prototype among those of its likeliest class."""
        parts, n_classes = [], self.labels.max() + 1
        for rows in self.blocks(len(Z)):
            scores = self.score(Z[rows], beam_of(beam, rows))
            spare = scores._replace(values=scores.values.copy())
            winners, classes = scores.winners(), self.posterior(spare, n_classes).argmax(axis=1)
            if (outvoted := self.labels[winners] != classes).any():
                winners[outvoted] = scores.of_class(self.labels, classes, outvoted).winners()
            parts.append(winners)
        return np.concatenate(parts)

    def nearest(self, Z: Array, beam: Array | None = None) -> tuple[Array, Array]:
        """Return each row's winner, and its divergence from it."""
        winners = self.winners(Z, beam)
        return winners, self.space.to_own(Z, self.points, winners)

    def tallied(self, winners: Array, weights: Array, errors: Array) -> Codebook:
        """Record the weight and the error of the rows that each prototype wins."""
        masses = np.bincount(winners, weights, len(self))
        return replace(
            self, masses=masses, errors=np.bincount(winners, weights * errors, len(self))
        )

    def local_values(self, Z: Array) -> Array:
        """Return each prototype's local model at each row: (prototypes, outputs, rows)."""
        assert self.models is not None
        return (self.models.reshape(-1, Z.shape[1]) @ Z.T).reshape(len(self), -1, len(Z))

    def blend(self, Z: Array) -> Array:
        """Return the local models averaged by the association: (rows, outputs)."""
        parts = (Z[rows] for rows in self.blocks(len(Z)))
        pairs = ((self.score(z).associate(), self.local_values(z)) for z in parts)
        return np.concatenate([np.einsum("kb,kmb->bm", *pair) for pair in pairs])

    def blend_gradient(self, Z: Array) -> Array:
        """Return the derivatives of `blend` in z: (rows, outputs, columns)."""
        assert self.models is not None
        shares, values = self.score(Z).associate(), self.local_values(Z)
        values -= np.einsum("kb,kmb->mb", shares, values)
        by_shares = (values * shares[:, None]).T @ self.new_lines(Z.dtype)
        return (np.tensordot(shares.T, self.models, 1) + by_shares)[:, :, :-1]


def cell_means(points: Array, masses: Array, cells: Array, n_cells: int) -> tuple[Array, Array]:
    """Return the weighted mean and the mass of the points in each cell."""
    sums = np.zeros((n_cells, points.shape[1]))
    kernels.add_rows(masses[None].astype(float), cells[None].astype(np.int32), points, 0.0, sums)
    totals = np.bincount(cells, masses, n_cells)
    return (sums / np.maximum(totals, 1e-300)[:, None]).astype(points.dtype), totals


def beam_of(beam: Array | None, rows: slice | Array) -> Array | None:
    return None if beam is None else np.ascontiguousarray(beam[:, rows])


class Embedded(NamedTuple):
    """Training rows as (z, 1), with the parents that each may descend from in a tree."""

    Z: Array
    targets: Array
    weights: Array
    beam: Array | None = None

    def take(self, rows: slice | Array) -> Embedded:
        return Embedded(
            self.Z[rows], self.targets[rows], self.weights[rows], beam_of(self.beam, rows)
        )
