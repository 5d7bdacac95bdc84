"""Compiled code: the only place for addresses and for numba's internals."""
