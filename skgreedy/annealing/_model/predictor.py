"""The fitted model: a codebook for each level, and the beam search that leads rows down them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from joblib import effective_n_jobs

from skgreedy._core.parallel import map_tasks, row_blocks
from skgreedy._core.progress import progress
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._model.census import Census
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._model.space import Space

# Reads an answer from a level: (level, rows as (z, 1), their beam) -> one entry a row.
Reader = Callable[[Codebook, Array, Array | None], Array]
# Embedded in the coordinates of some space, to be used again by the levels that share it.
Embedding = tuple[Space, Array] | None

_MIN_THREADED_SIZE = 1 << 16  # For fewer numbers, threads cost more than they save.
_ROWS_A_JOB = 1 << 15  # Bounds what one job sends to a worker, and paces the progress bar.
_ROWS_A_CELL = 16  # A cell's children, once loaded, should serve this many rows.


@record
@dataclass(frozen=True)
class PrototypeModel:
    """All that prediction, plots and the fitted attributes need. A flat model has one level."""

    levels: list[Codebook]
    # What beam_width="auto" means for this tree.
    auto_beam_width: int
    # Entries of (temperature, size, error, rows seen, level), and a codebook for each if wanted.
    history: list[tuple[float, int, float, int, int]]
    stages: list[Codebook]
    stop_reason: str
    temperature: float
    # If clusters were counted: each number that was tried, and below it its evidence.
    evidence: Array | None = None
    # Of the rows that each leaf has won. Models of format 1 have none.
    census: Census | None = None

    def with_last(self, level: Codebook) -> PrototypeModel:
        return replace(self, levels=[*self.levels[:-1], level])

    def relabelled(self, new_labels: Array) -> PrototypeModel:
        levels = [level.relabelled(new_labels) for level in self.levels]
        stages = [stage.relabelled(new_labels) for stage in self.stages]
        census = self.census and self.census.relabelled(new_labels)
        return replace(self, levels=levels, stages=stages, census=census)


def read(
    reader: Reader,
    levels: list[Codebook],
    X: Array,
    beam_width: int,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Array:
    """Lead rows down to the last of `levels`, and apply `reader` there."""
    job = partial(_read_in_blocks, reader, levels, beam_width)
    if X.size < _MIN_THREADED_SIZE:
        return job(X)
    pieces = row_blocks(len(X), 1, min(_ROWS_A_JOB, 1 + len(X) // effective_n_jobs(n_jobs)))
    results = map_tasks(job, [X[rows] for rows in pieces], n_jobs)
    shown = verbose and len(pieces) > 1
    return np.concatenate(list(progress(results, shown, "predicting", len(pieces))))


def _read_in_blocks(reader: Reader, levels: list[Codebook], beam_width: int, X: Array) -> Array:
    last, parts = levels[-1], []
    blocks = last.blocks(len(X))
    if len(levels) > 1 and beam_width < len(levels[-2]):
        enough = min(max(256, _ROWS_A_CELL * len(levels[-2]) // beam_width), 4096)
        blocks = row_blocks(len(X), 16 * X.shape[1] + 1024, min_rows=enough)
    for rows in blocks:
        beam, known = _descend(levels[:-1], X[rows], beam_width)
        parts.append(reader(last, _embed(last.space, X[rows], known)[1], beam))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _embed(space: Space, X: Array, known: Embedding) -> tuple[Space, Array]:
    return known if known and known[0] is space else (space, space.embed(X, X.dtype))


def _descend(
    levels: list[Codebook], X: Array, width: int, known: Embedding = None
) -> tuple[Array | None, Embedding]:
    beam = None
    for level in levels:
        if width < len(level):
            known = _embed(level.space, X, known)
            classes = level.labels if level.tuned_classes else None
            beam = level.score(known[1], beam).best(width, classes)
    return beam, known


def route(levels: list[Codebook], X: Array, width: int, known: Embedding = None) -> Array | None:
    """Return each row's beam: its `width` best prototypes in the last of these levels.

    None stands for all of them, which one matrix product handles faster.
    """
    if not levels or width >= len(levels[-1]):
        return None
    beam = np.full((width, len(X)), -1, np.int32)
    for rows in row_blocks(len(X), 8 * X.shape[1], min_rows=512):
        part = _descend(levels, X[rows], width, known and (known[0], known[1][rows]))[0]
        assert part is not None
        beam[: len(part), rows] = part
    return beam
