"""Fit and predict on Dask collections. Dask is imported only once one of them arrives."""
