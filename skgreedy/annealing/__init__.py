"""Prototypes, grown by deterministic annealing (Mavridis & Baras)."""
