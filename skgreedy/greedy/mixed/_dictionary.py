"""Any one dictionary under any loss: the orthogonal rule, on each Newton step's least squares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skgreedy._core.samples import Samples
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import Expansion, combine
from skgreedy.greedy.dictionaries import resolve
from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.mixed._base import Grower, Start, Term
from skgreedy.greedy.rules._base import Checkpoint, Settings
from skgreedy.greedy.rules._penalised import next_size

# No row asks for a step of more than so many times the typical one.
LONGEST_STEP = 5.0


@record
@dataclass(frozen=True)
class DictionaryTerm(Term):
    kind = "dictionary"
    dictionary: str | Dictionary
    atoms: Array
    # As in `Checkpoint`.
    alpha: float
    relevance: Array

    def values(self, X: Array) -> Array:
        return resolve(self.dictionary).evaluate(X, self.atoms)

    def gradient(self, X: Array, coef: Array) -> Array:
        return resolve(self.dictionary).gradient(X, self.atoms, coef)

    def sources(self, names: Sequence[str]) -> list[str]:
        return [resolve(self.dictionary).expression(atom, names) for atom in self.atoms]

    def widened(self, n_new: int) -> Self:
        atoms = resolve(self.dictionary).widen(self.atoms, n_new)
        return replace(self, atoms=atoms, relevance=np.append(self.relevance, np.ones(n_new)))


class DictionaryGrower(Grower):
    def __init__(
        self, X: Array, name: str | Dictionary, settings: Settings, max_size: int, start: Start
    ) -> None:
        super().__init__(X, start)
        none = np.empty((0, len(start.scales)))
        empty = DictionaryTerm(none, none[:, 0], name, none, 0.0, np.ones(X.shape[1]))
        self.X, self.settings, self.max_size = X, settings, max_size
        self.fitted: DictionaryTerm = start.term or empty
        self.own = combine(settings.dictionary, X, self.fitted.atoms, self.fitted.coef)

    def step(self, gradient: Array, curvature: Array, importance: Array) -> None:
        term, rows, start = self.fitted, self.rows, None
        weights = curvature[rows].max(axis=1).astype(float) + 1e-12
        # A row of tiny weight and absurd target would pass for noise, and raise the penalty.
        pulls = np.abs(gradient[rows]).max(axis=1).astype(float)
        spread = np.sqrt(pulls @ pulls / weights.sum()) + 1e-30
        weights = np.maximum(weights, pulls / (LONGEST_STEP * spread))
        target = self.own[rows] - gradient[rows] / weights[:, None]
        samples, seed = Samples(self.X[rows], target, weights), int(self.rng.integers(2**31))
        original, units = self.settings.begin(samples, seed)
        if len(term.coef):
            expansion = Expansion(
                term.atoms, term.coef, term.means, 0 * units, term.coef, term.coef
            )
            start = Checkpoint(expansion, term.alpha, term.relevance, units).scaled(1 / units)
        rule, start = original.standardised(start)
        if start:
            rule.resume(start)
        rule.advance(next_size(len(term.coef), self.max_size))
        end = original.restored(rule).checkpoint().scaled(units)
        model = end.expansion
        fitted = model.coef, model.means, term.dictionary, model.atoms, end.alpha, end.relevance
        self.fitted, before = DictionaryTerm(*fitted), self.own
        self.own = model.predict(self.settings.dictionary, self.X)
        self.output = self.output + (self.own - before).astype(np.float32)

    @property
    def size(self) -> int:
        return len(self.fitted.coef)

    def state(self) -> Term:
        return self.fitted

    def term(self, state: Term) -> Term:
        return state
