"""numba's disk cache, made safe against damaged files and stale code. This module imports numba.

numba has no public hook for either, so tests/test_processes.py guards the private names used here.
"""

import inspect
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps


def _sources(function: Callable[..., Any], seen: set[Any]) -> Iterator[bytes]:
    """Yield a function's file, the constants that it names, and the same for all that it calls."""
    seen.add(function)
    yield Path(inspect.getfile(function)).read_bytes()
    for _, value in sorted(inspect.getclosurevars(function).globals.items()):
        value = getattr(value, "__wrapped__", value)
        if isinstance(value, int | float | tuple):
            yield repr(value).encode()
        elif inspect.isfunction(value) and value not in seen:
            yield from _sources(value, seen)


class _CheckedFiles(IndexDataCacheFile):
    """Entries carry their key and a checksum, since running the wrong bytes would crash.

    numba writes the index first, so after a failed write it can point at another entry's file.
    """

    def _checksum(self, payload: bytes) -> bytes:
        return sha256(self._source_stamp + payload).digest()

    def _load_index(self) -> dict[Any, str]:
        # Unpickling damaged bytes can raise anything.
        with suppress(Exception):
            return super()._load_index()
        return {}

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            saved_key, checksum, payload = super().load(key)
            if saved_key == key and checksum == self._checksum(payload):
                return pickle.loads(payload)
        return None

    def save(self, key: Any, data: Any) -> None:
        payload = dumps(data)
        super().save(key, (key, self._checksum(payload), payload))


class KernelCache(FunctionCache):
    """A cache whose failures cost only a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba's own stamp covers only the function's file.
        stamp = sha256(b"\0".join(_sources(function, set()))).digest()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
