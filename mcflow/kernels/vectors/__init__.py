"""Arithmetic that fills the vector registers, for all the other kernels."""
