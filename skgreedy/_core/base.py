"""What every public class shares: checks on its parameters, and its saved form."""

from collections import ChainMap
from functools import cache
from inspect import signature
from typing import Any, ClassVar, SupportsIndex, cast

from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import AutoRequestMixin

import skgreedy
from skgreedy._core.parameters import COMMON_CONSTRAINTS, Constraint, snapshot
from skgreedy._core.saving import pack_state, unpack_state


@cache
def _constraints_of(cls: type) -> list[tuple[str, Constraint, Any]]:
    """Return each parameter that a class or its bases constrain, with its default."""
    own = (vars(base).get("_constraints", {}) for base in cls.__mro__)
    defaults = {name: entry.default for name, entry in signature(cls).parameters.items()}
    constraints = ChainMap(*own, COMMON_CONSTRAINTS)
    return [(name, constraints[name], defaults.get(name)) for name in constraints]


class Estimator(AutoRequestMixin, BaseEstimator):
    """Base of the public classes."""

    _constraints: ClassVar[dict[str, Constraint]] = {}
    # The parameters that a model cannot follow once it has begun to learn. A change to any other
    # must take effect at the next call.
    _fixed_parameters: ClassVar[tuple[str, ...]] = ()

    def _check_parameters(self) -> None:
        for name, constraint, default in _constraints_of(cast(type, type(self))):
            # Checking the defaults too would take longer than learning one row.
            if (value := self.__dict__.get(name, default)) is not default:
                constraint.check(name, value)

    def _forget(self) -> None:
        """Drop what earlier calls learned. Private attributes of that kind end in `_` too."""
        for name in [name for name in self.__dict__ if name[-1] == "_" and name[-2] != "_"]:
            del self.__dict__[name]

    def _start_or_resume(self, resume: bool) -> None:
        """Check the parameters, and then either build on what was learned or drop it."""
        self._check_parameters()
        fixed = snapshot(self.__dict__, self._fixed_parameters)
        if not resume:
            self._forget()
            self._fixed_ = fixed
        elif changed := [name for name, value in fixed.items() if value != self._fixed_[name]]:
            raise ValueError(
                f"{changed[0]} has changed since this {type(self).__name__} began to learn, so it "
                "cannot go on. Set it back, or start again from a clone."
            )

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # A public class is saved by its public name, so that its source file can move.
        if getattr(skgreedy, type(self).__name__, None) is type(self):
            return skgreedy._restore, (type(self).__name__,), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        return pack_state(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpack_state(type(self), state))
