"""Shallow networks, grown one atom at a time (Siegel & Xu)."""
