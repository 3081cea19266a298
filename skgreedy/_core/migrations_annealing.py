"""Part of migrations.py."""

from typing import Any

import numpy as np

State = dict[str, Any]


def _record(name: str, **fields: Any) -> State:
    return {"_skgreedy_record": name, **fields}


def _with_renamed_bounds(value: Any) -> Any:
    if type(value) is dict:
        return {
            "bounds" if key == "fences" else key: _with_renamed_bounds(item)
            for key, item in value.items()
        }
    return list(map(_with_renamed_bounds, value)) if type(value) is list else value


def _summary(old: State) -> State:
    labels = old["targets"] if old["targets"].ndim == 1 else np.zeros(len(old["masses"]), np.int32)
    same = {name: old[name] for name in ("origin", "offsets", "masses")}
    spreads = np.ones(old["offsets"].shape, np.float16)
    return _record(
        "Summary", unit=old["spread"], spreads=spreads, labels=labels, factors=old["strays"], **same
    )


def _reservoir(stream: State, half_life: float | None) -> State:
    """Give the rows of a uniform sample the priorities that they would have had."""
    if not (columns := stream["reservoir"]["columns"]):
        return _record("Reservoir")
    size = len(columns[0])
    if len(columns) == 2:
        columns = [columns[0], np.zeros(size, np.int32), columns[1]]
    errors = stream.get("doubts", np.ones(size, np.float32))[:size]
    threshold = max(min(stream["reservoir"]["n_seen"], (half_life or np.inf) / np.log(2)) / size, 1)
    priorities = threshold / (1 - np.random.default_rng(0).random(size))
    return _record(
        "Reservoir", arrays=(*columns, errors), priorities=priorities, threshold=threshold
    )


def _stream_fields(old: State, half_life: float | None) -> State:
    names = {"n_before": "n_fitted", "level_began": "level_start", "price": "merge_cost"}
    names |= {"second_look": "next_rescaling", "tuner": "optimizer"}
    dropped = ("_skgreedy_record", "seed", "chunker", "doubts")
    fields = {names.get(key, key): value for key, value in old.items() if key not in dropped}
    if fields.get("optimizer"):
        fields["optimizer"] = fields["optimizer"] | _record("Optimizer")
    n_streamed = old["chunker"]["n_released"]
    return fields | {"n_streamed": n_streamed, "reservoir": _reservoir(old, half_life)}


def upgrade(state: State) -> State:
    state = _with_renamed_bounds(state)
    state["_model_"] = _record(
        "PrototypeModel",
        levels=state.pop("_levels_"),
        auto_beam_width=state.pop("_beam_width_"),
        history=state.pop("_history_"),
        stages=state.pop("_stages_"),
        stop_reason=state.pop("stop_reason_"),
        temperature=state.pop("temperature_"),
    )
    number = state["random_state"] if isinstance(state["random_state"], int | np.integer) else None
    n_rows, unit = state.pop("_fitted_on_", (0, 0.0))
    fields = {"n_fitted": n_rows, "weight_unit": unit, "weight_total": n_rows * unit}
    seed, chunker = number or 0, _record("Chunker", period=256)
    if summary := state.pop("_summary_", None):
        fields["summary"] = _summary(summary)
    if stream := state.pop("_stream_", None):
        seed, chunker = stream["seed"], stream["chunker"]
        fields = _stream_fields(stream, state["half_life"])
    kind = "ClassifierStream" if "classes_" in state else "RegressorStream"
    if "n_clusters" in state:
        kind = "ClusterStream"
        waiting = [(X, np.zeros(len(X), np.int32), w) for X, w in chunker.get("waiting", [])]
        chunker = chunker | {"waiting": waiting}
    solver = _record(kind, **fields)
    state["_training_"] = _record(
        "TrainingState", solver=solver, chunker=chunker, seed=seed, random_state=number
    )
    return state
