"""A model that competes for a fit, as its folds have made it."""

from dataclasses import dataclass, replace

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.greedy.mixed._base import Term


@dataclass(frozen=True)
class Candidate:
    """Each model's raw predictions on all rows, and the last model's terms but for a constant."""

    outputs: list[Array]
    terms: list[Term]
    stop_reason: str = "validation"

    def where(self, chosen: Array, other: Candidate) -> Candidate:
        """Return this one's `chosen` outputs, and the other's for the rest."""
        if chosen.all() or not chosen.any():
            return self if chosen.all() else other
        outputs = [
            np.where(chosen, *pair) for pair in zip(self.outputs, other.outputs, strict=True)
        ]
        terms = [term.mapped(np.diag(~chosen)) for term in other.terms]
        terms += [term.mapped(np.diag(chosen)) for term in self.terms]
        return replace(self, outputs=outputs, terms=terms)
