"""Wavelet and scattering features for signals and images."""

from skgreedy.wavelets._pyramid import WaveletPyramid
from skgreedy.wavelets.scattering import ScatteringFeatures
from skgreedy.wavelets.signals import SignalFeatures

__all__ = ["ScatteringFeatures", "SignalFeatures", "WaveletPyramid"]
