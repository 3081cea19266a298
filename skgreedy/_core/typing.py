"""Type names that every family uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# Whatever a user may hold: an array, nested lists, a pandas or polars frame.
type Data = Any
type Seed = int | np.random.RandomState | None
# Rows of floats, as an array or as a CSR array.
type Table = Any
