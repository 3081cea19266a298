"""The linear term."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skgreedy._core.linear import LinearFit, spectrum
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.greedy._scaling import Scaling
from skgreedy.greedy.dictionaries._ridges import affine_expression, project, widen_ridges
from skgreedy.greedy.mixed._base import Grower, Start, Term

# A grower goes this share of a Newton step, with this penalty in rows.
RATE, PENALTY = 0.5, 1e-9


@record
@dataclass(frozen=True)
class LinearTerm(Term):
    """Atoms ``w @ x + b``, as rows (w, b): one an output, or one a column if those are fewer."""

    kind = "linear"
    atoms: Array

    @classmethod
    def of(cls, slopes: Array, scaling: Scaling) -> LinearTerm:
        """Make it from the slopes in standard units, with one column an output."""
        n_columns, n_outputs = slopes.shape
        if n_outputs <= n_columns:
            directions, coef = slopes.T * scaling.gain, np.eye(n_outputs)
        else:
            directions, coef = np.diag(scaling.gain), slopes
        atoms = np.column_stack([directions, -directions @ scaling.mean])
        return cls(coef, np.zeros(len(coef)), atoms)

    @property
    def slopes(self) -> Array:
        return self.atoms[:, :-1].T @ self.coef

    def values(self, X: Array) -> Array:
        return project(X, self.atoms)

    def gradient(self, X: Array, coef: Array) -> Array:
        return np.broadcast_to(coef @ self.atoms[:, :-1], X.shape)

    def sources(self, names: Sequence[str]) -> list[str]:
        return [affine_expression(atom, names) for atom in self.atoms]

    def widened(self, n_new: int) -> Self:
        return replace(self, atoms=widen_ridges(self.atoms, n_new))


class Design:
    """The standardised columns, or coordinates in the span of the rows if those are fewer."""

    def __init__(self, X: Array, scaling: Scaling) -> None:
        self.X, self.scaling = X, scaling
        self.Z = self._standard = (X - scaling.mean) * scaling.gain
        self._dual: Array | None = None
        if X.shape[1] > len(X):
            variances, axes = spectrum(self.Z @ self.Z.T)
            self.Z, self._dual = axes * np.sqrt(variances), axes / np.sqrt(variances)

    def slopes(self, coef: Array) -> Array:
        """Return coefficients of `Z` as those of the standardised columns."""
        return coef if self._dual is None else self._standard.T @ (self._dual @ coef)

    def term(self, coef: Array) -> LinearTerm:
        return LinearTerm.of(self.slopes(coef), self.scaling)


class LinearGrower(Grower):
    """Damped Newton steps, for a linear term that is fitted along with the other kinds."""

    def __init__(self, design: Design, penalty: float, start: Start) -> None:
        super().__init__(design.X, start)
        self.design, self.penalty, self.earlier = design, penalty + PENALTY, start.term
        self.coef = np.zeros((design.Z.shape[1] + 1, len(start.scales)))
        self.fit: LinearFit | None = None

    def step(self, gradient: Array, curvature: Array, importance: Array) -> None:
        self.fit = fit = self.fit or LinearFit(self.design.Z, curvature.max(axis=1) + 1e-30)
        step = -fit.solve(fit.products(gradient), 1.0, self.penalty)
        change = fit.predict(step)
        # The Hessian is that of the first step, so it may be too flat by now.
        best = -(gradient * change).sum(axis=0) / ((curvature * change**2).sum(axis=0) + 1e-300)
        length = np.clip(best, 0, 1) * (1 if self.earlier else RATE)
        self.coef, self.output = self.coef + length * step, self.output + length * change

    @property
    def size(self) -> int:
        return min(self.coef.shape)

    def state(self) -> Array:
        return self.coef

    def term(self, state: Array) -> Term:
        slopes, scaling = self.design.slopes(state[:-1]), self.design.scaling
        if self.earlier:
            # A column that is constant in the rows at hand keeps its slope.
            scaling = scaling._replace(gain=np.where(scaling.gain > 0, scaling.gain, 1))
            slopes = slopes + self.earlier.slopes / scaling.gain[:, None]
        return LinearTerm.of(slopes, scaling)
