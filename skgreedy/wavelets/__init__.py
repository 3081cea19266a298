"""Wavelet and scattering features for signals and images."""
