"""Which kinds of atom take part, and how much room each has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.greedy._scaling import Scaling
from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.dictionaries._box_search import Bins
from skgreedy.greedy.mixed._base import Grower, Start
from skgreedy.greedy.mixed._bends import BEND, BendGrower, BentRows, choose_bends
from skgreedy.greedy.mixed._boxes import BoxGrower
from skgreedy.greedy.mixed._dictionary import DictionaryGrower
from skgreedy.greedy.mixed._linear import Design, LinearGrower
from skgreedy.greedy.mixed._ridges import RidgeGrower
from skgreedy.greedy.rules._base import Settings

# The most atoms of an automatic size.
MAX_ATOMS = 1 << 15
# The most bends, and the shares of all atoms that may be bends and ridges.
MAX_BENDS, BEND_SHARE, RIDGE_SHARE = 96, 1 / 8, 1 / 4
# With more columns than so many times the rows, a ridge has nothing to go by but the linear term.
MAX_COLUMNS_A_ROW = 2

Kinds = dict[str, Callable[[Start], Grower]]


@dataclass(frozen=True)
class OneDictionary:
    """A dictionary to use in place of the mix, as the user named it, and its rule."""

    name: str | Dictionary
    settings: Settings


class Columns:
    """The forms in which the kinds read X, each made once."""

    def __init__(self, X: Array, weights: Array, known_bends: Array | None = None) -> None:
        self.X, self.scaling = X, Scaling.of(X, weights)
        self.known_bends = np.empty(0, BEND) if known_bends is None else known_bends

    @cached_property
    def design(self) -> Design:
        return Design(self.X, self.scaling)

    @cached_property
    def bins(self) -> Bins:
        return Bins.of(self.X)

    @cached_property
    def bent(self) -> BentRows:
        unbent = np.setdiff1d(np.arange(self.X.shape[1]), self.known_bends["column"])
        new = choose_bends(self.X, self.scaling, self.bins, unbent)
        return BentRows(self.X, np.concatenate([self.known_bends, new]))

    def linear(self, penalty: float) -> Kinds:
        return {"linear": partial(LinearGrower, self.design, penalty)}

    def kinds(self, only: OneDictionary | None, size: int | None, n_outputs: int) -> Kinds:
        """Return a way to make each kind's grower. The linear term is not among them."""
        if only is not None:
            size = size or only.settings.rule.max_size
            return {"dictionary": partial(DictionaryGrower, self.X, only.name, only.settings, size)}
        room = (size or MAX_ATOMS) - min(n_outputs, self.X.shape[1])
        n_bends, n_ridges = min(int(BEND_SHARE * room), MAX_BENDS), int(RIDGE_SHARE * room)
        if n_bends < 1 or not len(self.bent.bends):
            return {}
        kinds: Kinds = {
            "bend": partial(BendGrower, self.bent, n_bends),
            "ridge": partial(RidgeGrower, self.bent, n_ridges),
            "box": partial(BoxGrower, self.bins, room - n_bends - n_ridges),
        }
        if self.X.shape[1] > MAX_COLUMNS_A_ROW * len(self.X):
            del kinds["ridge"]
        return kinds
