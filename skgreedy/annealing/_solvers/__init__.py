"""Solvers: they take arrays and a task, and return a fitted model."""
