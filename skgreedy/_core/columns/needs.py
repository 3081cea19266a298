"""What a model asks of its features."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    # Values that lie further out than so many times a column's range are clipped. Clusterers have
    # None: their numbers stay as they are, codes for "missing" too.
    reach: float | None
    # Whether a feature may be 0 or 1, and whether it may be any sum of columns or of targets.
    indicators: bool = True
    mixtures: bool = True
    # Whether a wide sparse matrix may be reduced to linear scores, beside some of its columns.
    scores: bool = True
    # Whether a stream's model can take on more features.
    can_widen: bool = True
    # Whether to clip at `reach` also in a column that had no outliers in training.
    levels_off: bool = False

    @property
    def supervised(self) -> bool:
        return self.reach is not None
