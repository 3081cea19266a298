"""Signal features: estimator, then recordings and layout, then occupancy and envelopes."""

from skgreedy.wavelets.signals._estimator import SignalFeatures

__all__ = ["SignalFeatures"]
