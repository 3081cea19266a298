"""Convert the saved state of earlier formats. Records are still plain dicts here."""

from numbers import Integral
from typing import Any

import numpy as np

from skgreedy._core.parameters import snapshot
from skgreedy._core.typing import Array

RECORD_KEY = "_skgreedy_record"
State = dict[str, Any]
# A row of an encoder's table, as format 2 has it.
_FEATURE = np.dtype(
    [("role", "i4"), ("column", "i4"), ("link", "i8")]
    + [(name, float) for name in ("low", "high", "fill", "origin", "gain")]
)


def _record(name: str, **fields: Any) -> State:
    return {RECORD_KEY: name, **fields}


def _numeric_columns(limits: Array, typical: Array) -> State:
    """Return the attributes with which a model reads every column as a number, and clips it."""
    features = np.zeros(len(typical), _FEATURE)
    features["column"], features["link"], features["gain"] = range(len(typical)), -1, 1
    (features["low"], features["high"]), features["fill"] = limits, typical
    schema = _record("Schema", kinds=np.ones(len(typical), np.int8))
    return {"_schema_": schema, "_encoder_": _record("Encoder", features=features)}


def _without(name: str, value: Any) -> Any:
    """Return nested records without a field."""
    if type(value) is dict:
        return {key: _without(name, item) for key, item in value.items() if key != name}
    return [_without(name, item) for item in value] if type(value) is list else value


def _columns_of_levels(levels: list[State], width: int) -> State:
    limits, typical = np.full((2, width), [[-np.inf], [np.inf]]), np.zeros(width)
    for space in (level["space"] for level in levels):
        typical[space["columns"]] = space["centre"]
        if space["fences"] is not None:
            limits[:, space["columns"]] = space["fences"]
    return _numeric_columns(limits, typical)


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
    dropped = (RECORD_KEY, "seed", "chunker", "doubts")
    fields = {names.get(key, key): value for key, value in old.items() if key not in dropped}
    if fields.get("optimizer"):
        fields["optimizer"] = fields["optimizer"] | _record("Optimizer")
    n_streamed = old["chunker"]["n_released"]
    return fields | {"n_streamed": n_streamed, "reservoir": _reservoir(old, half_life)}


def _number(state: State) -> int | None:
    return int(state["random_state"]) if isinstance(state["random_state"], Integral) else None


def _training(
    state: State, solver: State, chunker: State, seed: int, n_rows: int, weight: float
) -> State:
    return _record(
        "TrainingState",
        solver=solver,
        chunker=_without("period", chunker),
        seed=seed,
        random_state=_number(state),
        memory=_record("Memory", n_rows=n_rows),
        total_weight=float(weight),
    )


def _annealing_from_format_1(state: State) -> State:
    columns = _columns_of_levels(state["_levels_"], state["n_features_in_"])
    state = _without("fences", state) | columns
    state["_model_"] = _record(
        "PrototypeModel",
        levels=state.pop("_levels_"),
        auto_beam_width=state.pop("_beam_width_"),
        history=state.pop("_history_"),
        stages=state.pop("_stages_"),
        stop_reason=state.pop("stop_reason_"),
        temperature=state.pop("temperature_"),
    )
    n_rows, unit = state.pop("_fitted_on_", (0, 0.0))
    fields = {"n_fitted": n_rows, "weight_unit": unit, "weight_total": n_rows * unit}
    seed, chunker = _number(state) or 0, _record("Chunker", n_released=1024)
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
    n_rows = fields["n_fitted"] + fields.get("n_streamed", 0)
    state["_training_"] = _training(state, solver, chunker, seed, n_rows, fields["weight_total"])
    return state


def _memory(past: State) -> State:
    """Return the fields of `GreedyState` that remember the rows of a stream, or of a fit."""
    if past[RECORD_KEY] == "Past":
        arrays = tuple(past[name] for name in ("X", "y", "weights", "real", "rarities"))
        kept = {name: past[name] for name in ("priorities", "threshold")}
        return {"reservoir": _record("Reservoir", arrays=arrays, **kept)}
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


def _greedy_from_format_1(state: State) -> State:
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
    )
    typical = np.median(past["X"] if "X" in past else past["means"], axis=0)
    state |= _numeric_columns(state.pop("clip_limits_"), typical)
    solver = _record(
        "GreedyState", alpha=alpha, relevance=relevance, n_rows=past["n_rows"], **_memory(past)
    )
    weight = past["n_rows"] * (past["weights"].mean() if "X" in past else past["mean_weight"])
    chunker, seed = state.pop("_chunker_"), state.pop("_seed_")
    state["_training_"] = _training(state, solver, chunker, seed, past["n_rows"], weight)
    for name in ("atoms_", "n_atoms_", "atom_coef_", "intercept_", "variation_norm_", "coef_"):
        state.pop(name, None)
    return state


def _renamed(old: State, record: str | None = None, **names: str) -> State:
    """Return a dict with some keys renamed, and tagged as `record` if that is given."""
    new = {names.get(key, key): value for key, value in old.items()}
    return new | {RECORD_KEY: record} if record else new


def _wavelets_from_format_1(state: State) -> State:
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


def _from_format_1(cls: Any, state: State) -> State:
    if hasattr(cls, "encoded_features_"):
        state = {"half_life": None, **state, "categorical_features": "from_dtype"}
    if hasattr(cls, "linear_coef_"):
        state |= {"loss": "squared_error", "quantile": 0.5}
    if "n_features_in_" in state:
        state["_fixed_"] = snapshot(state, cls._fixed_parameters)
    if "_levels_" in state:
        return _annealing_from_format_1(state)
    if "_expansion_" in state:
        return _greedy_from_format_1(state)
    return _wavelets_from_format_1(state)


# Each step takes the class and the state of one format, and returns the state of the next.
UPGRADES = [_from_format_1]
