"""Type names that every family uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Whatever a user may hold: an array, nested lists, a pandas or polars frame.
Data: TypeAlias = Any
Seed: TypeAlias = int | np.random.RandomState | None
# Rows of floats, as an array or as a CSR array.
Table: TypeAlias = Any
