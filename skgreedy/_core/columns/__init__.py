"""Turn a raw table into the finite floats that solvers take.

`reading` gives each column of X one column of floats, with NaN for a gap and a hash for a
category. `fitting` learns an `Encoder` from those, which gives the solvers' features.
"""
