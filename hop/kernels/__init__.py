"""Numba source. Only `spill.native` imports these modules, and only to compile them."""
