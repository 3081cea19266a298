"""What every skgreedy estimator shares: parameter checks, safe fitting and saving."""

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, ClassVar, TypeVar, cast

from sklearn.base import BaseEstimator

from skgreedy._saving import pack_state, unpack_state
from skgreedy._validation import COMMON_RULES, Rule

Method = TypeVar("Method", bound=Callable[..., Any])


@contextmanager
def restored_on_failure(*models: Any) -> Iterator[None]:
    """Put back the models' attributes if the body raises or is interrupted.

    Only bindings are restored: check all input before changing a stored array in place.
    """
    before = [model.__dict__.copy() for model in models]
    try:
        yield
    except BaseException:
        for model, state in zip(models, before, strict=True):
            model.__dict__ = state
        raise


def all_or_nothing(method: Method) -> Method:
    """Run a method under `restored_on_failure`."""

    @wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        with restored_on_failure(self):
            return method(self, *args, **kwargs)

    return cast(Method, guarded)


@cache
def _rules_of(cls: type) -> dict[str, Rule]:
    """Return the rules of a class together with those of its bases."""
    return dict(ChainMap(*(vars(base).get("_rules", {}) for base in cls.__mro__), COMMON_RULES))


class Model(BaseEstimator):
    """Base of the public classes."""

    _rules: ClassVar[dict[str, Rule]] = {}

    def _check_parameters(self) -> None:
        for name, rule in _rules_of(cast(type, type(self))).items():
            if name in self.__dict__:
                rule.check(name, self.__dict__[name])

    def _forget(self) -> None:
        """Drop what earlier calls learned. Private attributes of that kind end in `_` too."""
        for name in [name for name in self.__dict__ if name[-1] == "_" and name[-2] != "_"]:
            del self.__dict__[name]

    def __getstate__(self) -> dict[str, Any]:
        return pack_state(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpack_state(state))
