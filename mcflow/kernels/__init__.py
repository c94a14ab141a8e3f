"""Numba kernels, which take arrays and fill arrays. Each folder's `__init__.py` maps its files.

    vectors/      arithmetic on packs of numbers, on tiles, and on packed or rounded matrices
    random/       the random stream
    closed_form/  the closed form's noise, filled or multiplied straight from the draws
    paths         what the learners that follow a path draw at each step
    dense/        the stages of the dense solver
    krylov/       Lanczos steps, and the test of their convergence

`jit` compiles a kernel, `cache` keeps what it compiled, and `layout` has what callers must know.
"""
