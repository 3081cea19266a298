"""What the flat classifier and the regressor share: one codebook, fitted to targets."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from skgreedy._core.parameters import Constraint
from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import draw_seed
from skgreedy.annealing._codebook import Codebook, Rows
from skgreedy.annealing._estimator import FLAT_SIZE, AnnealingModel
from skgreedy.annealing._labelled import held_out_splits
from skgreedy.annealing._layout import Layout
from skgreedy.annealing._online_supervised import SupervisedStream
from skgreedy.annealing._scales import choose_space
from skgreedy.annealing._summary import summarise
from skgreedy.annealing._supervised import FlatSolver, output_scales, standardised


class FlatPredictor(AnnealingModel):
    _constraints: ClassVar[dict[str, Constraint]] = {"max_prototypes": FLAT_SIZE}
    max_prototypes: int | str
    scale: str | None
    cv: Any

    def _layout(self) -> Layout:
        return Layout(self.max_prototypes, self.n_features_in_)

    def _new_stream(self, seed: int) -> SupervisedStream:
        return SupervisedStream(seed)

    def _fit_codebook(
        self, X: Array, y: Array, weights: Array, groups: Data, levels: list[Codebook]
    ) -> Self:
        """Fit class codes, or a table of outputs. `levels` holds the codebook of a warm start."""
        rng, settings = np.random.default_rng(draw_seed(self.random_state)), self._settings()
        splits = held_out_splits(self.cv, X, y, groups, weights, rng)
        weights, X, y = self._weighted(weights, X, y)
        outputs, least, start = None, 1, levels[0] if levels else None
        if (
            start is not None
            and not isinstance(self.max_prototypes, str)
            and len(start) > self.max_prototypes
        ):
            start = None
        if y.ndim == 2:
            outputs = output_scales(y, weights)
            targets = standardised(y, outputs)
        else:
            targets, least = y, len(np.unique(y))
        if start is None:
            space = choose_space(
                self.divergence, X, targets if self.scale else None, weights, None, rng
            )
        else:
            space, least = start.space, len(start)
        budget = max(least, settings.layout.sizes(len(X), least)[0])
        rows = Rows(space.embed(X), targets, weights / weights.mean())
        solver = FlatSolver(
            space, rows, settings.schedule, settings.fine_tune, rng, start, bool(self.scale)
        )
        codebook, log = solver.fit(
            budget, least if self.max_prototypes == "auto" else budget, splits
        )
        winners, errors = codebook.mistakes(rows)
        codebook = codebook.tallied(winners, rows.weights, errors)
        self._summary_ = summarise(X, y, rows.weights, winners)
        log.close(codebook, float(codebook.errors.sum()) / len(X), settings.schedule)
        log.stages = [replace(stage, outputs=outputs) for stage in log.stages]
        return self._store([replace(codebook, outputs=outputs)], [log], weights)
