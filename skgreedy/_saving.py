"""The saved form of a model: arrays, scalars, plain containers and public classes."""

import dataclasses
from typing import Any, TypeVar

import numpy as np

# Raise this, and migrate in `unpack_state`, whenever a stored attribute or record changes.
FORMAT_VERSION = 1
_VERSION_KEY = "_skgreedy_format"
_RECORD_KEY = "_skgreedy_record"
_records: dict[str, type] = {}

Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Have pickles name a class as `skgreedy.Name`, wherever its source file is."""
    cls.__module__ = "skgreedy"
    return cls


def record(cls: Class) -> Class:
    """Have a private dataclass saved as a dict of its fields, tagged with its class name."""
    _records[cls.__name__] = cls
    return cls


def _pack(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and type(value) in _records.values():
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {_RECORD_KEY: type(value).__name__, **_pack(fields)}
    if type(value) is dict:
        return {key: _pack(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_pack, value))
    return value


def _unpack(value: Any) -> Any:
    if type(value) is dict:
        fields = {key: _unpack(item) for key, item in value.items() if key != _RECORD_KEY}
        return _records[value[_RECORD_KEY]](**fields) if _RECORD_KEY in value else fields
    if type(value) in (list, tuple):
        return type(value)(map(_unpack, value))
    # A model loaded with mmap_mode must be able to learn on, without writing to its file.
    if isinstance(value, np.ndarray) and (
        isinstance(value, np.memmap) or not value.flags.writeable
    ):
        return np.array(value)
    return value


def pack_state(state: dict[str, Any]) -> dict[str, Any]:
    return {**_pack(state), _VERSION_KEY: FORMAT_VERSION}


def unpack_state(state: dict[str, Any]) -> dict[str, Any]:
    state = dict(state)
    version = state.pop(_VERSION_KEY)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this skgreedy reads formats up to "
            f"{FORMAT_VERSION}. Upgrade skgreedy to load it."
        )
    return _unpack(state)
