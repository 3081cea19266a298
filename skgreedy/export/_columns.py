"""The encoder in ONNX: from the columns of X to the features that a model sees."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skgreedy._core.columns.categories import GAP
from skgreedy._core.columns.encoder import EFFECT, MATCH, MISSING, VALUE, Encoder
from skgreedy._core.columns.projection import CODE_TOLERANCE, Projection
from skgreedy._core.columns.reading import column_label
from skgreedy._core.columns.values import CATEGORY, canonical_name, spellings
from skgreedy._core.typing import Array
from skgreedy.export._graph import Tensor, concatenate

# A category is told by its place in this list, which the column's known codes then follow.
_SPECIAL_CODES = [GAP - 1, np.nan]
_UNKNOWN, _MISSING = range(len(_SPECIAL_CODES))


def _places_of_text(text: Tensor, names: list[str]) -> Tensor:
    places = {"": _MISSING}
    for place, name in enumerate(names, len(_SPECIAL_CODES)):
        places |= dict.fromkeys(spellings(name), place)
    return text.look_up(places, _UNKNOWN)


def _places_of_numbers(numbers: Tensor, names: list[str]) -> Tensor:
    """Search by bisection, since ONNX can look up only text and single-precision keys."""
    keys = np.array([canonical_name(name) for name in names], float).astype(numbers.dtype)
    order, size = np.argsort(keys), 1 << len(keys).bit_length()
    ordered = numbers.graph.constant(np.append(keys[order], [np.nan] * (size - len(keys))), float)
    numbers = numbers.astype(float)
    at = numbers.filled(0, 1).astype(np.int64)
    while size := size // 2:
        ahead = at + size
        at = ahead.where(numbers >= ordered.take(ahead, 0), at)
    places = numbers.graph.constant(np.append(order + len(_SPECIAL_CODES), _UNKNOWN), np.int64)
    found = places.take(at, 0).where(numbers.equals(ordered.take(at, 0)), _UNKNOWN)
    return found.where(numbers.equals(numbers), _MISSING)


def _finite(table: Tensor, projection: Projection) -> Tensor:
    """Return the table with 0 for a gap, and for a code that stands for one."""
    table = table.where(table.equals(table), 0)
    for column, code in projection.codes:
        is_code = (table.take([column]) - code).apply("Abs") <= CODE_TOLERANCE * abs(code)
        own = table.graph.constant(np.arange(len(projection.weights)) == column)
        table = table.where((is_code & own).apply("Not"), 0)
    return table


class Columns:
    """Reads an estimator's inputs, each of which holds one or more columns of X."""

    def __init__(self, estimator: Any, inputs: Sequence[tuple[Tensor, int]]) -> None:
        self.estimator, self.encoder = estimator, estimator._encoder
        self.inputs, self.graph = inputs, inputs[0][0].graph
        self.sources = [(tensor, width, k) for tensor, width in inputs for k in range(width)]
        if len(self.sources) != estimator.n_features_in_:
            raise ValueError(
                f"{type(estimator).__name__} was fitted on {estimator.n_features_in_} columns, but "
                f"its inputs have {len(self.sources)}. Pass rows like those of fit."
            )
        # As in Python, only a table that is float32 throughout stays so.
        single = all(tensor.dtype == np.float32 for tensor, _ in inputs)
        self.dtype = np.dtype(np.float32 if single else np.float64)

    def _refusal(self, column: int, holds: str, arrives: str) -> ValueError:
        return ValueError(
            f"Column {column_label(self.estimator, column)} of {type(self.estimator).__name__} "
            f"holds {holds}, but reaches it as {arrives}. In ONNX, a step cannot pass on text "
            "beside numbers: encode the text in that step, or give the estimator the raw table."
        )

    def _column(self, column: int) -> Tensor:
        tensor, width, position = self.sources[column]
        return tensor.take([position]) if width > 1 else tensor

    def _numbers(self, columns: list[int]) -> Tensor:
        if (text := [j for j in columns if self.sources[j][0].dtype == object]) != []:
            raise self._refusal(text[0], "numbers", "text")
        if len(self.inputs) > 1:
            return concatenate([self._column(j).astype(float) for j in columns])
        table, width = self.inputs[0]
        return (table if columns == list(range(width)) else table.take(columns)).astype(float)

    def _of_categories(self, column: int, own: Array) -> list[tuple[Array, Tensor]]:
        """Return the features of one column, which Python's encoder works out for each category."""
        encoder, values = self.encoder, self._column(column)
        known = np.unique(encoder.codes_of(column))
        names = [self.estimator._schema_.names[code] for code in known.tolist()]
        try:
            places = (_places_of_text if values.dtype == object else _places_of_numbers)(
                values, names
            )
        except ValueError as error:
            raise self._refusal(column, "text", "numbers") from error
        features, sums = encoder.features[own], encoder.categories.get(column)
        features["column"] = 0
        codes = np.append(_SPECIAL_CODES, known)[:, None]
        table = Encoder(features, {} if sums is None else {0: sums}).encode(codes)
        # Most categories have no indicator, so each row of indicators is stored once.
        is_effect = features["role"] == EFFECT
        rows, row_of = np.unique(table[:, ~is_effect], axis=0, return_inverse=True)
        places, constant, parts = places.reshape(), self.graph.constant, []
        if not is_effect.all():
            indicators = constant(rows).take(constant(row_of.ravel()).take(places, 0), 0)
            parts.append((own[~is_effect], indicators))
        if is_effect.any():
            parts.append((own[is_effect], constant(table[:, is_effect]).take(places, 0)))
        return parts

    def _of_numbers(self, own: Array) -> list[tuple[Array, Tensor]]:
        features, projection, parts = self.encoder.features, self.encoder.projection, []
        if projection is not None:
            table = self._numbers(list(range(len(self.sources))))
            scores = _finite(table, projection) @ projection.weights
            table = concatenate([table.take(projection.kept), scores][not len(projection.kept) :])
        is_coded, roles = None, features["role"][own]
        for role in (role for role in (MATCH, MISSING, VALUE) if role in roles):
            some = features[chosen := own[roles == role]]
            columns = some["column"].tolist()
            values = self._numbers(columns) if projection is None else table.take(columns)
            if role == MATCH:
                values = ((values >= some["low"]) & (values <= some["high"])).astype(float)
                links = some["link"][:, None] == own[roles == VALUE]
                is_coded = values @ links > 0 if links.any() else None
            elif role == MISSING:
                values = values.equals(values).apply("Not").astype(float)
            else:
                values = values.where(values.equals(values), some["fill"])
                values = values.clip(some["low"], some["high"])
                values = values.where(is_coded.apply("Not"), some["fill"]) if is_coded else values
            parts.append((chosen, (values - some["origin"]) * some["gain"]))
        return parts

    def features(self) -> Tensor:
        """Return the encoded features, in double precision."""
        features, parts = self.encoder.features, []
        coded = np.zeros(len(features), bool)
        if self.encoder.projection is None:
            coded = self.estimator._schema_.kinds[features["column"]] == CATEGORY
        for column in np.unique(features["column"][coded]).tolist():
            parts += self._of_categories(column, np.flatnonzero(features["column"] == column))
        parts += self._of_numbers(np.flatnonzero(~coded))
        order = np.argsort(np.concatenate([chosen for chosen, _ in parts]))
        table = concatenate([values for _, values in parts])
        table = table.take(order) if (np.diff(order) < 0).any() else table
        return table.astype(self.dtype).astype(float)

    def lost(self) -> Tensor | float:
        """As `Encoder.lost`."""
        if (projection := self.encoder.projection) is None:
            return 0.0
        table = _finite(self._numbers(list(range(len(self.sources)))), projection)
        parts = table, table @ projection.weights
        whole, inside = (part.reduce("SumSquare", 1, keepdims=True) for part in parts)
        return (whole - inside).clip(0)
