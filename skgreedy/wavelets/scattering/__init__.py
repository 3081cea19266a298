"""Scattering: estimator, then filters and geometry, flat tables, and the compiled cascade."""

from skgreedy.wavelets.scattering._estimator import ScatteringFeatures

__all__ = ["ScatteringFeatures"]
