"""SIMD arithmetic that the other kernels build on."""
