"""How a row of X holds a signal, an image or a volume, and its channels."""

import math
from dataclasses import dataclass

import numpy as np

from skgreedy._core.saving import record
from skgreedy._core.typing import Array

# A shorter axis is more likely a list of channels than the side of an image.
_MIN_SIDE = 8
# Rows more elongated than this, such as twelve leads of 256 samples, may well be channels too.
_MAX_ASPECT_RATIO = 4


@record
@dataclass(frozen=True)
class RowFormat:
    shape: tuple[int, ...]  # Without the channels.
    channels: str | None = None
    n_channels: int = 1

    @property
    def size(self) -> int:
        return self.n_channels * math.prod(self.shape)

    @property
    def row_shape(self) -> tuple[int, ...]:
        if self.channels == "first":
            return self.n_channels, *self.shape
        return (*self.shape, self.n_channels) if self.channels else self.shape

    def split(self, rows: Array) -> Array:
        """Return C-ordered floats of shape (n_rows, n_channels, *shape), which may be a view."""
        rows = rows.reshape(len(rows), *self.row_shape)
        rows = np.moveaxis(rows, -1, 1) if self.channels == "last" else rows
        rows = np.ascontiguousarray(rows, float_type(rows))
        return rows.reshape(len(rows), self.n_channels, *self.shape)

    def join(self, signals: Array) -> Array:
        """Undo `split`, giving flat rows."""
        signals = np.moveaxis(signals, 1, -1) if self.channels == "last" else signals
        return signals.reshape(len(signals), -1)

    def channel_labels(self) -> list[str]:
        return [f"ch{index}_" for index in range(self.n_channels)] if self.channels else [""]


def float_type(X: Array) -> np.dtype:
    return np.dtype(np.float64 if X.dtype.kind == "f" and X.itemsize >= 8 else np.float32)


def _unflatten(
    given: tuple[int, ...], shape: tuple[int, ...], channels: str | None
) -> tuple[int, ...]:
    """Return the full shape of a row. `shape` may leave out the axis of the channels."""
    size = math.prod(given)
    if channels and len(shape) == 2 and min(shape) >= _MIN_SIDE and given == (math.prod(shape),):
        raise ValueError(
            f"Flat rows with shape={shape} and channels={channels!r} are ambiguous. For grey "
            "images, set channels=None; for signals, leave the channels out of shape."
        )
    if given in (shape, (math.prod(shape),)):
        return shape
    if channels:
        full = RowFormat(shape, channels, size // math.prod(shape))
        if full.size == size and given in (full.row_shape, (size,)):
            return full.row_shape
    raise ValueError(
        f"Rows of shape {given} do not fit shape={shape} with channels={channels!r}. Give rows of "
        "that shape or flat ones, and if they have channels, set channels='first' or 'last'."
    )


def _looks_like_an_image(shape: tuple[int, ...]) -> bool:
    short, long = min(shape), max(shape)
    return len(shape) == 2 and short >= _MIN_SIDE and long <= _MAX_ASPECT_RATIO * short


def find_row_format(
    given: tuple[int, ...], shape: tuple[int, ...] | None, channels: str | None, max_dims: int
) -> RowFormat:
    """Return the format of rows of shape `given`, refusing any that would need a guess."""
    full = given if shape is None else _unflatten(given, shape, channels)
    if channels is None:
        if shape is None and len(full) > 1 and not _looks_like_an_image(full):
            raise ValueError(
                f"Rows of shape {given} are ambiguous. If an axis holds channels, set "
                f"channels='first' or channels='last'; if none does, set shape={given}."
            )
        row_format = RowFormat(full)
    elif len(full) < 2:
        raise ValueError(
            f"channels={channels!r} needs an axis for them, but the rows have shape {given}. "
            "Set shape, or channels=None."
        )
    elif channels == "first":
        row_format = RowFormat(full[1:], channels, full[0])
    else:
        row_format = RowFormat(full[:-1], channels, full[-1])
    if len(row_format.shape) > max_dims:
        raise ValueError(
            f"Rows of shape {full} with channels={channels!r} have {len(row_format.shape)} "
            f"dimensions, and at most {max_dims} are supported."
        )
    return row_format
