"""Part of migrations.py."""

from numbers import Integral
from typing import Any

import numpy as np

State = dict[str, Any]


def _record(name: str, **fields: Any) -> State:
    return {"_skgreedy_record": name, **fields}


def _memory(past: State) -> State:
    """Return the fields of `GreedyState` that remember the rows of a stream, or of a fit."""
    if past["_skgreedy_record"] == "Past":
        arrays = tuple(past[name] for name in ("X", "y", "weights", "real", "rarities"))
        kept = {name: past[name] for name in ("priorities", "threshold")}
        return {
            "reservoir": _record("Reservoir", arrays=arrays, **kept),
            "backlog": past["backlog"],
        }
    n_groups, width = past["means"].shape
    summary = _record(
        "Summary",
        origin=np.zeros(width),
        unit=np.ones(width),
        offsets=past["means"],
        spreads=past["spreads"],
        labels=np.zeros(n_groups, np.int32),
        masses=np.full(n_groups, past["n_rows"] * past["mean_weight"] / n_groups),
        factors=np.empty((0, width)),
    )
    return {"summary": summary}


def upgrade(state: State) -> State:
    expansion, past = dict(state.pop("_expansion_")), state.pop("_past_")
    alpha, relevance = expansion.pop("alpha"), expansion.pop("relevance")
    if relevance is None:
        relevance = np.ones(state["n_features_in_"])
    n_outputs = len(expansion["y_mean"])
    state["_output_shape_"] = () if state.pop("_flat_target_") else (n_outputs,)
    state["_model_"] = _record(
        "GreedyModel",
        dictionary=state.pop("_dictionary_"),
        expansion=expansion,
        # Only their root mean square over the outputs was kept.
        stage_errors=np.repeat(state.pop("residual_norms_")[:, None], n_outputs, axis=1),
        stop_reason=state.pop("stop_reason_"),
        clip_limits=state.pop("clip_limits_"),
    )
    solver = _record(
        "GreedyState", alpha=alpha, relevance=relevance, n_rows=past["n_rows"], **_memory(past)
    )
    state["_training_"] = _record(
        "TrainingState",
        solver=solver,
        chunker=state.pop("_chunker_"),
        seed=state.pop("_seed_"),
        random_state=number if isinstance(number := state["random_state"], Integral) else None,
    )
    for name in ("atoms_", "n_atoms_", "atom_coef_", "intercept_", "variation_norm_", "coef_"):
        state.pop(name, None)
    return state
