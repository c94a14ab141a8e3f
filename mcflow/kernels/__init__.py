"""Numba kernels, which take arrays and fill arrays. Each folder's `__init__.py` says more.

    vectors/      arithmetic on packs (SIMD vectors), on tiles, and on packed or rounded matrices
    random/       the random stream
    closed_form/  the closed form's noise matrix and its products, straight from the normals
    paths         the draws and updates of learners that go from each time to the next
    dense/        the stages of the dense solver
    krylov/       Lanczos steps, and the test of their convergence

`jit` compiles kernels, `cache` saves them, and `layout` gives their arrays' sizes and alignment.
"""
