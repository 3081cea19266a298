"""What features are called."""

import math
from typing import Any

from skgreedy._core.columns.encoder import EFFECT, MATCH, MISSING, VALUE, Encoder
from skgreedy._core.columns.reading import Schema


def column_names(estimator: Any) -> list[str]:
    numbered = (f"x{column}" for column in range(estimator.n_features_in_))
    return list(map(str, getattr(estimator, "feature_names_in_", numbered)))


def feature_names(estimator: Any, encoder: Encoder, schema: Schema) -> list[str]:
    """Return names such as "age", "age is missing", "city=Lyon" and "city: effect 0"."""
    columns = column_names(estimator)
    if (projection := encoder.projection) is not None:
        columns = [columns[j] for j in projection.kept]
        columns += [f"projection {k}" for k in range(projection.weights.shape[1])]
    names = []
    for role, column, link, low, high, *_, gain in encoder.features.tolist():
        name, code = columns[column], low / 2 + high / 2
        forms = {
            VALUE: name,
            MATCH: f"{name}={schema.names.get(low, f'{code:.7g}')}" if code < math.inf else "0",
            MISSING: f"{name} is {'missing' if gain > 0 else 'present'}",
            EFFECT: f"{name}: effect {link}",
        }
        names.append(forms[role])
    return names
