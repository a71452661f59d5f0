"""Numba source. Only `spill.native` imports it, to compile it. `codes` is for callers too."""
