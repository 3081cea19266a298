"""The greedy loop, which every rule shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from skgreedy._core.parallel import row_blocks
from skgreedy._core.typing import Array
from skgreedy.greedy._dictionary import Dictionary, Search
from skgreedy.greedy._expansion import Expansion, atom_blocks, combine

# A norm that has shrunk by this factor is rounding error.
ROUNDING = 1e-11

Tick = Callable[[int], None]


def stack(old: Array, new: Array) -> Array:
    """Append rows. The width of an atom is unknown until there is one."""
    return np.concatenate([old, new]) if len(old) else new


class Loop(Search, ABC):
    """Takes steps on one set of rows until a size or an error is reached."""

    # A fit is exact once its error has shrunk by this factor.
    resolution = ROUNDING

    def __init__(
        self,
        dictionary: Dictionary,
        X: Array,
        y: Array,
        weights: Array,
        fit_intercept: bool,
        seed: int,
    ) -> None:
        super().__init__(X, y, weights, fit_intercept, seed)
        self.dictionary = dictionary
        self.initial_error = self.error

    @property
    def output_errors(self) -> Array:
        return np.dot(self.weights, self.residual**2)

    @property
    def error(self) -> float:
        """The root mean square of the residual."""
        return float(np.sqrt(self.output_errors.mean()))

    def grow(self, size: int, tol: float = 0.0, tick: Tick | None = None) -> str:
        """Add atoms until there are `size` or the error is `tol`, and say why that ended."""
        while True:
            error = self.error
            if error <= self.resolution * self.initial_error:
                return "exact_fit"
            if error <= tol:
                return "tol"
            if len(self.atoms) >= size:
                return "n_atoms"
            # One generator a step, so that a warm start draws what a cold one would.
            self.rng = np.random.default_rng([self.seed, len(self.atoms)])
            if not self.step(size):
                return "rank"
            if tick is not None:
                tick(len(self.atoms))

    def candidates(self) -> Array:
        atoms = np.asarray(self.dictionary.find(self), dtype=np.float64)
        if atoms.ndim != 2:
            raise ValueError(
                f"{type(self.dictionary).__name__}.find returned shape {atoms.shape}; it must "
                "return a 2-D array with one atom a row."
            )
        return atoms

    def centred_values(self, atoms: Array) -> tuple[Array, Array]:
        """Return the atoms' values less their means, and the means."""
        values = np.asarray(self.dictionary.evaluate(self.X, atoms), dtype=np.float64)
        if values.shape != (len(self.X), len(atoms)) or not np.isfinite(values).all():
            raise ValueError(
                f"{type(self.dictionary).__name__}.evaluate must return finite values of shape "
                f"{(len(self.X), len(atoms))}; it returned shape {values.shape}, or NaN or inf."
            )
        means = self.mean(values)
        return values - means, means

    @abstractmethod
    def step(self, size: int) -> bool:
        """Add atoms, to at most `size` in all. Return False if none would help."""


class Pursuit(Loop):
    """One run of a greedy rule. Steps replace arrays and never write into them."""

    # The most atoms that an automatic size may reach.
    max_size = 512
    means: Array = np.empty(0)
    # The mean squared error of each stage on each output, if the rule has seen them all.
    errors: tuple[Array, ...] = ()

    def update_residual(self) -> None:
        fitted = combine(self.dictionary, self.X, self.atoms, self.coef)
        self.residual = self.target - fitted + self.means @ self.coef

    def normal_equations(self, atoms: Array) -> tuple[Array, Array, Array]:
        """Return the atoms' means, centred Gram matrix, and products with the target."""
        size = len(atoms)
        origin, means, gram = np.zeros(size), np.zeros(size), np.zeros((size, size))
        products = np.zeros((size, self.target.shape[1]))
        for rows, values in atom_blocks(self.dictionary, self.X, atoms):
            weights = self.weights[rows]
            if rows.start == 0 and self.fit_intercept:
                origin = weights @ values / weights.sum()
            root = np.sqrt(weights)
            values = values - origin
            values *= root[:, None]
            means += root @ values * self.fit_intercept
            gram += values.T @ values
            products += values.T @ (root[:, None] * self.target[rows])
        return origin + means, gram - np.outer(means, means), products

    def result(self) -> tuple[Expansion, Array]:
        """Return the model, and the mean squared error of each of its stages on each output."""
        model = self.expansion()
        if len(self.errors) == len(self.atoms):
            return model, np.reshape(self.errors, self.coef.shape)
        y = self.target + self.y_mean
        return model, model.stage_errors(self.dictionary, self.X, y, self.weights)

    def snapshot(self) -> Expansion:
        """Return the model as it stands, with no effort spent on its stages."""
        return self.expansion()

    @abstractmethod
    def resume(self, start: Expansion) -> None:
        """Begin from an earlier model instead of from nothing."""

    @abstractmethod
    def expansion(self) -> Expansion:
        """Return the model as it stands."""


class StepwisePursuit(Pursuit):
    """A rule that adds one atom a step, so that each stage is the model of that size."""

    def step(self, size: int) -> bool:
        atoms, pull = self.candidates(), self.weighted_residual
        best_score, best = 0.0, None
        for group in row_blocks(len(atoms), 8 * len(self.X), block_bytes=1 << 23):
            values, means = self.centred_values(atoms[group])
            squares, products = self.weights @ values**2, values.T @ pull
            varies = squares > ROUNDING**2 * means**2
            helps = (products**2).sum(axis=1) > 1e-28 * np.vdot(pull, self.residual) * squares
            with np.errstate(divide="ignore", invalid="ignore"):
                scores = np.where(varies & helps, self.score(values, products, squares), 0)
            if scores[pick := np.argmax(scores)] > best_score:
                best_score, best = scores[pick], (atoms[group][pick], values[:, pick], means[pick])
        return best is not None and self.add(*best)

    def score(self, values: Array, products: Array, squares: Array) -> Array:
        """Rate candidates, given their products with the residual and with themselves."""
        return (products**2).sum(axis=1) / (squares if self.normalize else 1)

    def record(self, atom: Array, mean: float) -> None:
        self.atoms = stack(self.atoms, atom[None])
        self.means = np.append(self.means, mean)
        self.errors += (self.output_errors,)

    @abstractmethod
    def revise(self, start: Expansion, size: int) -> None:
        """Begin from at most `size` of an earlier model's best atoms, refitted to these rows."""

    @abstractmethod
    def add(self, atom: Array, values: Array, mean: float) -> bool:
        """Take in an atom, given its centred values. Return False if it adds nothing."""
