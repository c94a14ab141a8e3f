"""Numba kernels: arrays in, arrays out. Each file is one stage, with its invariant at the top.

The dense method, for the noise S bordered by the two vectors that span the spike:

    assemble      the bordered matrix, in tiles (or gram, for singular values)
    band          to half-bandwidth 16, by products of tiles (with panel)
    chase         to half-bandwidth 2, eight matrices at a time
    -- from here on each θ is a matrix of its own, sixteen at a time --
    spectrum      all eigenvalues and overlaps (tridiagonal, then qr), or
    top           the first alone

`product` serves the Lanczos method, and `implicit` is the sampler with no matrix.
`packs` and `tiles` give them vector arithmetic, and `jit` compiles them.
"""
