"""Recursive least squares, by which every row moves the coefficients of the present atoms."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import GreedyModel, atom_blocks
from skgreedy.greedy.dictionaries import resolve

# Relative to its diagonal, this keeps the Gram matrix of atoms that repeat positive definite.
JITTER = 1e-9
# What is left of a term that lies in the span of others.
ROUNDING = 1e-14


def terms_of(model: GreedyModel, X: Array) -> Array:
    """Return the centred atoms' values, and then the constant."""
    expansion, terms = model.expansion, np.ones((len(X), model.n_atoms + 1))
    for rows, values in atom_blocks(resolve(model.dictionary), X, expansion.atoms):
        np.subtract(values, expansion.means, out=terms[rows, :-1])
    return terms


def gram_of(terms: Array, weights: Array) -> Array:
    weighted = terms * np.sqrt(weights)[:, None]
    return weighted.T @ weighted


def learn(
    model: GreedyModel, gram: Array, rows: Samples, damping: float, fit_intercept: bool
) -> tuple[Array, Array, Array]:
    """Return the change of coefficients, the Gram matrix with these rows, and their mean errors."""
    (X, y, weights), expansion = rows, model.expansion
    terms = terms_of(model, X)
    residual = y - terms[:, :-1] @ expansion.coef - expansion.y_mean
    gram, change = gram + gram_of(terms, weights), np.zeros((terms.shape[1], y.shape[1]))
    if size := len(gram) - (not fit_intercept):
        scales = 1 / np.sqrt(gram.diagonal()[:size, None] + 1e-300)
        system = gram[:size, :size] * scales * scales.T + (JITTER + damping) * np.eye(size)
        products = terms[:, :size].T @ (weights[:, None] * residual)
        change[:size] = scales * cho_solve(cho_factor(system), scales * products)
    return change, gram, np.average(residual**2, 0, weights)


def span_alike(terms: Array, others: Array) -> bool:
    """Return whether two sets of as many terms can make the same functions on these rows."""
    if terms.shape != others.shape or len(terms) <= 2 * terms.shape[1]:
        return False
    # A random function of one set settles it.
    probe = terms / (np.linalg.norm(terms, axis=0) + 1e-300)
    probe = probe @ np.random.default_rng(0).normal(size=terms.shape[1])
    scaled = others / (np.linalg.norm(others, axis=0) + 1e-300)
    left = probe - scaled @ np.linalg.lstsq(scaled.T @ scaled, scaled.T @ probe)[0]
    return bool(left @ left < ROUNDING * (probe @ probe))
