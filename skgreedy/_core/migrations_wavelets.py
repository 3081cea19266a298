"""Part of migrations.py."""

from typing import Any


def _renamed(old: dict[str, Any], record: str | None = None, **names: str) -> dict[str, Any]:
    """Return a dict with some keys renamed, and tagged as `record` if that is given."""
    new = {names.get(key, key): value for key, value in old.items()}
    return new | {"_skgreedy_record": record} if record else new


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """Convert the state of a wavelet transformer or of a pipeline."""
    if "_layout_" in state:
        state["_row_format_"] = _renamed(state.pop("_layout_"), "RowFormat")
    if "_pyramid_" in state:
        pyramid = _renamed(state.pop("_pyramid_"), "Decomposition", layout="row_format")
        state["_decomposition_"] = pyramid | {"row_format": state["_row_format_"]}
    if "_settings_" in state:
        state["_settings_"] = _renamed(state["_settings_"], grid="sampling")
    if "_warm_up_" in state:
        state["_fixed_"] = {"warmup": int(state["warmup"])}
    if warm_up := state.get("_warm_up_"):
        state["_warm_up_"] = _renamed(warm_up, "WarmUpState", target="length", pupils="trainable")
    return state
