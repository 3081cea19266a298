"""Turn a tree's `resolutions` into the columns that each level sees."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from time import thread_time
from typing import Any

import numpy as np

from skgreedy._core.columns.encoder import Encoder
from skgreedy._core.limits import check_limit
from skgreedy._core.typing import Array

# The processor time that a pattern may take, and what each name adds to it. One that does not
# backtrack takes microseconds a name.
_PATTERN_SECONDS, _SECONDS_A_NAME = 2.0, 1e-4
# Compiling has no timeout, and writes out counted repeats such as a{9}, nested ones too.
_MAX_REPEATS = 1_000_000


def _matches(pattern: str, names: Array) -> list[bool]:
    """Return which names contain the pattern."""
    import regex  # Unlike `re`, it has a timeout. Here, to keep `import skgreedy` quick.

    n_repeats = math.prod(int(n) or 1 for n in regex.findall(r"\{\s*([0-9]+)", pattern))
    cause = "resolutions has a pattern whose counts in braces multiply to {}"
    check_limit(n_repeats, _MAX_REPEATS, cause, "Use + or * in their place.")
    deadline = thread_time() + _PATTERN_SECONDS + _SECONDS_A_NAME * len(names)
    try:
        search = regex.compile(pattern).search
        # A negative timeout would mean none.
        return [bool(search(name, timeout=max(deadline - thread_time(), 0))) for name in names]
    except regex.error as error:
        raise ValueError(f"resolutions has a bad pattern, {pattern!r}: {error}.") from error
    except TimeoutError as error:
        raise ValueError(
            f"resolutions has the pattern {pattern!r}, which takes over {_PATTERN_SECONDS:g} "
            "seconds to match the column names. Remove nested or overlapping repeats, as in "
            "'(a|aa)+', or pick the columns by a count or a slice."
        ) from error


def _columns(resolution: Any, n_columns: int, names: Array | None) -> Array:
    everything = np.arange(n_columns)
    if isinstance(resolution, str):
        if names is None:
            raise ValueError(
                f"resolutions has the pattern {resolution!r}, but X has no column names. Pass a "
                "DataFrame, as from set_output(transform='pandas'), or use counts or slices."
            )
        return everything[_matches(resolution, names)]
    if isinstance(resolution, slice):
        ends = [end for end in (resolution.start, resolution.stop) if end is not None]
        fits = all(abs(end) <= n_columns for end in ends)
        return np.sort(everything[resolution]) if fits else everything[:0]
    if isinstance(resolution, Integral) and not isinstance(resolution, bool):
        return everything[: int(resolution) if 0 < int(resolution) <= n_columns else 0]
    if isinstance(resolution, Real) and 0 < float(resolution) <= 1:
        return everything[: max(1, round(float(resolution) * n_columns))]
    raise ValueError(
        f"resolutions has the entry {resolution!r}; each must be a count of columns, a share of "
        "them in (0, 1], a slice or a regular expression."
    )


def level_columns(resolutions: Sequence[Any], n_columns: int, names: Array | None) -> list[Array]:
    """Return the columns of X that each level sees."""
    columns = [_columns(resolution, n_columns, names) for resolution in resolutions]
    for resolution, found in zip(resolutions, columns, strict=True):
        if not len(found):
            raise ValueError(
                f"The entry {resolution!r} of resolutions does not fit X, which has {n_columns} "
                "columns. Each entry must pick at least one column, and none past the last."
            )
    return columns


def level_features(columns: list[Array], encoder: Encoder) -> list[Array]:
    """Return the encoder's features of each level's columns."""
    if encoder.projection is not None:
        raise ValueError(
            "resolutions cannot pick columns of a wide sparse matrix, which is reduced as a whole. "
            "Set resolutions=None, or pass a dense X."
        )
    if encoder.is_identity and len(encoder.features) > max(map(max, columns)):
        return columns
    features = [np.flatnonzero(np.isin(encoder.features["column"], own)) for own in columns]
    if not all(map(len, features)):
        raise ValueError(
            "An entry of resolutions picks only columns that tell no rows apart so far, such as "
            "IDs or constant text. Let it pick another column too."
        )
    return features
