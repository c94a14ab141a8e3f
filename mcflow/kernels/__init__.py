"""Numba kernels, which take arrays and fill arrays. Each folder's `__init__.py` says more.

    vectors/      arithmetic on SIMD vectors, 16 × 16 tiles, packed triangles and rounded matrices
    random/       the random number generator
    closed_form/  the noise matrix of gradient flow's exact solution, and products with that matrix
    paths         the draws and updates of Langevin dynamics and SGD
    dense/        the stages of the dense solver
    krylov/       Lanczos steps, and the test of their convergence

`jit` compiles kernels, `cache` saves them, and `layout` gives their arrays' sizes and alignment.
"""
