"""The greedy loop, and what a solver may ask of a rule."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from skgreedy._core.limits import check_limit
from skgreedy._core.losses import HalfSquaredError, Loss
from skgreedy._core.moments import Moments
from skgreedy._core.progress import report
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import Expansion, atom_blocks, combine
from skgreedy.greedy._scaling import Scaling
from skgreedy.greedy.dictionaries._base import Dictionary, Search

# A norm that has shrunk by this factor is rounding error.
ROUNDING = 1e-11
# The most numbers that an orthonormal basis may take (128 MB).
BASIS_SIZE = 1 << 24
# More atoms than this would have more parameters than a stream's reservoir can pin down.
MAX_STREAM_ATOMS = 224
# Even at full size, each update of a stream tries to replace this share of the atoms.
SWAPPED_SHARE = 1 / 16


@dataclass(frozen=True)
class Settings:
    """A rule and its parameters, ready for any rows."""

    rule: type[Rule]
    dictionary: Dictionary
    fit_intercept: bool
    tol: float = 0.0
    alpha: float = 0.0
    tunes_alpha: bool = False
    shrinkage: float = 1.0
    loss: Loss = HalfSquaredError()  # noqa: RUF009

    def begin(self, samples: Samples, seed: int) -> tuple[Rule, Array]:
        """Return a run with no atoms, on outputs of unit spread, and their units."""
        mean, std, _ = Scaling.of(samples.y, samples.weights)
        units = np.where(std > 0, std, np.abs(mean) + (mean == 0))
        return self.rule(self, samples._replace(y=samples.y / units), seed), units


class Checkpoint(NamedTuple):
    """A run's model, and what another run needs to go on from it."""

    expansion: Expansion
    alpha: float
    relevance: Array
    # The training RMS error on each output, of the last stage or, in a solution, of every stage.
    errors: Array
    stop_reason: str = "n_atoms"

    def scaled(self, factor: Array) -> Checkpoint:
        return self._replace(expansion=self.expansion.scaled(factor), errors=self.errors * factor)


class RowCounts(NamedTuple):
    """A stream's rows so far, those in hand with their own targets, and the last, unseen ones."""

    n_rows: float
    n_real: float
    n_new: int


def stream_sizes(size: int | None, affordable: float, present: int) -> tuple[int, int]:
    """Return how many atoms a stream may have, and how many to try swapping for better ones."""
    size = size or max(min(int(np.ceil(affordable)), MAX_STREAM_ATOMS), present)
    return size, int(np.ceil(SWAPPED_SHARE * size))


def stack(old: Array, new: Array) -> Array:
    """Append rows. The width of an atom is unknown until there is one."""
    return np.concatenate([old, new]) if len(old) else new


class GreedyLoop(ABC):
    """Takes steps on one set of rows. Steps replace arrays, and never write into them."""

    # A fit is exact once its error has shrunk by this factor.
    resolution = ROUNDING
    # What `Search` tells the dictionary.
    normalize, n_candidates = True, 1
    # The most atoms that may be asked for. A projection keeps matrices of this size squared.
    size_limit = 10_000

    def __init__(
        self, settings: Settings, samples: Samples, seed: int, scaling: Scaling | None = None
    ) -> None:
        self.settings, self.samples, self.seed = settings, samples, seed
        self.dictionary, self.fit_intercept = settings.dictionary, settings.fit_intercept
        self.X, self.weights = samples.X, samples.weights / samples.weights.sum()
        self.scaling = scaling or Scaling.of(self.X, self.weights)
        self.y_mean = Moments.of(samples.y, self.weights).mean * self.fit_intercept
        self.residual = self.target = samples.y - self.y_mean
        self.rng = np.random.default_rng(seed)
        self.cache: dict[str, Any] = {}
        self.atoms: Array = np.empty((0, 0))
        self.means: Array = np.empty(0)
        self.coef: Array = np.empty((0, samples.y.shape[1]))
        self.alpha, self.relevance = settings.alpha, np.ones(self.X.shape[1])
        self.initial_error = self.error

    @property
    def weighted_residual(self) -> Array:
        return self.weights[:, None] * self.residual

    @property
    def output_errors(self) -> Array:
        return np.dot(self.weights, self.residual**2)

    @property
    def error(self) -> float:
        """The root mean square of the residual."""
        return float(np.sqrt(self.output_errors.mean()))

    @classmethod
    def check_size(cls, size: int) -> None:
        cure = "Lower n_atoms, set it to 'auto', or set a tol that fewer atoms can reach."
        check_limit(size, cls.size_limit, "n_atoms asks for {} atoms or more", cure)

    def grow(self, size: int) -> str:
        """Add atoms until there are `size` or the error is tolerable, and say why that ended."""
        while True:
            error = self.error
            if error <= self.resolution * self.initial_error:
                return "exact_fit"
            if error <= self.settings.tol:
                return "tol"
            if len(self.atoms) >= size:
                return "n_atoms"
            self.check_size(len(self.atoms) + 1)
            # One generator a step, so that a warm start draws what a cold one would.
            self.rng = np.random.default_rng([self.seed, len(self.atoms)])
            if not self.step(size):
                return "rank"
            report(size=len(self.atoms), done=len(self.atoms) / size)

    def candidates(self) -> Array:
        rows = self.X, self.weights, self.residual, self.fit_intercept
        public = *rows, self.normalize, self.n_candidates, self.rng, self.cache
        search = Search(*public, self.scaling, self.relevance, self.target, self.atoms, self.coef)
        atoms = np.asarray(self.dictionary.find(search), dtype=np.float64)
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
        means = self.weights @ values if self.fit_intercept else np.zeros(len(atoms))
        return values - means, means

    @abstractmethod
    def step(self, size: int) -> bool:
        """Add atoms, to at most `size` in all. Return False if none would help."""


class Rule(GreedyLoop):
    """One run of a greedy rule."""

    # The most atoms that an automatic size may reach.
    max_size: ClassVar[int]
    # Whether its products are too small and too many to gain from BLAS's threads.
    small_products = False
    # Whether it moves its atoms, so that it can merge the folds' models into one.
    moves_atoms = False

    def on(self, samples: Samples) -> Rule:
        """Return a run of the same rule, with no atoms, on other rows."""
        return type(self)(self.settings, samples, self.seed)

    def standardised(self, start: Checkpoint | None) -> tuple[Rule, Checkpoint | None]:
        """Return the run to work on in place of this fresh one, and `start` in its units."""
        return self, start

    def restored(self, worked: Rule) -> Rule:
        """Undo `standardised`."""
        return worked

    def update_residual(self) -> None:
        fitted = combine(self.dictionary, self.X, self.atoms, self.coef)
        self.residual = -self.settings.loss.gradient(self.target, fitted - self.means @ self.coef)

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

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.expansion(), self.alpha, self.relevance, np.sqrt(self.output_errors))

    def solution(self, stop_reason: str, units: Array) -> Checkpoint:
        """Return the finished run, in the units of y."""
        expansion, squares = self.result(stop_reason)
        if not np.isfinite(expansion.intercept).all():
            raise ValueError("The fit overflowed. Rescale X, or drop its most extreme rows.")
        end = Checkpoint(expansion, self.alpha, self.relevance, np.sqrt(squares), stop_reason)
        return end.scaled(units)

    def held_out_loss(self, expansion: Expansion, held_out: Samples) -> float:
        predicted = expansion.predict(self.dictionary, held_out.X)
        return self.settings.loss.total(held_out.y, predicted, held_out.weights)

    @abstractmethod
    def losses_by_size(self, held_out: Samples, size: int) -> Array:
        """Return the loss with 0, 1, ... `size` atoms, or infinity where there was no model."""

    @abstractmethod
    def expansion(self) -> Expansion:
        """Return the model as it stands."""

    @abstractmethod
    def result(self, stop_reason: str) -> tuple[Expansion, Array]:
        """Return the final model, and the mean squared error of each stage on each output."""

    @abstractmethod
    def resume(self, start: Checkpoint) -> None:
        """Begin from an earlier model instead of from nothing."""

    def advance(self, size: int) -> None:
        """Refit a resumed model to these rows, with up to `size` atoms."""
        self.grow(size)

    def complete(self, size: int, alpha: float, prune: bool) -> str:
        """Make the final model of at most `size` atoms, and say why growth ended."""
        return self.grow(size)

    @abstractmethod
    def update(self, start: Checkpoint, size: int | None, counts: RowCounts) -> str:
        """Carry a stream's model on to these rows, and say why growth ended."""
