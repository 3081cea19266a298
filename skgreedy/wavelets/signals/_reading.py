"""Read recordings from the containers that users hold them in."""

from typing import Any, NamedTuple

import numpy as np

from skgreedy._core.batches import column_names
from skgreedy._core.typing import Array, Data
from skgreedy.wavelets._base import check_real, holds_arrays


class Reading(NamedTuple):
    # Each of shape (channels, samples), less its padding, and in the user's own type and memory.
    recordings: list[Array]
    # The samples in a row, if X is an array or a frame with no padding: its rows are of one length.
    fixed_length: int | None
    # The values in the longest row, padding included.
    width: int
    channel_names: list[str] | None = None


def _unmasked(X: Data) -> Data:
    return np.where(X.mask, np.nan, X.data) if isinstance(X, np.ma.MaskedArray) else X


def _as_numbers(X: Data, owner: Any) -> Array:
    # The full check takes longer than the features of a short recording do.
    if type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim > 1 and X.size:
        return X
    X = _unmasked(X)
    return check_real(np.asarray(X) if isinstance(X, list | tuple) else X, owner)


def _channels_first(rows: Array, channels: str | None) -> Array:
    """Return a view of shape (rows, channels, samples), refusing rows that would need a guess."""
    shape = rows.shape[1:]
    if len(shape) > 2:
        raise ValueError(
            f"Recordings of shape {shape} have too many axes: give one for time, and at most one "
            "for channels. For images, use ScatteringFeatures."
        )
    if channels is None and len(shape) == 2:
        raise ValueError(
            f"Recordings of shape {shape} are ambiguous. Set channels='first' if they have "
            f"{shape[0]} channels, or channels='last' if they have {shape[1]}."
        )
    if channels is not None and len(shape) == 1:
        raise ValueError(
            f"channels={channels!r} needs an axis for them, but the recordings have shape {shape}. "
            "Put a single recording in a list. Otherwise add that axis, or set channels=None."
        )
    if channels is None:
        return rows[:, None]
    return rows.swapaxes(1, 2) if channels == "last" else rows


def _unpadded(rows: Array, first_row: int = 0) -> list[Array]:
    """Return each row up to the last sample that any of its channels has."""
    recordings = list(rows)
    if rows.dtype.kind != "f":
        return recordings
    # The extremes show NaN and infinity, and need no array as large as the input.
    is_clean = np.isfinite(rows.min(axis=(1, 2))) & np.isfinite(rows.max(axis=(1, 2)))
    for index in np.flatnonzero(~is_clean):
        if np.isinf(rows[index]).any():
            raise ValueError(
                f"Recording {first_row + index} of X contains infinity. Clip it, or mark it as a "
                "gap with NaN."
            )
        is_seen = ~np.isnan(rows[index]).all(axis=0)
        if not is_seen.any():
            raise ValueError(f"Recording {first_row + index} of X is all NaN. Leave it out.")
        recordings[index] = rows[index, :, : len(is_seen) - is_seen[::-1].argmax()]
    return recordings


def _read_one(recording: Data, index: int, channels: str | None, owner: Any) -> Array:
    """Return one element of a list as an array of shape (1, channels, samples)."""
    try:
        is_frame = hasattr(recording, "columns")
        values = _as_numbers(recording, owner) if is_frame else np.asarray(_unmasked(recording))
        # Objects may be numbers with None for the gaps.
        values = values.astype(float) if values.dtype == object else values
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Recording {index} of X is not an array of numbers. Drop time stamps and text, mark "
            f"gaps with NaN, and pad its channels to one length with NaN. The cause: {error}"
        ) from error
    if values.ndim == 0 or values.size == 0:
        raise ValueError(
            f"Recording {index} of X has shape {values.shape}, but each needs an axis of time with "
            "at least one sample. A single recording goes in a list: [recording]."
        )
    return _channels_first(_as_numbers(values[None], owner), channels)


def check_channel_names(names: list[str] | None, known: list[str] | None) -> None:
    if names and known and names != known:
        raise ValueError(
            f"A recording has the channels {names}, but an earlier one had {known}. Give each "
            "the same columns, in the same order."
        )


def _channel_names(recordings: Data) -> list[str] | None:
    """Return the columns of those recordings that are data frames, which must all agree."""
    known = None
    for names in (column_names(row) for row in recordings if hasattr(row, "columns")):
        check_channel_names(names, known)
        known = known or names
    return known


def _read_table(X: Data, channels: str | None, owner: Any) -> Reading:
    try:
        table = _as_numbers(X, owner)
    except ValueError as error:
        if "with a sequence" in str(error):
            raise ValueError(
                "The cells of X hold whole signals. Pass a list with an array for each recording, "
                "or select the one column that holds them."
            ) from error
        raise
    rows = _channels_first(table, channels)
    recordings, length = _unpadded(rows), rows.shape[2]
    is_padded = any(recording.shape[1] < length for recording in recordings)
    return Reading(recordings, None if is_padded else length, rows[0].size)


def read_recordings(X: Data, channels: str | None, owner: Any) -> Reading:
    if not isinstance(X, list | tuple) and not holds_arrays(X):
        return _read_table(X, channels, owner)
    singles = [_read_one(row, index, channels, owner) for index, row in enumerate(X)]
    if not singles:
        raise ValueError("X has 0 samples; give at least one recording.")
    if len(counts := {single.shape[1] for single in singles}) > 1:
        raise ValueError(
            f"With channels={channels!r}, the recordings have from {min(counts)} to {max(counts)} "
            "channels. Check which axis holds them, and fill a channel that is missing with NaN."
        )
    recordings = [_unpadded(single, index)[0] for index, single in enumerate(singles)]
    names = _channel_names(X) if channels == "last" else None
    return Reading(recordings, None, max(single.size for single in singles), names)
