"""Waves: the smoothest ridges, for targets with next to no noise, such as a simulator's.

Their frequencies are drawn from the spectrum of the Gaussian kernel whose length scales have the
most evidence. Ridge regression on them is then nearly that Gaussian process, but keeps no rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.optimize import minimize
from scipy.special import ndtri

from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.greedy._scaling import Scaling
from skgreedy.greedy.dictionaries._base import sample_rows
from skgreedy.greedy.dictionaries._ridges import affine_expression
from skgreedy.greedy.mixed._base import Term

# Length scales are fitted on so many rows in turn, for at most so many columns.
EVIDENCE_ROWS, MAX_COLUMNS, MAX_EVALUATIONS = (128, 256, 512), 32, 30
# The noise, beside the kernel's amplitude, below which double precision fails.
LEAST_NOISE = 1e-6
# The search goes on only while the noise that it finds is below this share of the rival's error,
# or below the second share of the target's spread.
PROMISE, LITTLE_NOISE = 0.7, 0.03
# The frequencies double for each digit of precision, between these numbers.
MIN_FREQUENCIES, MAX_FREQUENCIES = 128, 1024
# They are drawn so much wider than the spectrum, and weighted back, to reach its tails.
WIDENING = 1.8
# With so little noise, more rows than this add nothing.
MAX_ROWS = 1 << 14


@record
@dataclass(frozen=True)
class WaveTerm(Term):
    """The cosines of ``frequencies @ ((x - centre) * gain)``, and then their sines."""

    kind = "wave"
    centre: Array
    gain: Array
    frequencies: Array

    def _phases(self, X: Array) -> Array:
        return ((X - self.centre) * self.gain) @ self.frequencies.T

    def values(self, X: Array) -> Array:
        return np.hstack([np.cos(phases := self._phases(X)), np.sin(phases)])

    def gradient(self, X: Array, coef: Array) -> Array:
        phases, (of_cos, of_sin) = self._phases(X), coef.reshape(2, -1)
        return (of_sin * np.cos(phases) - of_cos * np.sin(phases)) @ self.frequencies * self.gain

    def sources(self, names: Sequence[str]) -> list[str]:
        directions = self.frequencies * self.gain
        atoms = np.column_stack([directions, -directions @ self.centre])
        return [f"{f}({affine_expression(atom, names)})" for f in ("cos", "sin") for atom in atoms]

    def widened(self, n_new: int) -> Self:
        centre, gain = (np.pad(values, (0, n_new)) for values in (self.centre, self.gain))
        frequencies = np.pad(self.frequencies, [(0, 0), (0, n_new)])
        return replace(self, centre=centre, gain=gain, frequencies=frequencies)


class Spectrum(NamedTuple):
    """A Gaussian kernel's inverse length scales, and the noise beside its amplitude."""

    gain: Array
    noise: float


def _evidence(logs: Array, Z: Array, y: Array) -> tuple[float, Array, float]:
    """Return minus the log likelihood a row, its gradient, and the noise in the units of y."""
    scaled, noise = Z * np.exp(logs[:-1]), np.exp(2 * logs[-1])
    halves = (scaled**2).sum(axis=1) / 2
    kernel = np.exp(np.clip(scaled @ scaled.T - halves - halves[:, None], -200, 0))
    factor, failed = lapack.dpotrf(kernel + noise * np.eye(len(y)), lower=True)
    if failed:
        return np.inf, np.zeros_like(logs), np.inf
    dual, inverse = cho_solve((factor, True), y), lapack.dpotri(factor, lower=True)[0]
    amplitude = y @ dual / len(y) + 1e-300
    slopes = inverse + np.tril(inverse, -1).T - np.outer(dual, dual) / amplitude
    by_noise = noise * np.trace(slopes)
    slopes *= kernel
    by_gain = ((slopes @ scaled) * scaled).sum(axis=0) - slopes.sum(axis=1) @ scaled**2
    value = np.log(amplitude) / 2 + np.log(factor.diagonal()).mean()
    return value, np.append(by_gain, by_noise) / len(y), float(np.sqrt(noise * amplitude))


def fit_spectrum(
    X: Array, y: Array, scaling: Scaling, rival_error: float, rng: np.random.Generator
) -> Spectrum | None:
    """Return the likeliest kernel, unless it finds as much noise as another model's error."""
    varied, rows = np.flatnonzero(scaling.gain), rng.permutation(len(X))[: EVIDENCE_ROWS[-1]]
    if not 0 < len(varied) <= MAX_COLUMNS:
        return None
    # Rounded, so that the search takes the same path whatever the units were.
    Z = ((X[rows] - scaling.mean) * scaling.gain)[:, varied].astype(np.float32).astype(float)
    y = y[rows].astype(np.float32).astype(float)
    logs = np.log(np.append(np.full(len(varied), len(varied) ** -0.5), 0.1))
    bounds = [(-12, 3)] * len(varied) + [(np.log(LEAST_NOISE), 1)]
    for count in sorted({min(count, len(X)) for count in EVIDENCE_ROWS}):
        logs = minimize(
            lambda *args: _evidence(*args)[:2],
            logs,
            (Z[:count], y[:count]),
            jac=True,
            bounds=bounds,
            options={"maxfun": MAX_EVALUATIONS, "ftol": 1e-4},
        ).x
        if not _evidence(logs, Z[:count], y[:count])[2] < max(PROMISE * rival_error, LITTLE_NOISE):
            return None
    gain = scaling.gain.copy()
    gain[varied] *= np.exp(logs[:-1])
    return Spectrum(gain, float(np.exp(logs[-1])))


def _normal_points(count: int, width: int, rng: np.random.Generator) -> Array:
    from scipy.stats import qmc  # Here, because it is slow to import.

    return ndtri(qmc.Sobol(width, seed=rng).random(count).clip(1e-9, 1 - 1e-9))


def fit_waves(
    X: Array,
    y: Array,
    weightings: list[Array],
    centre: Array,
    spectrum: Spectrum,
    rng: np.random.Generator,
) -> list[WaveTerm]:
    """Return the same waves fitted to one output, under each weighting of the rows."""
    count = min(MIN_FREQUENCIES << max(round(-np.log10(spectrum.noise)), 0), MAX_FREQUENCIES)
    varied, frequencies = spectrum.gain > 0, np.zeros((count, X.shape[1]), np.float32)
    # In a column that the target hardly bends in, wider draws would only waste waves.
    bending = X.std(axis=0, dtype=float) * spectrum.gain
    widths = 1 + (WIDENING - 1) * np.sqrt(bending / (bending.max() + 1e-300))
    frequencies[:, varied] = widths[varied] * _normal_points(count, int(varied.sum()), rng)
    powers = np.exp(frequencies.astype(float) ** 2 @ (widths**-2 - 1) / 2)
    amplitudes = np.tile(np.sqrt(powers / powers.sum()), 2)
    term = WaveTerm(amplitudes[:, None], np.zeros(2 * count), centre, spectrum.gain, frequencies)
    rows = sample_rows(len(X), MAX_ROWS, rng)
    values, y, terms = term.values(X[rows]) * amplitudes, y[rows], []
    for weights in (weights[rows] for weights in weightings):
        root = np.sqrt(weights[weights > 0])
        own, target = values[weights > 0] * root[:, None], y[weights > 0] * root
        dual = len(own) <= 2 * count
        gram = own @ own.T if dual else own.T @ own
        gram[np.diag_indices(len(gram))] += spectrum.noise**2 / 2 + 1e-15 * gram.trace()
        factor = cho_factor(gram, overwrite_a=True, check_finite=False)
        coef = own.T @ cho_solve(factor, target) if dual else cho_solve(factor, own.T @ target)
        terms.append(replace(term, coef=(coef * amplitudes)[:, None]))
    return terms
