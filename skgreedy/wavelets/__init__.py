"""Wavelet and scattering features for signals and images."""

from skgreedy.wavelets._pyramid import WaveletPyramid
from skgreedy.wavelets.scattering import ScatteringFeatures

__all__ = ["ScatteringFeatures", "WaveletPyramid"]
