"""Convert the saved state of earlier formats. Records are still plain dicts here."""

from typing import Any

from skgreedy._core import migrations_annealing, migrations_greedy, migrations_wavelets
from skgreedy._core.parameters import snapshot

RECORD_KEY = "_skgreedy_record"
State = dict[str, Any]


def _from_format_1(cls: Any, state: State) -> State:
    if "n_features_in_" in state:
        state["_fixed_"] = snapshot(state, cls._fixed_parameters)
    if "_levels_" in state:
        return migrations_annealing.upgrade(state)
    if "_expansion_" in state:
        return migrations_greedy.upgrade(state)
    return migrations_wavelets.upgrade(state)


# Each step takes the class and the state of one format, and returns the state of the next.
UPGRADES = [_from_format_1]
