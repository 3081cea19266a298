"""The saved form of an estimator: arrays, scalars, plain containers and public classes."""

import dataclasses
from typing import Any

from skgreedy._core.migrations import RECORD_KEY, UPGRADES

# Add a step to `UPGRADES` whenever a stored attribute or record changes.
FORMAT_VERSION = len(UPGRADES) + 1
_VERSION_KEY = "_skgreedy_format"
_records: dict[str, type] = {}


def record[Class: type](cls: Class) -> Class:
    """Have a private dataclass saved as a dict of its fields, tagged with its class name."""
    earlier = _records.get(cls.__name__, cls)
    assert earlier.__module__ == cls.__module__, f"Two records are called {cls.__name__}."
    _records[cls.__name__] = cls
    return cls


def _pack(value: Any) -> Any:
    if type(value) in _records.values():
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {RECORD_KEY: type(value).__name__, **_pack(fields)}
    if type(value) is dict:
        return {key: _pack(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_pack, value))
    return value


def _unpack(value: Any) -> Any:
    if type(value) is dict:
        fields = {key: _unpack(item) for key, item in value.items() if key != RECORD_KEY}
        return _records[value[RECORD_KEY]](**fields) if RECORD_KEY in value else fields
    if type(value) in (list, tuple):
        return type(value)(map(_unpack, value))
    return value


def pack_state(state: dict[str, Any]) -> dict[str, Any]:
    return {**_pack(state), _VERSION_KEY: FORMAT_VERSION}


def unpack_state(cls: type, state: dict[str, Any]) -> dict[str, Any]:
    """Undo `pack_state`, of this release or an earlier one. Arrays are not copied."""
    state = dict(state)
    version = state.pop(_VERSION_KEY)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this skgreedy reads formats up to "
            f"{FORMAT_VERSION}. Upgrade skgreedy to load it."
        )
    for upgrade in UPGRADES[version - 1 :]:
        state = upgrade(cls, state)
    return _unpack(state)
