"""The encoder's features as SymPy source."""

from typing import Any

import numpy as np

from skgreedy._core.columns.categories import GAP
from skgreedy._core.columns.encoder import EFFECT, MATCH, MISSING, VALUE, Encoder
from skgreedy._core.columns.reading import Schema
from skgreedy._core.columns.values import CATEGORY
from skgreedy.greedy.dictionaries._base import sum_expression


def _symbol(name: str) -> str:
    return f"Symbol({name!a})"


def _weighted_sum(weights: Any, sources: list[str]) -> str:
    terms = [f"{w!r}*{source}" for w, source in zip(weights.tolist(), sources, strict=True) if w]
    return f"({sum_expression(terms or ['0'])})"


def feature_sources(encoder: Encoder, schema: Schema, names: list[str], named: bool) -> list[str]:
    """Return each feature's source, given the names of the columns, which may not be the user's."""
    values, kinds = list(map(_symbol, names)) if named else names, schema.kinds
    if (projection := encoder.projection) is not None:
        scores = [_weighted_sum(weights, values) for weights in projection.weights.T]
        values = [values[j] for j in projection.kept] + scores
        names, kinds = [names[j] for j in projection.kept], np.zeros(len(values))
    features = encoder.features

    def indicator(column: int, code: float) -> str:
        return _symbol(names[column] + (" is missing" if code == GAP else f"={schema.names[code]}"))

    def matches(feature: Any) -> str:
        value, low, high = values[feature["column"]], feature["low"], feature["high"]
        return f"(Heaviside({value} - {float(low)!r}, 1)*Heaviside({float(high)!r} - {value}, 1))"

    def number(k: int, column: int, low: float, high: float, fill: float) -> str:
        source = f"Max({values[column]}, {low!r})" if low > -np.inf else values[column]
        source = f"Min({source}, {high!r})" if high < np.inf else source
        own = features[features["column"] == column]
        filled = [indicator(column, GAP)] if MISSING in own["role"] else []
        filled += map(matches, own[(own["role"] == MATCH) & (own["link"] == k)])
        # Not Piecewise, which takes SymPy minutes inside a few atoms.
        for flag in filled[::-1]:
            source = f"({source}*(1 - {flag}) + {fill!r}*{flag})"
        return source

    sources = []
    for k, (role, column, link, low, high, fill, origin, gain) in enumerate(features.tolist()):
        if role == VALUE:
            source = number(k, column, low, high, fill)
        elif role == EFFECT:
            sums = encoder.categories[column]
            indicators = [indicator(column, code) for code in sums.codes.tolist()]
            source = _weighted_sum(sums.effects(sums.codes)[:, link], indicators)
        elif low == np.inf:
            source = "0"
        elif role == MISSING or kinds[column] == CATEGORY:
            source = indicator(column, GAP if role == MISSING else low)
        else:
            source = matches(features[k])
        sources.append(
            source if (origin, gain) == (0, 1) else f"({gain!r}*({source} - {origin!r}))"
        )
    return sources
