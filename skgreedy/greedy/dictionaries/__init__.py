"""The sets of atoms, each with its search for those that match a residual."""

from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.dictionaries._boxes import BoxDictionary
from skgreedy.greedy.dictionaries._columns import FeatureDictionary
from skgreedy.greedy.dictionaries._halfspaces import HalfSpaceDictionary, StumpDictionary
from skgreedy.greedy.dictionaries._ridges import RidgeDictionary, SigmoidDictionary

DICTIONARIES: dict[str, Dictionary] = {
    "relu": RidgeDictionary(),
    "heaviside": HalfSpaceDictionary(),
    "sigmoid": SigmoidDictionary(),
    "stump": StumpDictionary(),
    "box": BoxDictionary(),
    "features": FeatureDictionary(),
}


def resolve(dictionary: str | Dictionary) -> Dictionary:
    return DICTIONARIES[dictionary] if isinstance(dictionary, str) else dictionary
